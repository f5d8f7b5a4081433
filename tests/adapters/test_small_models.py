"""How a small model is led, seen through the forms that it is held to."""

from bethink import Agent, Call, Observation, tool
from embedded import Embedded
from shop import REFUND, Shop


def page(n):
    return Call("page", {"n": n})


def led(script, tools, task="?"):
    model = Embedded([*script, "Answer: ok"], native=False)
    Agent(model, tools).run(task)
    return model.constraints


def test_two_leads_are_followed_and_never_to_an_external_tool():
    chain = tool(
        lambda n: Observation("…", leads=(REFUND, page(n + 1))), name="page", effect="read"
    )
    forms = led(map(page, range(3)), [chain, Shop().tools])
    assert [constraint.calls for constraint in forms] == [
        (),
        ('page({"n": 1})',),
        ('page({"n": 2})',),
        (),
    ]
    assert [constraint.answer for constraint in forms] == [True, False, False, True]


def test_a_tool_is_withdrawn_after_a_repeat():
    forms = led([REFUND, REFUND], Shop().tools)
    assert ["refund" in [one.name for one in constraint.tools] for constraint in forms] == [
        True,
        True,
        False,
    ]
