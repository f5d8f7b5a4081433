from pathlib import Path

import pytest

from bethink import Agent, Call, Context, Decision, Documents, Lats, Value, tool
from bethink.testing import ScriptedModel
from loopback import call
from searching import Slow, fates, in_turn, is_judging, observed
from shop import FIND, REFUND, Shop

DEMO = Path(__file__).parents[2] / "demo"


def refunding(messages):
    seen = observed(messages)
    if is_judging(messages):
        return ["sure" if "amount=40" in messages[-1].text else "likely"]
    if any("Refunded" in text or "denied" in text for text in seen):
        return ["Done."]
    return (
        [Call("refund", {"order": 17, "amount": n}) for n in (10, 20, 30, 40, 50, 60)]
        if seen
        else [FIND]
    )


@pytest.mark.parametrize("search", ["mcts", "bfs", "dfs"])
def test_a_refund_considered_on_six_branches_is_made_once(search):
    shop = Shop()
    agent = Agent(Slow(in_turn(refunding)), shop.tools, strategy=Lats(branches=6, search=search))
    result = agent.run("Refund the lamp")
    assert (result.answer, shop.refunded) == ("Done.", [(17, 40)])
    assert sum(node.text.startswith("Held: refund") for node in result.tree) == 6
    [paying] = [step for step in result.steps if REFUND in step.calls]
    assert (paying.reply, paying.observations[0].text) == ("", "Refunded 40 euros.")
    assert agent.replay(result.id) == result


@pytest.mark.parametrize("search", ["mcts", "bfs", "dfs"])
def test_a_held_call_that_the_judge_condemns_is_never_made(search):
    def script(messages):
        return [REFUND] if len(observed(messages)) > 1 else [REFUND, FIND]

    shop = Shop()
    strategy = Lats(search=search, expansions=1, judge=lambda state: 0 if state.held else 0.9)
    result = Agent(Slow(in_turn(script)), shop.tools, strategy=strategy).run("Refund it")
    assert (result.status, shop.refunded, len(shop.found)) == ("stuck", [], 2)


def test_a_branch_that_is_refused_too_often_does_not_fail_its_sibling():
    def script(messages):
        return ["bad", "good"] if sum(m.role == "assistant" for m in messages) == 3 else ["bad"]

    strategy = Lats(judge=lambda _: 1, lessons=False)
    agent = Agent(Slow(in_turn(script)), strategy=strategy, check=lambda answer: answer == "good")
    assert agent.run("?").answer == "good"


def test_a_person_is_asked_only_about_the_chosen_call():
    shop = Shop(approval=True, effect="read")
    agent = Agent(Slow(in_turn(refunding)), shop.tools, strategy=Lats(branches=6))
    assert agent.run("Refund the lamp", id="r").question.call == REFUND
    assert agent.resume("r", Decision.approve()).status == "done"
    assert shop.refunded == [(17, 40)]


def test_a_strict_server_takes_every_history_with_a_critic_on(server):
    def script(request):
        last = request["messages"][-1]
        if "tools" not in request:
            return "Answer: continue" if "review" in request["messages"][0]["content"] else "sure"
        return "Done." if last["role"] == "tool" else call("refund", REFUND.args)

    server.script, shop = script, Shop()
    agent = Agent("openai:test", shop.tools, strategy="lats", critic="openai:test")
    assert (agent.run("Refund it").answer, shop.refunded) == ("Done.", [(17, 40)])


def test_a_budget_that_ends_makes_no_held_call(server):
    def script(request):
        if "No more tools" in request["messages"][-1]["content"]:
            return "Nothing was refunded."
        calls = [call("refund", REFUND.args), call("find_order", FIND.args)]
        return calls[len(server.requests) % 2] if "tools" in request else "likely"

    server.script, shop = script, Shop()
    strategy = Lats(branches=2, enough=1)
    result = Agent("openai:test", shop.tools, strategy=strategy, max_steps=3).run("Refund it")
    assert (result.status, shop.refunded) == ("budget", [])
    Agent("openai:test", shop.tools, max_steps=1).run("Why not?", after=result.id)


@tool(effect="world")
def put(thing: str, context: Context):
    context.world.setdefault("cart", []).append(thing)
    if thing == "fig":
        context.world.pop("empty", None)
    elif len(context.world["cart"]) == 1:
        context.world["empty"] = False
    return f"{context.world['cart']} {sorted(context.world)}"


def shopping(messages):
    count = len(observed(messages))
    things = ["egg"] if count == 0 else ["ham", "fig"] if count == 1 else []
    return [Call("put", {"thing": thing}) for thing in things] or [observed(messages)[-1]]


