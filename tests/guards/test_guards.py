"""Loops, context, the critic and the check. `test_faults` has them against a server."""

import re
from itertools import count

import pytest

from bethink import Agent, Call, Decision, Guards, SetupError, Verdict, tool
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop, guards_in, sent


def test_a_nudge_that_is_heeded_ends_the_matter():
    model = ScriptedModel([FIND, FIND, REFUND, "ok"])
    result = Agent(model, Shop().tools).run("?")
    assert (result.status, guards_in(result)) == ("done", ["loop"])
    assert "Try another tool" in model.prompts[2][-1].text


def test_paging_polling_and_a_guard_turned_off_stop_nothing():
    pages, more, status = count(), Call("more", {}), Call("status", {})
    tools = [
        Shop().tools,
        tool(lambda: f"Page {next(pages)}", name="more", effect="read"),
        tool(lambda: "pending", name="status", polling=True),
    ]
    for script, guards in [
        ([more] * 9, Guards()),
        ([status] * 9, Guards()),
        ([status, FIND] * 9, Guards()),
        ([FIND] * 9, Guards(loops=False)),
    ]:
        result = Agent(ScriptedModel([*script, "ok"]), tools, guards=guards).run("?")
        assert (result.status, guards_in(result)) == ("done", [])


BOOK = "".join(f"Verse {n} tells of the sea. " for n in range(9000)).replace(
    "4321 t", "4321 narwhal t"
)
READ = Call("book", {})
book = tool(lambda: BOOK, name="book", effect="read")


@pytest.mark.parametrize(
    ("args", "wanted"),
    [
        ({"page": 2}, BOOK[4000:4100]),
        ({"query": "narwhals"}, "4321 narwhal"),
        ({"page": 99}, "1 to"),
    ],
    ids=["page", "query", "past the end"],
)
def test_a_bounded_observation_is_read_by_its_handle(args, wanted):
    def script(messages):
        if handle := re.search(r'handle "(\w+)"', messages[-1].text):
            assert "narwhal" not in messages[-1].text
            return Call("read_more", {"handle": handle[1], **args})
        return READ if len(messages) == 2 else "ok"

    result = Agent(ScriptedModel(script), [book]).run("Read it")
    assert wanted in result.steps[1].observations[0].text


def test_an_observation_is_bounded_once_and_the_bound_can_be_lifted():
    model = ScriptedModel([READ, FIND, "ok"])
    Agent(model, [book, Shop().tools], guards=Guards(observation=1000)).run("?")
    assert model.prompts[1][3] == model.prompts[2][3]
    assert len(model.prompts[1][3].text) <= 1000
    model = ScriptedModel([READ, "ok"])
    Agent(model, [book], guards=Guards(observation=None)).run("?")
    assert model.prompts[1][3].text == BOOK


def test_compaction_keeps_the_task_the_instructions_and_what_bears_on_them():
    def drawer(n: int):
        return "The brass key is under the mat." if n == 2 else f"Only dust in {n}. " * 15

    script = ["Hello, Ada.", *(Call("drawer", {"n": n}) for n in range(60)), "ok"]
    model = ScriptedModel(script, window=2048)
    agent = Agent(model, [tool(drawer, effect="read")], instructions="Be brief.", max_steps=99)
    result = agent.run("Where is the brass key?", after=agent.run("I am Ada.").id)
    assert guards_in(result).count("compact") > 2
    assert max(step.usage.input_tokens for step in result.steps) < 2048
    kept = ("Be brief.", "I am Ada.", "Where is the brass key?", "under the mat")
    assert all(text in sent(model) for text in kept)


def no_refunds(state):
    return (
        Verdict("escalate", "Money moved.")
        if state.latest and state.latest[0].call.tool == "refund"
        else None
    )


def test_a_critic_sends_work_back_a_bounded_number_of_times():
    model = ScriptedModel(f"Guess {n}" for n in count())
    result = Agent(model, critic=lambda state: Verdict("retry", "Think harder.")).run("?")
    assert (result.status, result.answer, result.best_effort) == ("failed", "Guess 3", True)
    assert model.prompts[1][-1].text == "Think harder."


@pytest.mark.parametrize(
    ("decision", "status"), [(Decision.approve("Go on"), "done"), (Decision.deny(), "failed")]
)
def test_a_critic_escalates_to_a_person(decision, status):
    shop = Shop()
    agent = Agent(ScriptedModel([FIND, REFUND, "ok"]), shop.tools, critic=no_refunds)
    waiting = agent.run("?")
    assert (waiting.status, waiting.question.text) == ("waiting", "Money moved.")
    assert agent.resume(waiting.id, decision).status == status
    assert len(shop.refunded) == 1


def test_a_model_as_critic():
    critic = ScriptedModel(["Thought: It never looked.\nAnswer: retry", "Who knows?", "continue"])
    model = ScriptedModel(["A vase.", FIND, "A lamp."])
    agent = Agent(model, Shop().tools, critic=critic)
    result = agent.run("What did she buy?")
    assert (result.answer, len(result.steps), result.usage.model_calls) == ("A lamp.", 3, 6)
    assert model.prompts[1][-1].text == "It never looked."
    assert "a lamp, 40 euros" in sent(critic, 1)
    assert agent.replay(result.id) == result


def test_the_check_decides_and_not_the_claim():
    shop, model, checked = Shop(), ScriptedModel(["Refunded!", REFUND, "Now refunded."]), []

    def check(answer):
        checked.append(answer)
        return bool(shop.refunded) or "The ledger shows no refund."

    agent = Agent(model, shop.tools, check=check)
    result = agent.run("Refund the lamp")
    assert (result.status, result.answer) == ("done", "Now refunded.")
    assert "The ledger shows no refund." in sent(model, 1)
    agent.replay(result.id)
    assert checked == ["Refunded!", "Now refunded."]


@pytest.mark.parametrize("check", [lambda _: False, lambda _: None, lambda _: 1 / 0, lambda _: ""])
def test_a_check_that_does_not_say_yes_never_gives_done(check):
    result = Agent(ScriptedModel(lambda _: "Done."), check=check).run("?")
    assert (result.status, result.answer) == ("failed", "Done.")


@pytest.mark.parametrize("bad", [{"observation": 5}, {"compact_at": 2}, {"grounding": "on"}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(SetupError):
        Guards(**bad)


def test_a_run_that_its_check_refused_resumes_with_more_tries():
    verdicts = iter([False] * 5 + [True])
    agent = Agent(ScriptedModel(lambda _: "Done."), check=lambda _: next(verdicts))
    failed = agent.run("?")
    assert (failed.status, agent.replay(failed.id)) == ("failed", failed)
    resumed = agent.resume(failed.id)
    assert (resumed.status, len(resumed.steps), agent.replay(failed.id)) == ("done", 6, resumed)
