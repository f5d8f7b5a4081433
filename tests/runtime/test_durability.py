"""Doubt, approval, replay and forks. `test_crashes` kills real processes."""

import os
from dataclasses import replace
from decimal import Decimal
from urllib.error import URLError

import pytest

from bethink import (
    Agent,
    Context,
    Decision,
    DecisionError,
    DivergenceError,
    SetupError,
    Store,
    ToolError,
    tool,
)
from bethink.testing import ScriptedModel, assert_replays
from shop import FIND, REFUND, Shop, sent


def timing_out(**options):
    """A shop whose first refund takes effect and then loses its connection."""
    shop, keys = Shop(), []

    def refund(order: int, amount: int, context: Context):
        keys.append(context.key)
        paid = shop.refund(order, amount)
        if len(keys) == 1:
            raise TimeoutError
        return paid

    return shop, keys, Agent(ScriptedModel([REFUND, "ok"]), [tool(refund, **options)])


@pytest.mark.parametrize(
    ("decision", "refunds"), [(Decision.happened("Receipt 9"), 1), (Decision.not_happened(), 2)]
)
def test_a_person_settles_a_call_in_doubt(decision, refunds):
    shop, _, agent = timing_out()
    result = agent.run("?", id="r")
    assert (result.status, result.question.call) == ("in_doubt", REFUND)
    assert agent.resume("r").status == "in_doubt"
    with pytest.raises(SetupError, match="must be happened or not happened"):
        agent.resume("r", Decision.approve())
    assert len(shop.refunded) == 1
    assert agent.resume("r", decision).status == "done"
    assert len(shop.refunded) == refunds


def test_an_idempotent_call_is_made_again_with_the_same_key():
    _, keys, agent = timing_out(idempotent=True)
    assert agent.resume(agent.run("?").id).status == "done"
    assert keys == [keys[0]] * 2


def test_after_a_timeout_reconcile_is_not_believed_that_nothing_happened():
    shop, _, agent = timing_out(reconcile=lambda order, amount, context: None)
    assert agent.resume(agent.run("?").id).status == "in_doubt"
    assert len(shop.refunded) == 1


@pytest.mark.parametrize(
    "wrapped", [URLError(TimeoutError()), ExceptionGroup("tasks", [TimeoutError()])]
)
def test_a_wrapped_timeout_is_a_doubt_too(wrapped):
    def refund(order: int, amount: int):
        raise ToolError("The bank is slow.") from wrapped

    assert Agent(ScriptedModel([REFUND]), [refund]).run("?").status == "in_doubt"


def test_a_reconcile_function_settles_it():
    shop, _, agent = timing_out(reconcile=lambda order, amount, context: "Found in the ledger.")
    result = agent.run("?")
    assert (result.status, len(shop.refunded)) == ("done", 1)
    assert result.steps[0].observations[0].text == "Found in the ledger."


@pytest.mark.parametrize(
    ("decision", "refunded", "told"),
    [
        (Decision.approve(), [(17, 40)], "Refunded 40"),
        (Decision.edit({"amount": Decimal(25)}), [(17, 25)], "changed the call"),
        (Decision.deny("Too late."), [], "Too late."),
    ],
)
def test_approval(decision, refunded, told):
    shop = Shop(approval=True)
    waiting = Agent(ScriptedModel([[FIND, REFUND]]), shop.tools).run("?")
    assert (waiting.status, waiting.question.call, shop.refunded) == ("waiting", REFUND, [])

    later = Agent(model := ScriptedModel(["ok"]), shop.tools)
    with pytest.raises(SetupError, match="does not fit"):
        later.resume(waiting.id, Decision.edit({"amount": "all"}))
    assert later.resume(waiting.id).status == "waiting"
    assert later.resume(waiting.id, decision).status == "done"
    assert (shop.refunded, len(shop.found)) == (refunded, 1)
    assert told in sent(model)
    with pytest.raises(SetupError, match="nothing to decide"):
        later.resume(waiting.id, decision)


def test_one_approval_covers_one_call():
    shop = Shop(approval=True)
    agent = Agent(
        ScriptedModel([[REFUND, replace(REFUND, args={"order": 1, "amount": 2})]]), shop.tools
    )
    assert agent.resume(agent.run("?").id, Decision.approve()).status == "waiting"
    assert len(shop.refunded) == 1


