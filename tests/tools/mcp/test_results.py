import pytest
from mcp import types

from bethink import Agent, Call, CodeMode, tool
from bethink.testing import ScriptedModel
from bethink.tools.mcp.results import observation_of


@pytest.mark.parametrize(
    ("texts", "structured", "value"),
    [
        (["ada"], {"result": ["ada"]}, ["ada"]),
        ([], {"result": []}, []),
        (["7"], {"result": 7}, 7),
        (["It is 7."], {"count": 7}, {"count": 7}),
        (['{"count": 7}'], None, {"count": 7}),
    ],
)
def test_a_program_gets_the_structured_result(texts, structured, value):
    content = [types.TextContent(type="text", text=text) for text in texts]
    result = types.CallToolResult(content=content, structured_content=structured)
    look = tool(lambda: observation_of(result), name="look")
    model = ScriptedModel([Call("run_code", {"code": "print('got', repr(look()))"}), "ok"])
    [seen] = Agent(model, [CodeMode([look])]).run("Look").steps[0].observations
    assert seen.text == f"got {value!r}"
