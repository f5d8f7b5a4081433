import re
import sys

import pytest

from bethink import MCP, SetupError
from bethink.core.errors import NoOutcomeError
from tools.mcp.rig import KEY, PNG, ROUGH, failure_of, noted, opened, pids

pytestmark = pytest.mark.anyio


# Tools and their results


async def test_hints_count_only_when_trusted():
    def model_info(tools):
        chosen = (tools[name] for name in ("echo", "crash", "give"))
        return [(tool.effect, tool.approval, tool.idempotent, tool.once) for tool in chosen]

    async with opened(MCP(ROUGH, approval=True)) as tools:
        assert model_info(tools) == [("external", True, False, None)] * 3
    async with opened(MCP(ROUGH, approval=True, trust=True)) as tools:
        assert model_info(tools) == [
            ("read", False, False, None),
            ("external", True, True, False),
            ("external", True, False, None),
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
        plain = {"give", "hang", "crash", "crash_reading", "surroundings", "echo", "use", "purge"}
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


async def test_instructions_are_bounded():
    async with opened(MCP(ROUGH)) as plain, opened(MCP([*ROUGH, "wordy"])) as wordy:
        assert plain["echo"].instructions == ""
        assert wordy["echo"].instructions.endswith(f":\n{'x' * 8000}\n[The rest was cut.]")


# Arguments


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
        ("run", {"approval": lambda **_: True}, "True or False"),
        ("run", {"approval": "all"}, "True or False"),
        ("run", {"idle_timeout": -1}, "0 or more"),
        ("run", {"max_idle": 0}, "greater than 0"),
        ("run", {"start_timeout": 0}, "greater than 0"),
    ],
)
def test_bad_arguments(server, options, words):
    with pytest.raises(SetupError, match=words):
        MCP(server, **options)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SetupError, match="needs the 'mcp' extra"):
        MCP("run")
