import json
from collections import defaultdict, deque
from dataclasses import replace
from functools import partial
from itertools import permutations

import pydantic
import pytest

from bethink import Agent, SetupError, TreeOfThoughts, Value, Vote
from bethink.benchmarks import game24
from bethink.testing import ScriptedModel
from searching import Slow, fates, in_turn, is_judging, observed
from shop import FIND, Shop, guards_in, sent

SURE = Value().labels


def spelling(scores, **options):
    """Words of three letters from a and b. `scores` has those of the ones that are not 0.5."""
    judged = []

    def judge(state):
        judged.append("".join(state.thoughts))
        return scores.get(judged[-1], 0.5)

    settings = {
        "steps": ["A letter."] * 3,
        "generate": lambda state: "ab",
        "judge": judge,
        "answer": lambda state: "".join(state.thoughts) if len(state.thoughts) == 3 else None,
    }
    return TreeOfThoughts(**settings | options), judged


def solve(tree, model=None, **options):
    return Agent(model or ScriptedModel([]), strategy=tree, **options).run("Spell it")


def free_form(messages):
    asked = messages[-1].text
    if is_judging(messages):
        return ["Not sure at first, but: sure" if "guess" not in asked.lower() else "impossible"]
    if "final answer" in asked:
        return ["Final answer: 391" if "340" in asked else "400"]
    if "Work it through" in asked:
        return ["Guess 400", "340 + 51"] if "Split" in asked else ["Guess 400"]
    return ["Guess", "Split 23 into 20 and 3", "Guess"]


@pytest.mark.parametrize("name", ["tot-bfs", "tot-dfs"])
def test_a_free_form_task_needs_no_set_up(name):
    agent = Agent(Slow(in_turn(free_form)), strategy=name)
    result = agent.run("17 times 23?")
    assert (result.status, result.answer) == ("done", "391")
    chosen = [node.text for node in result.tree if node.fate == "chosen"]
    assert chosen == ["17 times 23?", "Split 23 into 20 and 3", "340 + 51", "391"]
    assert agent.replay(result.id) == result


def test_a_follow_up_sees_the_answer_and_not_the_tree():
    first = Agent(Slow(in_turn(free_form)), strategy="tot-bfs").run("17 times 23?")
    model = ScriptedModel(["782"])
    Agent(model).run("And twice that?", after=first.id)
    assert [m.text for m in model.prompts[0][1:]] == ["17 times 23?", "391", "And twice that?"]


def test_the_judge_knows_the_instructions_and_what_a_follow_up_refers_to():
    first = Agent(ScriptedModel(["391"]), instructions="Use digits.").run("17 times 23?")
    model, tree = ScriptedModel(["sure"]), TreeOfThoughts(steps=["?"], generate=lambda _: ["782"])
    Agent(model, strategy=tree, instructions="Use digits.").run("And twice that?", after=first.id)
    assert all(text in sent(model) for text in ("Use digits.", "17 times 23?", "391", "782"))


def test_a_wider_beam_finds_what_a_greedy_one_loses():
    scores = {"a": 0.9, "b": 0.4, "ba": 0.8, "bab": 1}
    assert solve(spelling(scores, beam=1)[0]).answer == "aaa"
    result = solve(spelling(scores, beam=2)[0])
    assert result.answer == "bab"
    assert [fates(result)[id] for id in ("2", "2.1", "2.1.2", "2.2")] == [*["chosen"] * 3, "pruned"]


def test_depth_first_prunes_and_backtracks():
    tree, judged = spelling({"a": 0.9, "aa": 0, "aba": 0, "abb": 0.2, "bb": 0.7}, search="dfs")
    result = solve(tree)
    assert result.answer == "bba"
    assert sorted(judged) == ["a", "aa", "ab", "aba", "abb", "b", "ba", "bb", "bba", "bbb"]
    assert fates(result)["1.1"] == "pruned"


def test_monte_carlo_leaves_a_branch_that_ends_badly():
    scores = {"a": 0.9, "b": 0.6, "aa": 0.6, "ab": 0.2, "aaa": 0.1, "aab": 0.1, "baa": 1}
    tree, judged = spelling(scores, search="mcts", enough=0.9)
    assert solve(tree).answer == "baa"
    assert "aba" not in judged


