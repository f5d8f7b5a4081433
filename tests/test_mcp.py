"""MCP, against real server processes: one made with the SDK, and one that breaks the rules."""

import asyncio
import base64
import io
import json
import re
import shlex
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

import bethink
from bethink import MCP, Call, Context, SetupError
from bethink.core.errors import NoOutcomeError
from bethink.runtime.execution import execute
from bethink.testing import ScriptedModel

SDK = [sys.executable, str(Path(__file__).with_name("mcp_sdk_server.py"))]
ROUGH = [sys.executable, "-S", str(Path(__file__).with_name("mcp_rough_server.py"))]
KEY = {"Authorization": "Bearer key"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n...").decode()

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _no_orphans():
    yield
    assert [pid for pid in pids() if psutil.pid_exists(pid)] == []


def noted(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def pids():
    return [int(pid) for pid in noted("pids")]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Tools(dict):
    async def call(self, name, /, **args):
        return await execute(self[name], Call(name, args), Context(), 60)

    async def echo(self, name, /, **args):
        return json.loads((await self.call(name, **args)).text)


@asynccontextmanager
async def opened(server):
    async with server.open_tools() as tools:
        yield Tools({tool.name: tool for tool in tools})


async def failure_of(server):
    with pytest.raises(SetupError) as caught:
        async with server.open_tools():
            pass
    return str(caught.value)


class WebServer:
    port = 0

    def start(self):
        self.process = subprocess.Popen([*SDK, str(self.port)], stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def web():
    server = WebServer()
    server.start()
    yield server
    server.stop()


# With the SDK's server


async def check_the_shop(server):
    async with opened(server) as tools:
        assert (tools["add"].description, tools["add"].effect) == ("Add two numbers.", "read")
        sums = await asyncio.gather(*(tools.call("add", a=n, b=n) for n in range(8)))
        assert [one.text for one in sums] == [str(2 * n) for n in range(8)]
        assert await tools.echo("order") == {"item": "lämp\nshade", "tags": ["new"]}
        (image,) = (await tools.call("photo")).images
        assert (image.media_type, len(base64.b64decode(image.data))) == ("image/png", 2_000_008)
        refusal = await tools.call("refuse")
        assert refusal.error and "the shop is shut" in refusal.text


async def test_stdio():
    await check_the_shop(MCP(SDK, trust=True))


async def test_http_in_both_eras_of_the_protocol(web):
    await check_the_shop(MCP(web.url, headers=KEY, trust=True))
    Path("older").touch()
    await check_the_shop(MCP(web.url, headers=KEY, trust=True))


@pytest.mark.parametrize("era", ["newer", "older"])
async def test_an_http_server_that_crashes_in_a_call_and_comes_back(web, era):
    Path(era).touch()
    async with opened(MCP(web.url, headers=KEY)) as tools:
        with pytest.raises(NoOutcomeError):
            await tools.call("pay", crash=True)
        web.stop()
        assert "The call was not made" in (await tools.call("pay")).text
        web.start()
        assert (await tools.call("pay")).text == "Paid."
    assert noted("paid") == ["xx"]


async def test_http_statuses(web):
    assert await failure_of(MCP(f"{web.url}?token=secret")) == (
        f"cannot use the MCP server {web.url}: HTTP 401 Unauthorized"
    )
    assert "HTTP 404" in await failure_of(MCP(f"{web.url}/wrong", headers=KEY))
    Path("older").touch()
    async with opened(MCP(web.url, headers=KEY, trust=True)) as tools:
        Path("status").write_text("504")
        with pytest.raises(NoOutcomeError, match="504"):
            await tools.call("pay")
        Path("status").write_text("429")
        assert "refused the call: HTTP 429" in (await tools.call("pay")).text
        assert noted("paid") == []
        Path("status").write_text("502")
        assert (await tools.call("add", a=1)).text == "2"
        Path("status").write_text("400")  # how many servers say that a session is gone
        assert (await tools.call("pay")).text == "Paid."


# In a run


def test_a_run_has_one_process_and_resumes_after_approval():
    script = [Call("echo", {"name": 1}), Call("surroundings", {}), "Done."]
    agent = bethink.Agent(ScriptedModel(script), [MCP(ROUGH, trust=True, approval=True)])
    waiting = agent.run("Look around")
    assert (waiting.status, noted("calls"), len(pids())) == ("waiting", ['"echo"'], 1)
    # The second process lists its tools backwards.
    assert agent.resume(waiting.id, bethink.Decision.approve()).status == "done"
    assert (noted("calls"), len(pids())) == (['"echo"', '"surroundings"'], 2)


def test_an_external_call_that_is_cut_off_stays_in_doubt():
    agent = bethink.Agent(ScriptedModel([Call("crash", {}), "Done."]), [MCP(ROUGH)])
    result = agent.run("Crash")
    assert (result.status, agent.resume(result.id).status) == ("in_doubt", "in_doubt")
    assert noted("calls") == ['"crash"']


async def test_runs_at_once_each_have_a_process():
    model = ScriptedModel(lambda sent: "Done." if sent[-1].role == "tool" else Call("echo", {}))
    agent = bethink.Agent(model, [MCP(ROUGH)])
    results = await asyncio.gather(*(agent.arun("Echo") for _ in range(3)))
    assert ([one.status for one in results], len(pids())) == (["done"] * 3, 3)


def test_nothing_reaches_the_terminal():
    program = (
        "import bethink, bethink.testing as t\n"
        f"agent = bethink.Agent(t.ScriptedModel(['Hi.']), [bethink.MCP({ROUGH!r})])\n"
        "print(agent.run('Greet').status)"
    )
    done = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True)
    noise = [line for line in done.stderr.splitlines() if not line.startswith(b"Executing <")]
    assert (done.stdout.strip(), noise) == (b"done", [])


async def test_in_a_notebook(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    agent = bethink.Agent(ScriptedModel([Call("echo", {}), "Done."]), [MCP(ROUGH)])
    assert (agent.run("Echo").status, noted("calls")) == ("done", ['"echo"'])


# Starting, dropping and closing


async def test_a_server_gets_its_words_its_folder_and_no_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    Path("inner").mkdir()
    line = f"{shlex.join(ROUGH)} 'two words' $HOME ; *"
    async with opened(MCP(line, env={"GIVEN": "yes"}, cwd="inner")) as tools:
        _, seen = await tools.echo("surroundings")
    assert seen["argv"] == ["two words", "$HOME", ";", "*"]
    assert Path(seen["cwd"]) == tmp_path / "inner"
    assert seen["env"]["GIVEN"] == "yes" and "PATH" in seen["env"]
    assert "secret" not in seen["env"].values()


async def test_a_failed_start_is_one_line():
    Path("broken").touch()
    message = await failure_of(MCP([*ROUGH, "--key", "secret"]))
    assert message.endswith("Traceback: the database is missing")
    assert "\n" not in message and len(message) < 800 and "secret" not in message


async def test_other_failures_to_start():
    assert await failure_of(MCP("no-such-program --key secret")) == (
        "cannot use the MCP server no-such-program: No such file or directory: no-such-program"
    )
    assert (await failure_of(MCP(ROUGH, cwd="nowhere"))).endswith("directory: nowhere")
    assert "not ready in 0.3 s" in await failure_of(MCP([*ROUGH, "mute"], start_timeout=0.3))
    assert "more than 1,000 pages" in await failure_of(MCP([*ROUGH, "endless"]))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
        assert re.search(f"{url}: .*connect", await failure_of(MCP(url)))


async def test_a_server_that_died_between_calls_is_started_again_once():
    async with opened(MCP(ROUGH)) as tools:
        psutil.Process(pids()[0]).kill()
        await until(lambda: not psutil.pid_exists(pids()[0]))
        for _ in range(50):  # turns of the loop, in which it reads the end of the output
            await asyncio.sleep(0)
        answers = await asyncio.gather(*(tools.echo("echo", name=n) for n in range(4)))
    assert answers == [["echo", {"name": n}] for n in range(4)]
    assert len(pids()) == 2


async def test_a_read_is_sent_again_but_not_for_ever():
    async with opened(MCP(ROUGH, trust=True)) as tools:
        assert not (await tools.call("crash_reading")).error
        assert len(noted("calls")) == 2
        with pytest.raises(NoOutcomeError, match="lost its connection"):
            await tools.call("crash_reading", times=99)
        assert len(noted("calls")) == 2 + 3


async def test_a_server_that_cannot_start_again(caplog):
    async with opened(MCP(ROUGH, trust=True)) as tools:
        with pytest.raises(NoOutcomeError):
            await tools.call("crash")
        Path("broken").touch()
        seen = await tools.call("echo")
        assert (seen.error, seen.text) == (
            True,
            "Error: The call was not made: its server is down.",
        )
        assert "the database is missing" in caplog.text
        Path("broken").unlink()
        assert await tools.echo("echo") == ["echo", {}]
    assert noted("calls") == ['"crash"', '"echo"']


async def test_an_error_in_the_block_comes_out_as_it_is():
    with pytest.raises(KeyError):
        async with opened(MCP(ROUGH)) as tools:
            raise KeyError
    assert (await tools.call("echo")).error
    assert len(pids()) == 1


@pytest.mark.parametrize(("mode", "sign"), [("mute", "pids"), ("stubborn", "calls")])
async def test_cancelling_again_and_again_leaves_no_process(mode, sign):
    async def work():
        async with opened(MCP([*ROUGH, mode])) as tools:
            await tools.call("hang")

    task = asyncio.create_task(work())
    await until(lambda: noted(sign))
    await until(lambda: not task.cancel())
    assert task.cancelled() and not psutil.pid_exists(pids()[0])


# Tools and their results


async def test_hints_count_only_when_trusted():
    def traits(tools):
        chosen = (tools[name] for name in ("echo", "crash", "give"))
        return [(tool.effect, tool.approval, tool.idempotent) for tool in chosen]

    async with opened(MCP(ROUGH, approval=True)) as tools:
        assert traits(tools) == [("external", True, False)] * 3
    async with opened(MCP(ROUGH, approval=True, trust=True)) as tools:
        assert traits(tools) == [
            ("read", False, False),
            ("external", True, True),
            ("external", True, False),
        ]


async def test_only_and_prefix():
    async with opened(MCP(ROUGH, only=["echo", "crash_reading"], prefix="my_")) as tools:
        assert list(tools) == ["my_crash_reading", "my_echo"]
        assert await tools.echo("my_echo") == ["echo", {}]
    assert "has no tool 'ecko'; it has crash, " in await failure_of(MCP(ROUGH, only="ecko"))


async def test_arguments_are_checked_and_may_have_any_name():
    args = {"context": "a", "function": "b", "self": None, "args": [1], "name": "é"}
    async with opened(MCP(ROUGH)) as tools:
        assert await tools.echo("echo", **args) == ["echo", args]
        assert "'stray' was unexpected" in (await tools.call("echo", stray=1)).text
        assert "not valid Unicode" in (await tools.call("echo", name="\ud800")).text
    assert len(noted("calls")) == 1


async def test_odd_tools_do_not_break_the_others(caplog):
    async with opened(MCP([*ROUGH, "odd"])) as tools:
        assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in tools)
        plain = {"give", "hang", "crash", "crash_reading", "surroundings", "echo"}
        reached = {(await tools.echo(name))[0]: name for name in tools.keys() - plain}
        assert await tools.echo("composed", a=1, b=2) == ["composed", {"a": 1, "b": 2}]
    assert reached.keys() == {
        *("get weather", "a.b", "a_b", "a/b", "3d", "天気", "x" * 70, "x" * 71),
        *("bare", "letters", "composed", "odd_output"),
    }
    assert (reached["get weather"], reached["a_b"]) == ("get_weather", "a_b")
    assert set(re.findall(r"tool '(\w+)' is left out", caplog.text)) == {"bad_type", "bad_required"}


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


@pytest.mark.parametrize(
    ("content", "more", "expected"),
    [
        ([text("a"), text("b")], {}, "a\nb"),
        ([], {}, "The call succeeded, and its result is empty."),
        ([], {"structuredContent": {"n": 1}}, '{"n": 1}'),
        ([text("Found.")], {"structuredContent": {"id": "é7"}}, 'Found.\n{"id": "é7"}'),
        ([text("a b")], {"structuredContent": {"content": "a b"}}, "a b"),
        ([text("No such order")], {"isError": True}, "Error: No such order"),
        ([], {"isError": True}, "Error: The tool failed, and gave no reason."),
        ([resource(text="Hi")], {}, "[file:///a] Hi"),
        ([resource(blob="SGk=", mimeType="text/plain")], {}, "[file:///a] Hi"),
        ([resource(blob="SGk=")], {}, "[file:///a] [2 bytes of type unknown, not shown]"),
        ([{"type": "resource_link", "name": "A", "uri": "x://a"}], {}, "[Link to A at x://a]"),
        (
            [{"type": "audio", "data": "SGk=", "mimeType": "audio/wav"}],
            {},
            "[2 bytes of type audio/wav, not shown]",
        ),
        (
            [{"type": "image", "data": "SGk=", "mimeType": "image/bmp"}],
            {},
            "[Data of type image/bmp, not shown: it is not a PNG, JPEG, GIF or WebP image]",
        ),
    ],
)
async def test_results(content, more, expected):
    async with opened(MCP(ROUGH)) as tools:
        seen = await tools.call("give", result={"content": content, **more})
    assert (seen.text, seen.error) == (expected, "isError" in more)


async def test_a_resource_is_a_source_and_may_be_an_image():
    content = [resource(blob=PNG, mimeType="image/png")]
    async with opened(MCP(ROUGH)) as tools:
        seen = await tools.call("give", result={"content": content})
    assert (seen.images[0].data, seen.sources[0].location) == (PNG, "file:///a")


async def test_a_protocol_error_is_an_answer_and_an_unreadable_result_is_not():
    async with opened(MCP(ROUGH)) as tools:
        seen = await tools.call("give", error={"code": -32000, "message": "Out of stock"})
        assert (seen.text, seen.error) == ("Error: Out of stock", True)
        with pytest.raises(NoOutcomeError, match="cannot be read"):
            await tools.call("give", result={"content": [{"type": "smell"}]})
    assert (len(noted("calls")), len(pids())) == (2, 1)


# Arguments and files


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        (" ", {}, "is empty"),
        (None, {}, "a URL, a command line"),
        ("run 'it", {}, "no closing quotation"),
        ("ws://127.0.0.1/mcp", {}, "must start with http"),
        ("http://", {}, "and a host"),
        ("http://127.0.0.1:port", {}, "cannot be read"),
        ("http://127.0.0.1", {"env": {"A": "b"}}, "not a URL"),
        ("http://127.0.0.1", {"headers": {"Key": "a\nb"}}, "Key must be one line"),
        ("run", {"headers": KEY}, "not a command"),
        ("run", {"env": {"KEY": None}}, "KEY in env must be a string"),
        ("run", {"trust": ["echo"]}, "True or False"),
        ("run", {"start_timeout": 0}, "more than 0"),
    ],
)
def test_bad_arguments(server, options, words):
    with pytest.raises(SetupError, match=words):
        MCP(server, **options)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SetupError, match="needs the 'mcp' extra"):
        MCP("run")


