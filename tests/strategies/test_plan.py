import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import Agent, Call, Context, Decision, Documents, Lats, Plan, SetupError, Verdict, tool
from bethink.events import Planned
from bethink.strategies.plan import outline
from bethink.testing import ScriptedModel
from searching import Slow, is_judging, is_planning, observed, part_in
from shop import FIND, REFUND, Shop, guards_in, sent


def following(*plans, **parts):
    """`parts` has, by the first word of an item, the call that it makes or the reply to it."""
    plans = list(plans)

    def script(messages):
        if is_judging(messages):
            return "sure"
        if is_planning(messages):
            return plans.pop(0) if len(plans) > 1 else plans[0]
        if (part := part_in(messages)) is None:
            return f"All: {messages[-1].text}"
        seen = observed(messages)
        return seen[-1] if seen else parts.get(part.split()[0], f"<{part}>")

    return script


def test_items_that_need_nothing_run_at_once_and_the_rest_get_their_outcomes():
    both = threading.Barrier(2, timeout=20)

    def fetch(city: str):
        both.wait()
        return f"{city} is wet"

    plan = "1. Oslo [needs: none]\n2. Rome [needs: none]\n3. Compare {1} and {2} [needs: 1, 2]"
    script = following(plan, **{c: Call("fetch", {"city": c}) for c in ("Oslo", "Rome")})
    agent = Agent(Slow(script), [fetch], strategy="plan")
    result = agent.run("Weather?")
    assert "<Compare Oslo is wet and Rome is wet>" in result.answer
    made = [
        (call.args["city"], seen.text)
        for s in result.steps
        for call, seen in zip(s.calls, s.observations, strict=True)
    ]
    assert made == [("Oslo", "Oslo is wet"), ("Rome", "Rome is wet")]
    assert agent.replay(result.id) == result


def test_the_planner_may_be_another_model():
    planner, worker = ScriptedModel(["1. Find it"]), ScriptedModel([FIND, "A lamp.", "Lamp"])
    result = Agent(worker, Shop().tools, strategy=Plan(planner=planner)).run("What was ordered?")
    assert (result.answer, len(planner.prompts)) == ("Lamp", 1)
    assert "find_order" in sent(planner)


def test_a_broken_plan_is_written_again_and_keeps_what_was_done():
    shop = Shop()
    plans = "1. Refund it\n2. Post a letter\n3. File it", "3. Phone about {1}"
    model = Slow(following(*plans, Refund=REFUND, Post="CANNOT: there is no address"))
    result = Agent(model, shop.tools, strategy="plan").run("Settle it")
    assert "<Phone about Refunded 40 euros.>" in result.answer
    assert "File" not in result.answer
    replanning = [prompt[-1].text for prompt in model.prompts if is_planning(prompt)][1]
    assert "FAILED: there is no address" in replanning
    assert "must not be repeated:\nrefund(" in replanning
    assert shop.refunded == [(17, 40)]


@pytest.mark.parametrize("reply", ["CANNOT: no way", FIND])
def test_replanning_is_bounded(reply):
    """The second item loops, and so is stuck."""

    def script(messages):
        return "1. Try" if is_planning(messages) else reply if part_in(messages) else "No luck."

    model = ScriptedModel(script)
    result = Agent(model, Shop().tools, strategy=Plan(replans=1)).run("Try")
    assert (result.status, sum(map(is_planning, model.prompts))) == ("stuck", 2)
    assert "the plan broke at 'Try'" in result.reason


def test_a_call_that_fails_breaks_the_plan():
    @tool(effect="read")
    def post():
        raise OSError("closed")

    model = ScriptedModel(following("1. Post it", "2. Phone", Post=Call("post", {})))
    assert "<Phone>" in Agent(model, [post], strategy="plan").run("Tell her").answer


@pytest.mark.parametrize("needs", ["none", "1"])
def test_two_items_do_not_both_make_one_refund(needs):
    shop = Shop()
    script = following(f"1. Refund it\n2. Refund that [needs: {needs}]", Refund=REFUND)
    result = Agent(Slow(script), shop.tools, strategy="plan").run("Settle it")
    assert (result.status, shop.refunded) == ("done", [(17, 40)])
    assert "repeat" in guards_in(result)


