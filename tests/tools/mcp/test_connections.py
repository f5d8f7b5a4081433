import asyncio
import base64
import io
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import bethink
from bethink import MCP, Call
from bethink.core.errors import NoOutcomeError
from bethink.testing import ScriptedModel
from tools.mcp.rig import (
    KEY,
    ROUGH,
    SDK,
    failure_of,
    noted,
    opened,
    pids,
    until,
)

pytestmark = pytest.mark.anyio


# With the SDK's server


async def check_the_shop(server):
    async with opened(server) as tools:
        assert (tools["add"].description, tools["add"].effect) == ("Add two numbers.", "read")
        assert tools["add"].instructions.endswith("its tools:\nPrices are in cents.")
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
        assert "The server was restarted" in (await tools.call("pay")).text
        assert (await tools.call("pay")).text == "Paid."
    assert noted("paid") == ["x"]


# In a run


def test_a_resume_takes_the_tools_in_any_order():
    script = [Call("surroundings", {}), "Done."]
    server = MCP(ROUGH, trust=True, approval=True)
    agent = bethink.Agent(ScriptedModel(script), [server])
    waiting = agent.run("Look around")
    assert (waiting.status, noted("calls"), len(pids())) == ("waiting", [], 1)
    server.close()  # the second process lists its tools backwards
    assert agent.resume(waiting.id, bethink.Decision.approve()).status == "done"
    assert (noted("calls"), len(pids())) == (['"surroundings"'], 2)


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
            await asyncio.sleep(0.01)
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
        async with opened(MCP(ROUGH)):
            raise KeyError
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