@pytest.mark.parametrize(
    ("key", "encoding"), [("mcpServers", "utf-8-sig"), ("servers", "utf-16")], ids=str
)
async def test_a_file_of_servers(key, encoding, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "t0")
    Path("config/inner").mkdir(parents=True)
    entry = {
        "type": "stdio",
        "command": ROUGH[0],
        "args": [*ROUGH[1:], "${env:TOKEN}", "${UNSET:-plain}", 80],
        "env": {"KEY": "<${TOKEN}>"},
        "cwd": "inner",
    }
    off = {"command": "${UNSET}", "disabled": True}
    servers = {"my one": entry, "my_one": {"command": shlex.join(ROUGH)}, "off": off}
    Path("config/mcp.json").write_text(json.dumps({key: servers}), encoding)
    first, second = MCP.from_file("config/mcp.json")
    async with opened(first) as tools:
        _, seen = await tools.echo(next(name for name in tools if name.endswith("__surroundings")))
    assert (seen["argv"], seen["env"]["KEY"]) == (["t0", "plain", "80"], "<t0>")
    assert Path(seen["cwd"]) == tmp_path / "config" / "inner"

    model = ScriptedModel([Call("my_one__echo", {}), "Done."])
    result = await bethink.Agent(model, [[first, second]]).arun("Echo")
    assert (result.status, noted("calls")) == ("done", ['"echo"'])


