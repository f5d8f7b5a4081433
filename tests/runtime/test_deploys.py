"""A run that is waiting or unfinished goes on under changed code. A replay does not."""

from dataclasses import replace

import pytest

from bethink import (
    Agent,
    Call,
    Decision,
    DivergenceError,
    Guard,
    Guards,
    Plan,
    Store,
    Verdict,
    ask_user,
    today,
    tool,
)
from bethink.strategies import NESTING
from bethink.testing import ScriptedModel
from searching import is_judging, is_planning, observed
from shop import FIND, REFUND, Shop, guards_in, sent


def script(messages):
    if is_judging(messages):
        return "right" if "right, wrong" in messages[0].text else "sure"
    if is_planning(messages):
        return "1. Refund it"
    if "Use the tools" not in messages[0].text:
        return "Answer: Refunded."
    seen = " ".join(observed(messages))
    if "Refunded" in seen or "Error" in seen or "not made" in seen or "refused" in seen:
        return "Refunded."
    return REFUND if "Order 17" in seen else FIND


def approving(_):
    return None


CHANGES = {
    "instructions": lambda shop: {"instructions": "Be brief."},
    "description": lambda shop: {"tools": [replace(t, description="New.") for t in shop.tools]},
    "more tools": lambda shop: {"tools": [today, *shop.tools[::-1]]},
    "new critic": lambda shop: {"critic": approving},
    "no critic": lambda shop: {"critic": None},
    "new guards": lambda shop: {"guards": Guards(loops=False, observation=None), "check": bool},
    "strategy": lambda shop: {"strategy": "reflexion(act)"},
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("strategy", ["react", *(f"{name}(react)" for name in NESTING)])
def test_an_approval_outlives_a_deploy(strategy, change):
    shop, critic = Shop(approval=True), approving if change == "no critic" else None
    old = Agent(ScriptedModel(script), shop.tools, strategy=strategy, critic=critic)
    assert old.run("Refund it", id="r").question.call == REFUND
    new = old.replace(model=ScriptedModel(script), **CHANGES[change](shop))
    finds = len(shop.found)
    assert new.resume("r").question.call == REFUND
    result = new.resume("r", Decision.approve())
    assert (result.status, result.question, shop.refunded) == ("done", None, [(17, 40)])
    if change in ("instructions", "description", "more tools"):
        assert (len(shop.found), guards_in(result).count("changed")) == (finds, 1)
        with pytest.raises(DivergenceError):
            new.replay("r")


@pytest.mark.parametrize("critic", [None, approving])
def test_the_model_is_sent_the_new_instructions_and_all_that_happened(critic):
    shop = Shop(approval=True)
    Agent(ScriptedModel([FIND, REFUND]), shop.tools, instructions="Old.").run("?", id="r")
    agent = Agent(model := ScriptedModel(["ok"]), shop.tools, instructions="New.", critic=critic)
    assert agent.resume("r", Decision.approve()).status == "done"
    assert model.prompts[0][0].text.startswith("New.")
    assert [text[:8] for text in observed(model.prompts[0])] == ["Order 17", "Refunded"]


def by_id(order_id: int):
    raise AssertionError


@pytest.mark.parametrize("critic", [None, approving])
@pytest.mark.parametrize(
    ("refund", "cause"),
    [([], "no tool named refund"), (tool(by_id, name="refund"), "does not take those arguments")],
)
def test_an_approved_call_that_no_longer_fits_is_refused(refund, cause, critic):
    shop = Shop(approval=True)
    Agent(ScriptedModel([FIND, REFUND]), shop.tools).run("?", id="r")
    agent = Agent(model := ScriptedModel(["Sorry."]), [shop.tools[0], refund], critic=critic)
    assert (agent.resume("r", Decision.approve()).status, shop.refunded) == ("done", [])
    assert cause in sent(model)


@pytest.mark.parametrize("critic", [None, approving])
def test_a_new_guard_may_refuse_an_approved_call(critic):
    class Frozen(Guard):
        async def before_tool(self, call, state, ctx):
            return Verdict("retry", "Refunds are frozen.") if call.tool == "refund" else None

    shop = Shop(approval=True)
    (agent := Agent(ScriptedModel(script), shop.tools)).run("?", id="r")
    agent = agent.replace(guards=Guards(custom=[Frozen()]), critic=critic)
    assert (agent.resume("r", Decision.approve()).status, shop.refunded) == ("done", [])


@pytest.mark.parametrize("critic", [None, approving])
def test_a_call_in_doubt_stays_so_when_its_tool_is_gone(critic):
    def refund(order: int, amount: int):
        raise ConnectionResetError

    find = Shop().tools[0]
    Agent(ScriptedModel([FIND, REFUND]), [find, refund]).run("?", id="r")
    agent = Agent(ScriptedModel(["ok"]), [find], critic=critic)
    assert agent.resume("r").status == "in_doubt"
    assert agent.resume("r", Decision.happened()).status == "done"


def test_an_answer_that_a_removed_check_sent_back_does_not_end_the_run():
    shop = Shop(approval=True)
    Agent(ScriptedModel(["Done!", REFUND]), shop.tools, check=lambda _: False).run("?", id="r")
    result = Agent(ScriptedModel(["Refunded."]), shop.tools).resume("r", Decision.approve())
    assert (result.answer, shop.refunded) == ("Refunded.", [(17, 40)])


@pytest.mark.parametrize(("decision", "status"), [("approve", "done"), ("deny", "failed")])
def test_an_escalation_stands_when_its_critic_is_gone(decision, status):
    shop = Shop()
    agent = Agent(ScriptedModel(script), shop.tools, critic=lambda _: Verdict("escalate", "Hm."))
    agent.run("?", id="r")
    agent = agent.replace(critic=None)
    assert (agent.resume("r").status, shop.refunded) == ("waiting", [])
    assert agent.resume("r", getattr(Decision, decision)()).status == status


def test_a_plan_that_is_no_longer_reviewed_leaves_no_question():
    shop = Shop(approval=True)
    agent = Agent(ScriptedModel(script), shop.tools, strategy=Plan(review=True))
    assert agent.run("?", id="r").question.kind == "plan"
    agent = agent.replace(strategy="plan")
    assert (question := agent.resume("r").question).call == REFUND
    assert agent.resume("r", Decision.approve(), about=question.id).status == "done"


def test_a_run_outlives_two_deploys():
    shop, other = Shop(approval=True), replace(REFUND, args={"order": 18, "amount": 5})
    agent = Agent(ScriptedModel([FIND, REFUND, FIND, other, "ok"]), shop.tools)
    agent.run("?", id="r")
    question = agent.replace(critic=approving).resume("r", Decision.approve()).question
    result = agent.resume("r", Decision.approve(), about=question.id)
    assert (result.status, shop.refunded, len(result.steps)) == ("done", [(17, 40), (18, 5)], 5)


def test_an_approved_call_keeps_the_default_that_it_had():
    paid = []

    def voucher(default):
        return tool(lambda amount=default: paid.append(amount), name="voucher", approval=True)

    Agent(ScriptedModel([Call("voucher", {})]), [voucher(10)]).run("?", id="r")
    Agent(ScriptedModel(["ok"]), [voucher(500)]).resume("r", Decision.approve())
    assert paid == [10]


def test_the_model_is_told_what_a_removed_specialist_had_done():
    shop, mail = Shop(), tool(lambda: None, name="mail", approval=True)
    clerk = Agent(ScriptedModel([REFUND, Call("mail", {})]), [shop.tools, mail])
    Agent(ScriptedModel([Call("clerk", {"task": "Pay"})]), [clerk.as_tool("clerk", "")]).run(
        "?", id="r"
    )
    result = Agent(model := ScriptedModel(["ok"]), [today]).resume("r", Decision.approve())
    assert (result.status, Store().runs(status="waiting")) == ("done", [])
    assert f"Made: {REFUND} → Refunded 40 euros.\nNot made: mail()" in sent(model)


def test_an_answer_is_not_lost_with_the_tool_that_asked_for_it():
    Agent(ScriptedModel([Call("ask_user", {"question": "Which?"})]), [ask_user]).run("?", id="r")
    Agent(model := ScriptedModel(["ok"]), [today]).resume("r", Decision.answer("The blue one"))
    assert "The blue one" in sent(model)