def likes_figs(state):
    return 1 if "fig" in state.world["cart"] else 0.3


def test_each_branch_has_its_own_world_and_a_follow_up_has_the_chosen_one():
    strategy = Lats(branches=2, judge=likes_figs)
    result = Agent(Slow(in_turn(shopping)), [put], strategy=strategy).run("Shop")
    assert result.answer == "['egg', 'fig'] ['cart']"
    later = Agent(ScriptedModel([Call("put", {"thing": "tea"}), "Done."]), [put])
    [step, _] = later.run("More", after=result.id).steps
    assert step.observations[0].text == "['egg', 'fig', 'tea'] ['cart']"


def test_each_branch_has_its_own_page_cursor():
    def script(messages):
        match len(observed(messages)):
            case 0:
                return [
                    Call("search", {"query": name}) for name in ("Marit Ellefsen", "Tomas Brede")
                ]
            case 1:
                return [Call("lookup", {"keyword": "born"})]
        return [observed(messages)[-1]]

    strategy = Lats(branches=2, search="bfs", judge=lambda state: 0.5)
    result = Agent(Slow(in_turn(script)), [Documents(DEMO)], strategy=strategy).run("Born?")
    looked = [
        step.observations[0]
        for step in result.steps
        if step.calls[:1] == (Call("lookup", {"keyword": "born"}),)
    ]
    assert [seen.sources[0].title for seen in looked] == ["Marit Ellefsen"] * 2 + [
        "Tomas Brede"
    ] * 2
    assert all(result.steps[n - 1].observations for claim in result.claims for n in claim.steps)


def test_branches_that_did_the_same_are_one_node():
    model = Slow(lambda m: "sure" if is_judging(m) else "A lamp." if observed(m) else FIND)
    result = Agent(model, Shop().tools, strategy="lats").run("What was ordered?")
    assert [*fates(result).values()].count("merged") == 4
    assert sum(map(is_judging, model.prompts)) == 2


def test_a_check_steers_the_search():
    strategy = Lats(judge=lambda state: 1 if state.answer == "A" else 0.6)
    model = Slow(in_turn(lambda _: ["A", "B", "C"]))
    result = Agent(model, strategy=strategy, check=lambda answer: answer == "C").run("Which?")
    assert (result.answer, len(result.steps)) == ("C", 3)


def test_a_branch_that_loops_is_left_and_a_search_of_loops_is_stuck():
    def script(messages):
        return [FIND] if observed(messages) else [FIND, "No need."]

    def eager(state):
        return 0.6 if state.answer else 0.9

    strategy = Lats(branches=2, judge=eager)
    assert (
        Agent(Slow(in_turn(script)), Shop().tools, strategy=strategy).run("?").answer == "No need."
    )
    assert Agent(Slow(lambda _: FIND), Shop().tools, strategy=strategy).run("?").status == "stuck"


def test_a_fork_does_not_repeat_the_refund_unasked():
    shop = Shop()
    agent = Agent(Slow(in_turn(refunding)), shop.tools, strategy=Lats(branches=6))
    agent.run("Refund the lamp", id="r")
    forked = agent.fork("r", 2, observation="Order 17: a vase.")
    assert (forked.status, shop.refunded) == ("waiting", [(17, 40)])
    assert any("a vase" in node.text for node in forked.tree)


def test_a_search_resumes_under_another_model():
    strategy = Lats(branches=6, judge=Value(model=ScriptedModel(in_turn(refunding))))
    shop = Shop()
    Agent(Slow(in_turn(refunding)), shop.tools, strategy=strategy, max_steps=8).run("Go", id="r")
    other = ScriptedModel(in_turn(refunding), window=9000)
    agent = Agent(other, shop.tools, strategy=strategy)
    result = agent.resume("r")
    assert (result.status, len(shop.refunded)) == ("done", 1)
    assert agent.replay("r") == result


def test_a_branch_whose_call_failed_loses_without_being_put_to_the_judge():
    @tool(effect="read")
    def count(table: str):
        return 12 if table == "rivers" else f"Error: no such table: {table}"

    def script(messages):
        if is_judging(messages):
            return ["sure"]
        return observed(messages) or [Call("count", {"table": t}) for t in ("river", "rivers")]

    model = Slow(in_turn(script))
    result = Agent(model, [count], strategy=Lats(branches=2)).run("How many rivers?")
    assert result.answer == "12"
    assert not any("no such table" in one[-1].text for one in model.prompts if is_judging(one))