async def test_a_url_in_a_file(web):
    Path(".env").write_text("TOKEN=key")
    entry = {"type": "http", "url": web.url, "headers": {"Authorization": "Bearer ${TOKEN}"}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    (server,) = MCP.from_file("mcp.json", trust=True)
    async with opened(server) as tools:
        assert tools["shop__add"].effect == "read"
        assert (await tools.call("shop__add", a=1)).text == "2"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read mcp.json: No such file"),
        ('{"mcpServers": {,}}', "not valid JSON: .* line 1"),
        ("[]", 'no "mcpServers"'),
        ('{"mcpServers": {"a": {"disabled": true}}}', "no server that is enabled"),
        ('{"servers": {"a": "run"}}', "server 'a': it must be an object"),
        ('{"servers": {"a": {}}}', 'either "command" or "url"'),
        ('{"servers": {"a": {"url": "run"}}}', "must start with http"),
        ('{"servers": {"a": {"type": "sse", "url": "http://127.0.0.1"}}}', "'sse' is not"),
        ('{"servers": {"a": {"command": "run", "args": "-x"}}}', '"args" must be a list'),
        ('{"servers": {"a": {"command": "${UNSET}"}}}', r"'a': \$\{UNSET\} is not set"),
    ],
)
def test_bad_files(content, words):
    if content:
        Path("mcp.json").write_text(content)
    with pytest.raises(SetupError, match=words):
        MCP.from_file("mcp.json")
