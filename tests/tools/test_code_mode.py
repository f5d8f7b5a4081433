"""Programs, in the real interpreter."""

import os
from dataclasses import dataclass
from typing import Literal

import pytest

from bethink import (
    Agent,
    Call,
    CodeMode,
    Context,
    Decision,
    Guard,
    Guards,
    SetupError,
    ToolError,
    Verdict,
    evals,
    tool,
)
from bethink.testing import ScriptedModel
from shop import Shop


def agent(tools, *programs, limits=None, **options):
    script = [*(Call("run_code", {"code": code}) for code in programs), "Done."]
    return Agent(ScriptedModel(script), [CodeMode(tools, **limits or {})], **options)


def output(result, step=0):
    [observation] = result.steps[step].observations
    return observation.text


@dataclass
class Order:
    id: int
    state: Literal["paid", "late"]


@tool(effect="read")
def orders(count: int = 3) -> list[Order]:
    """The latest orders.

    Args:
        count: How many.
    """
    return [Order(number, "late" if number % 2 else "paid") for number in range(count)]


def test_a_program_is_one_step_and_gets_real_values():
    values = iter(["12", None, [], 2.5])
    tools = [orders, tool(lambda: next(values), name="next-value", effect="read")]
    code = "print([o['id'] for o in orders(count=5) if o['state'] == 'late'])\n"
    coder = agent(tools, code + "[next_value() for _ in range(4)], [f(0) for f in [orders]]")
    result = coder.run("?")
    assert output(result) == "[1, 3]\n(['12', None, [], 2.5], [[]])"
    assert (len(result.steps), len(result.steps[0].inner)) == (2, 6)
    assert coder.replay(result.id) == result


def test_the_model_is_shown_the_signatures():
    [definition, *_] = agent([orders]).run("?").trace[-1].tools
    assert definition["description"].endswith(
        "def orders(count: int = 3) -> list[{'id': int, 'state': Literal['paid', 'late']}]:\n"
        '    """The latest orders.\n    count: How many."""'
    )


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("x = 1\nprint('so far')\nx / 0", ["so far", "line 3", "ZeroDivisionError"]),
        ("x = (", ["line 1", "SyntaxError"]),
        ("\norders('many')", ["line 2", "count"]),
        ("orders(1, 2)", ["its parameters are count"]),
        ("refund(1)", ["NameError"]),
        ("open('runs.db').read()", ["Error"]),
        ("while True: pass", ["time"]),
        ("x = []\nwhile True: x.append('a' * 10**6 + str(len(x)))", ["MemoryError"]),
        ("while True: orders()", ["20 calls at most"]),
    ],
)
def test_an_error_comes_back_with_its_line(code, shown):
    result = agent([orders], code, limits={"timeout": 0.5, "memory": 16, "max_calls": 20}).run("?")
    assert result.steps[0].observations[0].error
    assert [part for part in shown if part not in output(result)] == []


def test_a_tools_error_can_be_caught():
    def fail():
        raise ToolError("Out of stock.")

    code = "try:\n    fail()\nexcept RuntimeError as error:\n    print('caught', error)"
    assert output(agent([fail], code).run("?")) == "caught Out of stock."


PAYING = """\
import datetime, random
memo = f"{datetime.datetime.now()} {random.random()}"
for order in (1, 2):
    find_order(memo)
    try:
        print(refund(order, 40, memo))
    except Exception as error:
        print(error)
"""


@pytest.mark.parametrize("critic", [None, lambda _: None])
def test_a_program_pauses_for_approval_and_goes_on_with_no_call_repeated(critic):
    shop = Shop(approval=True)
    result = agent(shop.tools, "1", PAYING).run("?")
    for decision in (Decision.edit({"amount": 30}), Decision.deny("Too late.")):
        assert (result.status, result.question.call.tool) == ("waiting", "refund")
        later = agent(shop.tools, critic=critic)
        result = later.resume(result.id, decision, about=result.question.id)
    assert (result.status, shop.refunded, len(shop.found)) == ("done", [(1, 30)], 2)
    assert output(result, 1) == (
        "Refunded 30 euros.\nA person denied this call, so it was not made. Too late."
    )


def test_a_program_that_is_run_again_repeats_no_effect():
    shop, paying = Shop(), "for n in range({}):\n    print(refund(n, 5))\n1 / 0".format
    result = agent(shop.tools, paying(2), paying(3), paying(4)).run("?")
    assert "were made before the error:\nrefund(order=0" in output(result)
    assert output(result, 1).count("Refunded 5 euros.") == 3
    assert "were not made again:\nrefund(order=0" in output(result, 1)
    assert (result.status, [order for order, _ in shop.refunded]) == ("waiting", [0, 1, 2])


def test_a_repeat_within_a_program_is_an_error_and_not_a_stale_value():
    shop = Shop()
    result = agent(shop.tools, "for _ in range(3):\n    refund(17, 40)").run("?")
    assert (len(shop.refunded), "RuntimeError: This exact call" in output(result)) == (1, True)


def test_a_lost_reply_inside_a_program_is_a_doubt():
    def pay():
        raise ConnectionResetError

    code = "try:\n    print(pay())\nexcept Exception:\n    pay()"
    result = agent([pay], code).run("?")
    assert (result.status, result.question.call.tool) == ("in_doubt", "pay")
    assert output(agent([pay]).resume(result.id, Decision.happened("Receipt 9"))) == "Receipt 9"


def test_guards_evals_and_specialists_budgets_see_the_inner_calls():
    class NoRefunds(Guard):
        async def before_tool(self, call, state, ctx):
            return Verdict("retry", "No.") if call.tool == "refund" else None

    shop = Shop()
    result = agent(shop.tools, "refund(1, 2)", guards=Guards(custom=[NoRefunds()])).run("?")
    assert (shop.refunded, "refused. No." in output(result)) == ([], True)
    case = evals.Case("?", forbidden=["refund"])
    assert not evals.evaluate(agent(shop.tools, "refund(1, 2)"), [case]).items[0].passed
    clerk = Agent(ScriptedModel(lambda _: "Yes.")).as_tool("clerk", "")
    assert agent([clerk], "clerk('a'), clerk('b')").run("?").usage.model_calls == 4
    assert agent([clerk], "[clerk(c) for c in 'abcdef']", max_steps=3).run("?").status == "budget"


def test_a_program_changes_the_world_through_its_tools():
    @tool(effect="world")
    def count(context: Context):
        context.world["count"] = context.world.get("count", 0) + 1

    assert agent([count], "count()\ncount()", "count()").run("?").world == {"count": 3}


def test_a_tool_of_the_users_own_can_call_others():
    shop = Shop(approval=True)

    @tool(calls=shop.tools)
    async def settle(email: str, context: Context):
        await context.call("find_order", {"email": email})
        try:
            return await context.call("refund", {"order": 17, "amount": 40})
        except Exception:
            return "Swallowed."

    worker = Agent(ScriptedModel([Call("settle", {"email": "a"}), "ok"]), [settle])
    assert worker.run("?", id="r").status == "waiting"
    assert output(worker.resume("r", Decision.approve())) == "Refunded 40 euros."
    assert (shop.found, shop.refunded) == (["a"], [(17, 40)])


def test_a_process_forked_after_a_program_ran_is_refused_and_does_not_hang(monkeypatch):
    agent([orders], "1").run("?")
    monkeypatch.setattr("bethink.tools.code_mode.interpreter._used_by", {os.getppid()})
    with pytest.raises(SetupError, match="forked"):
        agent([orders], "1").run("?")