def test_nor_do_they_through_a_specialist():
    shop = Shop()
    clerk = Agent(ScriptedModel(lambda m: "Paid." if observed(m) else REFUND), shop.tools)
    asks = {word: Call("clerk", {"task": f"{word} order 17"}) for word in ("Refund", "Settle")}
    model = Slow(following("1. Refund it\n2. Settle it", **asks))
    result = Agent(model, [clerk.as_tool("clerk", "Pays.")], strategy="plan").run("Go")
    assert (result.status, shop.refunded) == ("done", [(17, 40)])


def test_a_critics_stop_ends_the_run_and_not_only_the_item():
    shop, model = Shop(), Slow(following("1. Find it", "2. Refund it", Find=FIND, Refund=REFUND))
    agent = Agent(model, shop.tools, strategy="plan", critic=lambda _: Verdict("stop", "Fraud."))
    assert (agent.run("Go").reason, shop.refunded) == ("Fraud.", [])


def test_an_item_may_explain_before_it_gives_up_and_so_may_the_planner():
    shop, reply = Shop(), "It is too old.\n\n**CANNOT**: not eligible"
    script = following(
        "1. Verify\n2. Refund it", "Nothing can be done.", Verify=reply, Refund=REFUND
    )
    result = Agent(Slow(script), shop.tools, strategy="plan").run("Go")
    assert (result.reason, shop.refunded) == ("the planner saw no way on: Nothing can be done.", [])


def test_a_plan_that_was_cut_off_is_not_carried_out(server):
    server.script = [{"content": "1. Delete all files except", "finish": "length"}]
    assert Agent("openai:test", strategy="plan").run("Tidy").status == "stuck"
    assert len(server.requests) == 2


@pytest.mark.parametrize("strategy", ["plan", "tot-bfs(react)"])
def test_a_full_window_is_compacted(server, strategy):
    server.script = ["word " * 4000, "1. sure"]
    first = Agent("openai:test").run("Write")
    server.window = 4000
    assert Agent("openai:test", strategy=strategy).run("And?", after=first.id).status == "done"


def test_only_the_final_answer_is_checked_and_typed():
    checked = []
    model = ScriptedModel(["1. Count", "three or so", "2", "3"])
    agent = Agent(
        model, strategy="plan", output=int, check=lambda a: not checked.append(a) and a == "3"
    )
    assert (agent.run("How many?").output, checked) == (3, ["2", "3"])


def test_prose_is_no_plan():
    result = Agent(ScriptedModel(following("I would rather not.")), strategy="plan").run("Sing")
    assert ("<Sing>" in result.answer, guards_in(result)) == (True, ["plan"])


@pytest.mark.parametrize("strategy", [Plan(review=True), Lats(Plan(review=True))])
def test_a_person_may_refuse_edit_and_approve_a_plan(strategy):
    def script(messages):
        return following("1. Shout" if "Too rude" not in messages[-1].text else "1. Ask")(messages)

    agent = Agent(Slow(script), strategy=strategy)
    question = agent.run("Get it", id="r").question
    assert (question.kind, question.call.args) == ("plan", {"plan": "1. Shout [needs: none]"})
    question = agent.resume("r", Decision.deny("Too rude")).question
    assert "1. Ask" in question.text
    with pytest.raises(SetupError, match="an edit of a plan"):
        agent.resume("r", Decision.edit({"text": "1. Beg"}), about=question.id)
    result = agent.resume("r", Decision.edit({"plan": "Ask nicely\nThank her"}), about=question.id)
    assert "<Ask nicely>\n2. Thank her" in result.answer
    assert agent.replay("r") == result
    assert agent.resume(agent.run("Get it").id, Decision.deny()).status == "failed"


def test_a_plan_inside_a_search_outlives_a_hold():
    shop = Shop()
    model = Slow(following("1. Find it\n2. Refund it\n3. Thank her", Find=FIND, Refund=REFUND))
    result = Agent(model, shop.tools, strategy="lats(plan)").run("Settle it")
    assert ("<Thank her>" in result.answer, shop.refunded) == (True, [(17, 40)])
    assert sum(map(is_planning, model.prompts)) == 3  # the first node's branches, and no more