def test_equal_states_are_judged_once():
    tree, judged = spelling({}, beam=9, show=lambda state: "".join(sorted(state.thoughts)))
    tree = replace(tree, answer=None)
    assert fates(solve(tree))["2.1"] == "merged"
    assert "ba" not in judged
    judged.clear()
    solve(replace(tree, merge=False))
    assert len(judged) == 2 + 4 + 8


def test_a_state_is_not_merged_with_its_parent():
    def total(state):
        return sum(
            n for n, thought in zip([5, 7, 3], state.thoughts, strict=False) if thought == "a"
        )

    tree = spelling({}, beam=9, show=lambda state: str(total(state)))[0]
    assert (
        solve(replace(tree, answer=lambda state: "3" if total(state) == 3 else None)).answer == "3"
    )


def test_an_answer_under_the_pruning_score_is_only_a_best_effort():
    result = solve(TreeOfThoughts(steps=["?"], generate=lambda _: "x", judge=lambda _: 0.05))
    assert (result.status, result.answer) == ("stuck", "x")


def test_a_refused_answer_gives_way_to_the_runner_up():
    assert solve(spelling({"aab": 0.4})[0], check=lambda answer: answer != "aaa").answer == "aba"


def test_a_reply_that_was_cut_off_is_no_thought(server):
    cut = {"content": "def f(x): return x +", "finish": "length"}
    server.script = [cut, "Thought: Add.\n**Answer:** x + 1", cut]
    tree = TreeOfThoughts(steps=["?"], judge=lambda state: 1 if "def" in state.thought else 0.5)
    assert solve(tree, "openai:test").answer == "x + 1"


@pytest.mark.parametrize("delays", list(permutations([0.01, 0.02, 0.03])))
def test_a_fork_takes_up_a_thought_whatever_order_the_replies_came_in(delays):
    def no_guesses(messages):  # a fork draws only some replies again, so each must lead on
        replies = free_form(messages)
        return [f"Split 23, way {n}" for n in (1, 2, 3)] if "Guess" in replies else replies[-1:]

    model = Slow(in_turn(no_guesses), partial(next, iter(delays), 0))
    agent = Agent(model, strategy="tot-bfs")
    source = agent.run("17 times 23?")
    assert all(agent.fork(source.id, step).status == "done" for step in (1, 2, 5))
    agent.fork(source.id, 4, thought="ZEBRA")
    assert any("ZEBRA" in message.text for prompt in model.prompts for message in prompt)


def test_illegal_thoughts_are_dropped_and_a_dead_end_is_stuck():
    result = solve(spelling({"b": 0.6}, show=lambda s: None if s.thoughts[1:] else s.thought)[0])
    assert (result.status, result.answer, result.best_effort) == ("stuck", "b", True)


@pytest.mark.parametrize("search", ["bfs", "dfs", "mcts"])
def test_expansions_bound_a_search(search):
    tree, judged = spelling({}, search=search, expansions=2)
    assert (solve(tree).status, len(judged)) == ("stuck", 4)


def test_proposals_come_from_one_call():
    model = ScriptedModel(["Some:\n1. a\n2) **b**\n3. c", "- d\n- e", "f\ng"])
    tree = spelling({"b": 1, "be": 1, "beg": 1}, generate="propose", branches=2, beam=1)[0]
    assert solve(tree, model).answer == "beg"
    assert "So far:\nb\ne" in model.prompts[-1][-1].text


def test_votes_are_shares_and_the_judge_may_be_another_model():
    voter = ScriptedModel(["Choice 1 is weak, so: 2", "2.", "1", "No idea"])
    tree = TreeOfThoughts(steps=["?"], generate=lambda _: "xyz", judge=Vote(votes=4, model=voter))
    result = solve(tree)
    assert (result.answer, [node.score for node in result.tree[1:]]) == ("y", [0.3333, 0.6667, 0])


