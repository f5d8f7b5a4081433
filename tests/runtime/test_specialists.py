import asyncio
import os
import runpy
from pathlib import Path

import pytest

from bethink import Agent, Call, Decision, ModelError, Store, tool
from bethink.testing import ScriptedModel, assert_replays
from loopback import call, calls
from shop import REFUND, Shop

ASK = Call("clerk", {"task": "Pay 40."})


def by_turn(*replies):
    """A script that a resume picks up where the conversation stands."""
    return ScriptedModel(lambda sent: replies[sum(m.role == "assistant" for m in sent)])


def office(paid, *, inner=None, outer=None, **marks):
    def pay(amount: int):
        paid.append(amount)
        return f"Paid {amount}."

    model = by_turn(Call("pay", {"amount": 40}), "Paid 40.")
    clerk = Agent(model, [tool(pay, **marks)], store="unused.db", **inner or {})
    return Agent(by_turn(ASK, "It is paid."), [clerk.as_tool("clerk", "Pays.")], **outer or {})


def test_a_specialist_works_in_its_callers_journal_and_budget(tmp_path):
    agent = office(paid := [])
    result = agent.run("?", id="top")
    assert (result.status, paid, result.usage.model_calls) == ("done", [40], 4)
    inner, _ = Store().runs()
    assert inner.id.startswith("top/clerk-")
    assert not Path("unused.db").exists()
    assert [one.id for one in assert_replays(agent, os.environ["BETHINK_STORE"])] == ["top"]
    assert paid == [40]
    Agent(by_turn("ok")).run("?", id="top/mine")
    Store().delete("top")
    assert [run.id for run in Store().runs()] == ["top/mine"]


@pytest.mark.parametrize(("decision", "due"), [(Decision.approve(), [40]), (Decision.deny(), [])])
def test_its_need_of_approval_pauses_the_caller(decision, due):
    result = office(paid := [], approval=True).run("?", id="top")
    assert (result.status, result.question.call.tool, paid) == ("waiting", "pay", [])
    assert result.usage.model_calls == 2
    assert office(paid, approval=True).resume("top").status == "waiting"
    result = office(paid, approval=True).resume("top", decision)
    assert (result.status, paid, result.usage.model_calls) == ("done", due, 4)
    assert result.question is None


def test_its_call_in_doubt_is_settled_through_the_caller():
    async def pay():
        paid.append(1)
        await asyncio.Event().wait()

    paid, clerk = [], Agent(by_turn(Call("pay", {}), "Paid."), [tool(pay, timeout=0.05)])
    agent = Agent(by_turn(ASK, "ok"), [clerk.as_tool("clerk", "Pays.")])
    assert agent.run("?", id="top").status == "in_doubt"
    assert (agent.resume("top", Decision.happened()).status, paid) == ("done", [1])


def test_more_budget_lets_a_specialist_go_on_and_pay_once():
    paid = []
    assert office(paid, outer={"max_steps": 2}).run("?", id="top").status == "budget"
    assert office(paid, outer={"max_steps": 3}).resume("top").status == "budget"
    result = office(paid, outer={"max_steps": 4}).resume("top")
    assert (result.status, paid) == ("done", [40])
    assert result.steps[0].observations[0].text == "Paid 40."


def test_its_own_limit_is_an_observation():
    result = office([], inner={"max_steps": 1}).run("?")
    [seen] = result.steps[0].observations
    assert (result.status, seen.error, "step limit of 1" in seen.text) == ("done", True, True)


def test_after_an_outage_it_goes_on_and_all_is_counted():
    paid, fault = [], ModelError("no credit")
    script = ScriptedModel([Call("pay", {}), fault, "Paid."])
    clerk = Agent(script, [tool(lambda: paid.append(1), name="pay")])
    agent = Agent(by_turn(ASK, "ok"), [clerk.as_tool("clerk", "Pays.")])
    assert agent.run("?", id="top").status == "failed"
    result = agent.resume("top")
    assert (result.status, paid, result.usage.model_calls) == ("done", [1], 4)


def test_a_specialist_that_has_changed_goes_on():
    office(paid := [], approval=True).run("?", id="top")
    changed = office(paid, approval=True, inner={"instructions": "Be quick."})
    assert (changed.resume("top", Decision.approve()).status, paid) == ("done", [40])


def test_a_fork_asks_before_a_specialist_repeats_an_effect():
    agent = office(paid := [])
    agent.run("?", id="top")
    reworded = by_turn(Call("clerk", {"task": "Pay forty."}))
    result = Agent(reworded, agent.config.tools).fork("top", 0)
    assert (result.status, result.question.call.tool, paid) == ("waiting", "pay", [40])


def test_specialists_work_at_once_and_past_the_callers_tool_timeout():
    barrier = asyncio.Barrier(2)

    @tool(effect="read")
    async def meet():
        await barrier.wait()
        await asyncio.sleep(0.05)
        return "met"

    clerk = Agent(by_turn(Call("meet", {}), "met"), [meet], tool_timeout=20).as_tool("clerk", "")
    result = Agent(by_turn([ASK, ASK], "ok"), [clerk], tool_timeout=0.01).run("?")
    assert [seen.text for seen in result.steps[0].observations] == ["met", "met"]
    assert all(not Store().result(r.id).steps[0].observations[0].error for r in Store().runs())


def test_the_team_example(server, monkeypatch, capsys):
    def script(request):
        offered = {one["function"]["name"] for one in request["tools"]}
        last = request["messages"][-1]
        if last["role"] == "tool":
            return '{"answer": "Long ago.", "facts": []}' if "archivist" in offered else "found"
        if "archivist" in offered:
            return calls(("archivist", {"task": "When?"}), ("reckoner", {"task": "The date?"}))
        return call("today", {}) if "today" in offered else call("search", {"query": "Harrowgate"})

    server.script = script
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    monkeypatch.setattr("sys.argv", ["team.py"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "team.py"), run_name="__main__")
    answer, read = capsys.readouterr().out.splitlines()
    assert (answer, "Harrowgate" in read, len(Store().runs())) == ("Long ago.", True, 3)


def test_a_specialist_does_not_repeat_a_call_in_a_given_history():
    shop = Shop()
    billing = Agent(
        ScriptedModel(lambda sent: "ok" if sent[-1].role == "tool" else REFUND), shop.tools
    )
    script = [Call("billing", {"task": "Refund 17"}), "ok"] * 3
    lead = Agent(ScriptedModel(script), [billing.as_tool("billing", "Refunds.")])
    history = Store().messages(lead.run("Refund 17").id)
    again = lead.run("Again", history=history)
    assert lead.run("And again", after=again.id).status == "done"
    assert shop.refunded == [(17, 40)]
