from typing import Literal

import pydantic
import pytest

from bethink import Agent, SetupError, tool
from bethink.testing import ScriptedModel
from shop import FIND, Shop, guards_in


class Order(pydantic.BaseModel):
    name: str
    answer: int = 17


@pytest.mark.parametrize("protocol", ["native", "text"])
@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "lamp"}',
        '{"answer": 17, "name": "lamp"}',
        'Answer: {"name": "lamp"}',
        'Thought: I have it.\nAnswer: ```json\n{"name": "lamp"}\n```',
        'Here it is:\n```json\n{"name": "lamp", "answer": 17}\n```',
        'Here it is:\n{"name": "lamp", "answer": 17}',
        "Answer: {'name': 'lamp',}",
    ],
)
def test_json_is_the_answer_even_where_it_looks_like_a_call(reply, protocol):
    agent = Agent(ScriptedModel([FIND, reply]), Shop().tools, output=Order, protocol=protocol)
    result = agent.run("?", id="a")
    assert (result.output, result.ungrounded) == (Order(name="lamp"), ())
    assert agent.resume("a").output == agent.replay("a").output == result.output


def test_a_call_written_as_json_is_still_a_call():
    written = '{"name": "find_order", "arguments": {"email": "ada@example.org"}}'
    result = Agent(ScriptedModel([written, '{"name": "lamp"}']), Shop().tools, output=Order).run(
        "?"
    )
    assert (result.steps[0].calls[0].tool, result.output.name) == ("find_order", "lamp")


def test_what_does_not_fit_is_sent_back_and_never_passes():
    model = ScriptedModel(["A lamp.", '{"name": 3}', '{"name": "lamp"}'])
    result = Agent(model, output=Order).run("?")
    assert (result.output.name, guards_in(result).count("output")) == ("lamp", 2)
    assert "name: Input should be a valid string" in model.prompts[2][-1].text
    result = Agent(ScriptedModel(lambda _: "A lamp."), output=Order).run("?")
    assert (result.status, result.output) == ("failed", None)


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [(int, "17", 17), (list[int], "[1, 2]", [1, 2]), (Literal["yes", "no"], "no", "no")],
)
def test_plain_types(kind, reply, value):
    assert Agent(ScriptedModel([reply]), output=kind).run("?").output == value


@pytest.mark.parametrize("kind", ["Order", Order(name="lamp"), Shop])
def test_what_is_no_json_type_is_refused(kind):
    with pytest.raises(SetupError, match="output cannot be"):
        Agent(ScriptedModel([]), output=kind)


@pytest.mark.parametrize(
    ("kind", "reply"), [(Order, '{"name": "deploy"}'), (list[Order], '[{"name": "deploy"}]')]
)
def test_an_answer_that_names_a_tool_does_not_run_it(kind, reply):
    deploy = tool(lambda: "Deployed.", name="deploy")
    result = Agent(ScriptedModel([reply]), [deploy], output=kind).run("?")
    assert (result.answer, result.steps[0].calls) == (reply, ())


@pytest.mark.parametrize("votes", [["-15", "15", "15"], ["1.5", "15", "15"]])
def test_a_vote_tells_numbers_apart(votes):
    assert (
        Agent(ScriptedModel(votes), strategy="cot-sc", samples=3, output=float).run("?").output
        == 15
    )