@pytest.mark.parametrize(
    ("labels", "reply", "score"),
    [
        (range(1, 11), "Of the 3 parts, 2 hold: 7/10", 0.6667),
        (range(1, 11), "10", 1),
        (range(1, 11), "**1** out of 10.", 0),
        ({"sure": 20, "likely": 1, "impossible": 0}, "Likely, but I am not sure", 0.05),
        (SURE, "Verdict: **impossible**. Next time, be sure it is likely to exist.", 0),
        (SURE, "It is likely, though I can't be sure.", 0.5),
        (SURE, "Rating: likely?\nNo, on second thoughts:\n\nImpossible.", 0),
        (SURE, "Impossible, and not at all **sure**", 0),
        (range(1, 11), "Rating: 4 (on a scale of 1-10)", 0.3333),
        (range(1, 4), "Best: Choice 2, better than 1 and 3", 0.5),
        ({"good": 1, "bad": 0}, "Goodness, how BAD.", 0),
        ({"good": 1, "bad": 0}, "It is not very good.", 0),
        ({"=24": 1, "=": 0}, "10*24=240", 0),
    ],
)
def test_a_value_is_the_last_label(labels, reply, score):
    tree = TreeOfThoughts(steps=["?"], generate=lambda _: "x", judge=Value(labels=labels))
    assert solve(tree, ScriptedModel([reply])).tree[1].score == score


def test_a_reply_with_no_label_is_reported():
    result = solve(TreeOfThoughts(steps=["?"], generate=lambda _: "x"), ScriptedModel(["Hm."]))
    assert (result.tree[1].score, guards_in(result)) == (0.5, ["judge"])


@pytest.mark.parametrize(("limit", "most"), [(64, 8), (3, 3)])
def test_siblings_are_judged_at_once_within_the_limit(limit, most):
    model = Slow(lambda _: "likely", lambda: 0.1)
    solve(spelling({}, judge=Value(), beam=5)[0], model, max_concurrency=limit)
    assert model.most == most


def test_the_budget_gives_the_best_so_far_and_a_resume_pays_for_nothing_twice():
    def script(messages):
        return ["Best effort: 391"] if "No more tools" in messages[-1].text else free_form(messages)

    model = Slow(in_turn(script))
    short = Agent(model, strategy="tot-bfs", max_steps=10)
    result = short.run("17 times 23?", id="r")
    assert (result.status, result.answer) == ("budget", "Best effort: 391")
    assert "340 + 51" in model.prompts[-1][-1].text
    assert short.replay("r") == result
    result = Agent(model, strategy="tot-bfs").resume("r")
    assert (result.answer, result.usage.model_calls) == ("391", len(model.prompts))


def test_a_token_limit_gives_the_best_state_without_another_call():
    tree = spelling({}, judge=Value())[0]
    model = ScriptedModel(lambda messages: "sure" if messages[-1].text.endswith("b") else "likely")
    result = solve(tree, model, max_tokens=500)
    assert (result.status, result.answer) == ("budget", "b")


def test_a_check_sends_the_search_back_with_its_feedback():
    def script(messages):
        return "sure" if is_judging(messages) else "B" if "Not A" in messages[-1].text else "A"

    tree = TreeOfThoughts(steps=["Answer."])
    assert solve(tree, ScriptedModel(script), check=lambda a: a == "B" or "Not A").answer == "B"


def test_an_answer_may_have_answers_in_it():
    quiz = "Question: 2 + 2?\nAnswer: 4"
    assert (
        solve(TreeOfThoughts(steps=["?"], judge=lambda _: 1), ScriptedModel([quiz] * 3)).answer
        == quiz
    )


def test_a_typed_answer():
    class Sum(pydantic.BaseModel):
        total: int

    def script(messages):
        wanted = '"total"' in messages[-1].text
        return (
            "sure" if is_judging(messages) else '```json\n{"total": 3}\n```' if wanted else "Add."
        )

    assert solve("tot-bfs", ScriptedModel(script), output=Sum).output == Sum(total=3)


