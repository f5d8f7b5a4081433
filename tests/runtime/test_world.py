"""What tools are given besides their arguments, and what they leave."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest

from bethink import Agent, Call, Context, Decision, SetupError, tool
from bethink.testing import ScriptedModel
from shop import sent

WHO = Call("who", {})


def who(context: Context | None = None):
    return f"It is {len(context.world['user'])} letters long."


def seen(result):
    return [one.text for step in result.steps for one in step.observations]


def test_a_run_keeps_the_world_that_it_was_given_and_the_model_does_not_see_it():
    model, gated = ScriptedModel([WHO, "a", WHO, "b", WHO, "c"]), tool(who, approval=True)
    assert gated.parameters["properties"] == {}
    Agent(model, [gated]).run("?", id="r", world={"user": "grace"})
    result = Agent(model, [gated]).resume("r", Decision.approve())
    assert (seen(result), result.world) == (["It is 5 letters long."], {"user": "grace"})
    agent = Agent(model, [tool(who, effect="read")])
    assert seen(agent.run("And?", after="r")) == ["It is 5 letters long."]
    assert seen(agent.run("And?", after="r", world={"user": "al"})) == ["It is 2 letters long."]
    assert "grace" not in sent(model)


def test_an_id_is_not_shared_between_two_worlds():
    agent = Agent(ScriptedModel(["hers"]))
    agent.run("?", id="r", world={"user": ("ada",)})
    assert agent.run("?", id="r", world={"user": ("ada",)}).answer == "hers"
    with pytest.raises(SetupError, match="another world"):
        agent.run("?", id="r", world={"user": ["bob"]})


def test_a_specialists_tools_see_its_callers_world():
    inner = ScriptedModel([WHO, "ok"])
    clerk = Agent(inner, [who]).as_tool("clerk", "Helps.")
    Agent(ScriptedModel([Call("clerk", {"task": "?"}), "ok"]), [clerk]).run(
        "?", world={"user": "al"}
    )
    assert "2 letters" in sent(inner)


@pytest.mark.parametrize("value", [date(2020, 1, 1), float("nan"), {1}])
def test_what_is_not_json_is_refused(value):
    def keep(context: Context):
        context.world["it"] = value

    agent = Agent(ScriptedModel([Call("keep", {}), "ok"]), [tool(keep, effect="world")])
    result = agent.run("?")
    assert ("JSON" in seen(result)[0], result.world) == (True, {})
    with pytest.raises(SetupError, match="JSON"):
        agent.run("?", world={"it": value})


def test_the_next_call_finds_the_world_as_a_resume_would(caplog):
    def keep(context: Context):
        before, context.world["it"] = context.world.get("it"), {9: ("a",)}
        return repr(before)

    script = [Call("keep", {}), Call("keep", {}), "ok"]
    kept = Agent(ScriptedModel(script), [tool(keep, effect="world")]).run("?")
    assert (seen(kept), caplog.text) == (["None", "{'9': ['a']}"], "")
    assert Agent(ScriptedModel(script), [tool(keep, effect="read")]).run("?").world == {}
    assert "not kept for a read tool" in caplog.text


def test_what_an_external_tool_sets_in_the_world_is_kept():
    def sign_in(context: Context):
        context.world["user"] = context.deps
        return "Signed in."

    script = [Call("sign_in", {}), WHO, "ok"]
    agent = Agent(ScriptedModel(script * 2), [sign_in, who])
    result = agent.run("?", deps="ada")
    assert (seen(result)[1], result.world) == ("It is 3 letters long.", {"user": "ada"})
    assert agent.replay(result.id) == result
    [unstorable] = agent.run("?", deps=object()).steps[0].observations
    assert unstorable.text.startswith("Signed in.") and "not kept" in unstorable.text
    assert not unstorable.error


def test_a_databases_rows_are_shown_as_data():
    def rows():
        with closing(sqlite3.connect(":memory:")) as db:
            db.row_factory = sqlite3.Row
            return db.execute("SELECT 7 AS days").fetchall()

    assert seen(Agent(ScriptedModel([Call("rows", {}), "7"]), [rows]).run("?")) == ['[{"days":7}]']
