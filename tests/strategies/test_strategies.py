import asyncio
import threading

import pytest

from bethink import Agent, Call, Example, Move, SetupError, Store, events, tool
from bethink.events import Delta
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop, guards_in, sent


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_react_acts_on_the_raw_observation(protocol):
    shop, model = Shop(), ScriptedModel([f"Thought: Look first.\nAction: {FIND}", REFUND, "Paid."])
    result = Agent(model, shop.tools, protocol=protocol).run("Refund the lamp")
    assert (result.status, result.answer, shop.refunded) == ("done", "Paid.", [(17, 40)])
    assert [step.thought for step in result.steps] == ["Look first.", "", ""]
    assert sent(model, 1).endswith("Order 17 of ada@example.org: a lamp, 40 euros.")
    assert result.usage.model_calls == 3
    assert Store().result(result.id) == result


def test_calls_in_one_turn_run_at_once_and_come_back_in_order():
    barrier = threading.Barrier(2, timeout=20)

    @tool(effect="read")
    def meet(name: str):
        barrier.wait()
        return name

    model = ScriptedModel([[Call("meet", {"name": name}) for name in "ab"], "ok"])
    result = Agent(model, [meet]).run("Meet")
    assert [seen.text for seen in result.steps[0].observations] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "wanted", "unwanted"),
    [
        ({"thoughts": "dense"}, "Begin each reply with", "when you need"),
        ({}, "when you need to plan", "Begin each reply"),
        ({"strategy": "act"}, "find_order", "Thought"),
        ({"strategy": "cot"}, "Thought", "find_order"),
        ({"strategy": "io"}, "Answer:", "Thought"),
    ],
)
def test_what_each_strategy_asks_for(options, wanted, unwanted):
    model = ScriptedModel(["Answer: 4"])
    assert Agent(model, Shop().tools, protocol="text", **options).run("2 + 2?").answer == "4"
    assert wanted in sent(model)
    assert unwanted not in sent(model)


def test_examples_are_built_in_or_the_users_or_none():
    def prompt(examples):
        model, search = (
            ScriptedModel(["ok"]),
            tool(lambda query: query, name="search", schema=QUERY),
        )
        Agent(model, [search], protocol="text", examples=examples).run("?")
        return sent(model)

    own = Example(
        "Who keeps bees?", (Move("Look.", Call("search", {"query": "bees"}), "Al"),), "Al"
    )
    assert "Nothing matches" in prompt(None)
    assert "Who keeps bees?" in prompt([own])
    assert "Nothing matches" not in prompt([own])
    assert "Observation: " not in prompt([])


QUERY = {"properties": {"query": {"type": "string"}}}


def votes(*answers):
    return [f"Thought: Hm.\nAnswer: {answer}" for answer in answers]


def test_cot_sc_takes_the_majority():
    model = ScriptedModel(votes("Lyon", "The Paris", "Nice", "paris.", "Paris"))
    result = Agent(model, strategy="cot-sc").run("Capital?")
    assert (result.answer, len(result.steps), result.usage.model_calls) == ("The Paris", 1, 5)


@pytest.mark.parametrize(("ballots", "answer"), [("aab", "a"), ("abc", "found")])
def test_cot_sc_falls_back_on_react_without_a_majority(ballots, answer):
    model = ScriptedModel([*votes(*(f"{b}" for b in ballots)), FIND, "found"])
    agent = Agent(model, Shop().tools, strategy="cot-sc-then-react", samples=3)
    assert agent.run("?").answer == answer


@pytest.mark.parametrize(
    "wandering", [[FIND] * 4, [Call("find_order", {"email": str(n)}) for n in range(7)]]
)
def test_react_falls_back_on_cot_sc(wandering):
    model = ScriptedModel([*wandering, *votes("x", "y", "y")])
    agent = Agent(model, Shop().tools, strategy="react-then-cot-sc", samples=3)
    result = agent.run("?")
    assert (result.status, result.answer) == ("done", "y")
    assert "fallback" in guards_in(result)
    assert agent.replay(result.id) == result


def test_a_follow_up_extends_the_conversation():
    model = ScriptedModel([FIND, "A lamp.", "40 euros.", "Order 17."])
    agent = Agent(model, Shop().tools)
    first = agent.run("What did she buy?")
    second = agent.run("For how much?", after=first.id)
    third = agent.run("Which order?", after=second.id)
    assert model.prompts[3][: len(model.prompts[2])] == model.prompts[2]
    assert "What did she buy?" in sent(model)
    assert third.ungrounded == ()
    assert agent.replay(third.id) == third


def test_one_agent_serves_many_runs_at_once():
    def echo(messages):
        return (
            messages[-1].text
            if len(messages) > 2
            else Call("find_order", {"email": messages[1].text})
        )

    async def all_at_once(agent):
        return await asyncio.gather(*(agent.arun(f"user{n}") for n in range(20)))

    results = asyncio.run(all_at_once(Agent(ScriptedModel(echo), Shop().tools)))
    assert all(f"of user{n}:" in result.answer for n, result in enumerate(results))


def test_the_blocking_call_works_inside_a_running_loop():
    async def notebook_cell():
        return Agent(ScriptedModel(["ok"])).run("?")

    assert asyncio.run(notebook_cell()).answer == "ok"


def test_a_stream_gives_the_trace_as_it_happens():
    async def collect(stream):
        return [event async for event in stream]

    for read in (list, lambda stream: asyncio.run(collect(stream))):
        stream = Agent(ScriptedModel([FIND, "ok"]), Shop().tools).stream("?")
        journaled = tuple(event for event in read(stream) if not isinstance(event, Delta))
        assert journaled == stream.result.trace
        assert isinstance(stream.result.trace[-1], events.Ended)


def test_leaving_a_stream_leaves_a_run_that_resumes():
    @tool(effect="read")
    async def hang():
        await asyncio.sleep(3600 if not hung else 0)

    hung, agent = False, Agent(ScriptedModel([Call("hang", {}), "ok"]), [hang])
    for event in agent.stream("?", id="r"):
        if isinstance(event, events.Called):
            break
    hung = True
    assert Store().result("r").status == "unfinished"
    assert agent.resume("r").answer == "ok"


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "guess"},
        {"protocol": "x"},
        {"guards": {}},
        {"examples": ["x"]},
        {"tools": [Store]},
        {"max_steps": 0},
        {"model": "gpt"},
        {"store": "a://b"},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(SetupError):
        Agent(**options)