def test_another_strategy_can_act_on_the_chosen_thoughts():
    def script(messages):
        if is_judging(messages):
            return "sure"
        if not any("thought this over:\nFind it." in message.text for message in messages):
            return "Find it."
        return "A lamp." if observed(messages) else FIND

    shop = Shop()
    result = Agent(ScriptedModel(script), shop.tools, strategy="tot-bfs(react)").run("What is it?")
    assert (result.answer, len(shop.found)) == ("A lamp.", 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"generate": lambda state: 1 / 0}, "generate raised ZeroDivisionError"),
        ({"generate": lambda state: iter(str, None)}, "more than 1,000 moves"),
        ({"show": lambda state: 5}, "show must return text or None"),
        ({"judge": lambda state: "high"}, "must return a number"),
        ({"judge": lambda state: float("nan")}, "must return a number"),
        ({"judge": lambda state: -3}, "from 0 to 1"),
    ],
)
def test_a_fault_in_the_users_code_is_named(options, reason):
    result = solve(spelling({}, **options)[0])
    assert (result.status, reason in result.reason) == ("failed", True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TreeOfThoughts(beam=0), "invalid beam, 0: should be greater than 0"),
        (lambda: TreeOfThoughts(branches=101), "less than or equal to 100"),
        (lambda: TreeOfThoughts(steps="Think."), "invalid steps"),
        (lambda: TreeOfThoughts(search="astar"), "'bfs', 'dfs' or 'mcts'"),
        (lambda: TreeOfThoughts(judge=[Value()]), "one for each of the 3 steps"),
        (lambda: TreeOfThoughts(judge="vote"), "an instance of Value"),
        (lambda: TreeOfThoughts(judge=Vote), r"a Value\(\), a Vote\(\) or a function"),
        (lambda: Value(labels={"yes": 1}), "two different worths"),
        (lambda: Value(labels=range(10**9)), "101 labels at most"),
        (lambda: Agent(strategy="cot(plan)"), "takes no strategy inside"),
        (lambda: Agent(strategy="plan(lat)"), "unknown strategy 'lat'"),
        (lambda: Agent(strategy="plan(" * 99 + "act" + ")" * 99), "4 deep at most"),
    ],
)
def test_wrong_settings_are_refused(make, message):
    with pytest.raises(SetupError, match=message):
        make()


def test_the_papers_recorded_search_is_repeated(shared):
    """GPT-4's proposals and values go in, and each level's five must be the ones that it kept."""
    same = solved = 0
    for line in (shared / "replay/tot_game24_bfs_gpt4.jsonl").read_text().splitlines():
        record = json.loads(line)
        result = Agent(ScriptedModel([]), strategy=recorded(record["steps"])).run(record["x"])
        nodes = {node.id: node for node in result.tree}
        for depth, step in enumerate(record["steps"]):
            level = [n for n in result.tree if n.id and n.id.count(".") == depth]
            kept = sorted((n for n in level if n.fate != "pruned"), key=lambda n: int(n.text))
            kept.sort(key=lambda node: -step["values"][int(node.text)])
            same += [step["new_ys"][int(n.text)] for n in kept] == step["select_new_ys"]
        assert len(nodes) == 1 + sum(len(step["new_ys"]) for step in record["steps"])
        outputs = (step["new_ys"][int(node.text)].strip().split("\n")[-1] for node in kept)
        solved += any(game24.solved(output, record["x"]) for output in outputs)
    assert (same, solved) == (400, 69)


def recorded(steps):
    """A thought is the place of a proposal in its step's record."""

    def generate(state):
        depth = len(state.thoughts)
        step, above = steps[depth], steps[depth - 1]
        parent = above["new_ys"][int(state.thought)] if depth else ""
        return broods(step)[parent].popleft()

    def broods(step):
        if "broods" not in step:
            step["broods"], at = defaultdict(deque), 0
            for number, parent in enumerate(step["ys"]):
                start = at
                while at < len(step["new_ys"]) and step["new_ys"][at].startswith(parent):
                    at += 1
                twins = step["ys"][number + 1 : number + 2] == [parent]
                at = start + (at - start) // 2 if twins else at
                step["broods"][parent].append(range(start, at))
        return step["broods"]

    async def judge(state):
        return steps[len(state.thoughts) - 1]["values"][int(state.thought)] / 100

    return TreeOfThoughts(
        steps=[""] * 4, generate=generate, judge=judge, beam=5, merge=False, prune=0
    )
