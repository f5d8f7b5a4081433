"""How a small model is led, seen through the forms that it is held to."""

from bethink import Agent, Call, Observation, tool
from bethink.core.model import ModelInfo
from bethink.testing import ScriptedModel
from shop import REFUND, Shop


class Small(ScriptedModel):
    def __init__(self, script):
        super().__init__(script)
        self.forms = []

    async def prepare(self):
        return ModelInfo(native=False, grammar=True)

    async def complete(self, prompt):
        self.forms.append(prompt.constraint)
        return await super().complete(prompt)


def page(n):
    return Call("page", {"n": n})


def led(script, tools, task="?"):
    model = Small([*script, "Answer: ok"])
    Agent(model, tools).run(task)
    return model.forms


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