def test_a_budget_keeps_the_outcomes_so_far():
    model = Slow(following("1. Find it\n2. Rest", Find=FIND))
    result = Agent(model, Shop().tools, strategy="plan", max_steps=3).run("Go", id="r")
    assert (result.status, "a lamp" in sent(model)) == ("budget", True)
    assert "No more tools" in result.answer  # the wrap-up, which the script echoes
    result = Agent(model, Shop().tools, strategy="plan").resume("r")
    assert [e.text for e in result.trace if isinstance(e, Planned)][-1].endswith("→ <Rest>")


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("Plan:\n1. A\n2. B\n3. C", [("A", ()), ("B", (0,)), ("C", (0, 1))]),
        ("**Step 1:** A (needs: nothing)\nStep 2: B [Needs: none].", [("A", ()), ("B", ())]),
        ("1. A [needs: 2]\n2. B of {1} [needs: none]", [("A", ()), ("B of {1}", (0,))]),
        ("4. A\n7. B of {4} [needs: 4]", [("A", ()), ("B of {1}", (0,))]),
        ("1. A\n   - a part\n2. Refund order #1", [("A - a part", ()), ("Refund order #1", (0,))]),
        ("### 1. Pay\nOnly 40. [needs: none]\n\n### 2. B", [("Pay Only 40.", ()), ("B", (0,))]),
        ("1. **Pay**\n- if new\n\n**Risks**\n1. Twice", [("Pay - if new", ())]),
        ("Facts:\n1. Old\n2. Red\n\nPlan:\n1. A [needs: none]", [("A", ())]),
        ("**Step 1 – Find**\n- Tool: f\n- [needs: none]", [("Find - Tool: f", ())]),
        (
            "1. List a/**/*.py\n1. Add **kw to f(**o)",
            [("List a/**/*.py", ()), ("Add **kw to f(**o)", (0,))],
        ),
        ("- A\n- 3.5 kg of B", [("A", ()), ("3.5 kg of B", (0,))]),
    ],
)
def test_reading_a_plan(text, items):
    assert [(item.text, item.needs) for item in outline.read(text)] == items


@given(st.lists(st.sampled_from(["1. ", "2) ", "\n", "  ", "{1}", "{2}", "[needs: 2]", "x", "- "])))
def test_no_plan_waits_on_itself(pieces):
    for place, item in enumerate(outline.read("".join(pieces))):
        assert item.text
        assert all(need < place for need in item.needs)


@pytest.mark.parametrize("effect", ["world", "external"])
def test_independent_items_do_not_overwrite_one_anothers_changes_to_the_world(effect):
    @tool(effect=effect)
    def add(name: str, context: Context):
        context.world["cart"] = [*context.world.get("cart", []), name]
        return f"Added {name}."

    plan = "1. lamp [needs: none]\n2. desk [needs: none]\n3. rug [needs: none]"
    calls = {name: Call("add", {"name": name}) for name in ("lamp", "desk", "rug")}
    result = Agent(Slow(following(plan, **calls)), [add], strategy="plan").run("Fill my cart.")
    assert (result.status, result.world) == ("done", {"cart": ["lamp", "desk", "rug"]})


def test_tools_that_only_read_the_world_or_keep_a_page_open_leave_items_concurrent(tmp_path):
    both = threading.Barrier(2, timeout=20)

    @tool(effect="read")
    def fetch(city: str, context: Context):
        both.wait()
        return f"{city} is wet, {context.world['user']}"

    (tmp_path / "rain.md").write_text("It rains.")
    plan = "1. Oslo [needs: none]\n2. Rome [needs: none]"
    script = following(plan, **{c: Call("fetch", {"city": c}) for c in ("Oslo", "Rome")})
    agent = Agent(Slow(script), [fetch, Documents(tmp_path)], strategy="plan")
    answer = agent.run("Weather?", world={"user": "Ada"}).answer
    assert "Oslo is wet, Ada" in answer
    assert "Rome is wet, Ada" in answer