@pytest.mark.parametrize(
    "script",
    [
        [REFUND, REFUND],
        [[REFUND, REFUND]],
        [REFUND, replace(REFUND, args={**REFUND.args, "memo": ""})],
    ],
)
def test_a_tool_marked_once_is_not_repeated_without_leave(script):
    shop = Shop(once=True)
    assert Agent(ScriptedModel(script), shop.tools).run("?").status == "waiting"
    assert len(shop.refunded) == 1


@pytest.fixture
def shop():
    """With the run "r" behind it."""
    shop = Shop()
    Agent(ScriptedModel([FIND, REFUND, "Refunded."]), shop.tools).run("Refund it", id="r")
    return shop


def test_the_same_id_is_the_same_run(shop):
    agent = Agent(ScriptedModel([]), shop.tools)
    assert agent.run("Refund it", id="r").answer == "Refunded."
    assert len(shop.refunded) == 1
    with pytest.raises(SetupError, match="another task"):
        agent.run("Something else", id="r")


def test_a_replay_needs_no_model_and_calls_no_tool(shop):
    [result] = assert_replays(Agent("openai:has-no-key", shop.tools), os.environ["BETHINK_STORE"])
    assert (result.answer, len(shop.found), len(shop.refunded)) == ("Refunded.", 1, 1)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"instructions": "Be curt."}, "step 1: .* would now be sent 'Be curt.'"),
        ({"tools": Shop(description="Other words.").tools}, "step 1: the tools"),
        ({"check": bool}, "step 3: the check"),
    ],
)
def test_a_replay_shows_where_changed_code_diverges(shop, change, shown):
    with pytest.raises(DivergenceError, match=shown):
        Agent(ScriptedModel([]), **{"tools": shop.tools, **change}).replay("r")


def test_a_resume_with_code_of_another_shape_repeats_nothing():
    shop = Shop()
    Agent(ScriptedModel([FIND, REFUND, "?"]), shop.tools, max_steps=2).run("Refund it", id="r")
    agent = Agent(ScriptedModel([REFUND, "ok"]), shop.tools, critic=lambda _: None)
    assert agent.resume("r").status == "done"
    assert len(shop.refunded) == 1


def test_a_fork_with_another_observation(shop):
    before, model = Store().result("r"), ScriptedModel(["No order."])
    agent = Agent(model, shop.tools)
    fork = agent.fork("r", 1, observation="Nothing found.")
    assert (fork.answer, len(fork.steps), len(shop.found)) == ("No order.", 2, 1)
    assert model.prompts[0][-1].text == "Nothing found."
    assert Store().result("r") == before
    assert agent.replay(fork.id) == fork


def test_a_fork_with_another_thought_and_model(shop):
    model = ScriptedModel(["I will not."], window=9000)
    agent = Agent(model, shop.tools)
    fork = agent.fork("r", 2, thought="It is out of warranty.")
    assert "Thought: It is out of warranty." in sent(model)
    assert [step.calls != () for step in fork.steps] == [True, False]
    assert agent.replay(fork.id) == fork


def test_a_fork_does_not_silently_repeat_what_its_source_did(shop):
    assert Agent(ScriptedModel([REFUND]), shop.tools).fork("r", 1).status == "waiting"
    assert len(shop.refunded) == 1


@pytest.mark.parametrize(
    "wrong", [{"step": 9}, {"step": 3, "observation": "x"}, {"step": 1, "id": "r"}]
)
def test_a_fork_that_cannot_be_made_leaves_nothing(shop, wrong):
    with pytest.raises(SetupError):
        Agent(ScriptedModel([]), shop.tools).fork("r", **wrong)
    assert [run.id for run in Store().runs()] == ["r"]


def test_a_decision_that_is_sent_twice_does_not_answer_the_next_question():
    shop, other = Shop(approval=True), replace(REFUND, args={"order": 18, "amount": 900})
    agent = Agent(ScriptedModel([REFUND, other]), shop.tools)
    about = agent.run("?", id="r").question.id
    assert agent.resume("r", Decision.approve(), about=about).question.call == other
    with pytest.raises(DecisionError, match="not the open one"):
        agent.resume("r", Decision.approve(), about=about)
    assert shop.refunded == [(17, 40)]
