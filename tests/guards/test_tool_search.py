"""With too many tools, the model gets a fixed few and finds the rest."""

import json
from dataclasses import replace

import pytest

import bethink
from bethink import Agent, Call, Decision
from bethink.core.model import ModelInfo
from bethink.testing import ScriptedModel
from bethink.tools import catalog
from loopback import call
from services import Reply

pytest_plugins = ["services.fixtures"]

FILLER = [
    bethink.tool(
        lambda: "",
        effect="read",
        schema={"name": f"widget_{n}", "description": f"Inspect widget number {n} of the plant."},
    )
    for n in range(997)
]
FIND = Call("find_tools", {"query": "give money back"})


def through(name, /, **arguments):
    return Call("call_tool", {"name": name, "arguments": arguments})


class Shop:
    def __init__(self, count=1000, **options):
        self.refunds = []

        def refund(order: int) -> str:
            """Give the customer's money back."""
            self.refunds.append(order)
            return "Refunded."

        def getWeather(city: str) -> str:
            """The forecast."""
            return f"Rain in {city}."

        def book_table(guests: int) -> str:
            """Reserve a restaurant."""

        weather = bethink.tool(getWeather, effect="read")
        self.tools = [*FILLER[: count - 3], bethink.tool(refund, **options), weather, book_table]


class Model(ScriptedModel):
    """Keeps each whole prompt."""

    def __init__(self, script, info=None):
        super().__init__(script)
        self.sent, self.info = [], info or ModelInfo(native=True)

    async def prepare(self):
        return self.info

    async def complete(self, prompt):
        self.sent.append(prompt)
        return await super().complete(prompt)

    @property
    def offered(self):
        return [[one.name for one in prompt.tools] for prompt in self.sent]


def seen(result):
    return [one.text for step in result.steps for one in step.observations]


def test_every_provider_takes_a_thousand_tools_and_its_cache_holds(service):
    shop = Shop()
    service.script = [
        Reply(Call("getWeather", {"city": "Oslo"}), FIND, thought="I must look."),
        Reply(through("refund", order=7), thought="Found it."),
        Reply("Done."),
        Reply("For when?"),
    ]
    agent = Agent(service.connect(options=service.thinking), shop.tools)
    first = agent.run("What is the weather in Oslo?").raise_for_status()
    assert (shop.refunds, first.steps[1].calls) == ([7], (Call("refund", {"order": 7}),))
    assert agent.run("Reserve a restaurant", after=first.id).answer == "For when?"
    assert service.only_grew
    offered = {"getWeather", "find_tools", "call_tool", "read_more"}
    assert all(request.tools.keys() == offered for request in service.requests)
    last = service.requests[-1].said
    assert [c[1] for one in last for c in one.calls] == ["getWeather", "find_tools", "call_tool"]
    assert '{"name": "book_table"' in last[-1].text


def test_a_found_tool_is_validated_approved_and_not_repeated():
    shop = Shop(200, approval=True)
    script = [through("refund", order="seven"), through("refund", order="7")]
    agent = Agent(Model([*script, Call("refund", {"order": 7}), "Done."]), shop.tools)
    waiting = agent.run("Help")
    assert (waiting.question.call, shop.refunds) == (Call("refund", {"order": 7}), [])
    result = agent.resume(waiting.id, Decision.approve())
    wrong, _, repeat = seen(result)
    assert "Wrong arguments for refund" in wrong and "already made" in repeat
    assert shop.refunds == [7]


def test_a_replay_does_not_search_again(monkeypatch):
    agent = Agent(Model([FIND, through("refund", order=7), "Done."]), Shop(200).tools)
    result = agent.run("The weather, please")
    monkeypatch.setattr(catalog, "search", None)
    assert agent.replay(result.id).answer == "Done."


def test_mistakes_get_a_short_answer():
    script = [
        through("nothing"),
        Call("nowhere", {}),
        Call("find_tools", {"query": "zzz"}),
        Call("call_tool", {"name": "refund", "order": 7}),
        through("call_tool", name="refund"),
        Call("call_tool", {"name": "getWeather", "arguments": json.dumps({"city": "Rome"})}),
    ]
    shop, guards = Shop(), bethink.Guards(loops=False)
    texts = seen(Agent(Model([*script, "Done."]), shop.tools, guards=guards).run("Help"))
    expected = ["called 'nothing'", "called 'nowhere'", "No tool matches", *["Wrong arguments"] * 2]
    for words, text in zip([*expected, "Rain in Rome."], texts, strict=True):
        assert words in text and len(text) < 300
    assert shop.refunds == []


@pytest.mark.parametrize(
    ("count", "window", "is_searched"),
    [
        (20, 1000, False),
        (127, None, False),
        (128, None, True),
        (60, 8000, True),
        (60, 64000, False),
    ],
)
def test_it_starts_at_the_providers_limit_or_a_third_of_the_window(count, window, is_searched):
    model = Model(["Done."], ModelInfo(native=True, window=window))
    Agent(model, Shop(count).tools).run("Inspect a widget")
    assert ("find_tools" in model.offered[0]) == is_searched
    assert len(model.offered[0]) == (13 if is_searched else count + 1)


def test_it_starts_when_the_server_says_that_the_tools_do_not_fit(server):
    server.window, server.script = 3000, [call("getWeather", {"city": "Oslo"}), "Rain."]
    result = Agent("openai:test", Shop(100).tools).run("What is the weather in Oslo?")
    assert (result.answer, seen(result)) == ("Rain.", ["Rain in Oslo."])


def test_a_small_model_may_call_what_it_has_been_shown():
    shop, info = Shop(200), ModelInfo(native=False, grammar=True)
    model = Model([FIND, Call("refund", {"order": 7}), "Answer: Done."], info)
    Agent(model, shop.tools).run("The weather, please")
    allowed = [{one.name for one in prompt.constraint.tools} for prompt in model.sent]
    assert allowed[0] == {"getWeather", "find_tools", "read_more"}
    assert (allowed[1] - allowed[0], shop.refunds) == ({"refund"}, [7])
    assert "widget_" not in model.sent[0].messages[0].text


def test_a_tool_of_the_users_keeps_its_name():
    own = bethink.tool(lambda: "Mine.", name="find_tools")
    model = Model([Call("find_tools", {}), replace(FIND, tool="find_tools_"), "Done."])
    mine, found = seen(Agent(model, [own, *Shop(200).tools]).run("Help"))
    assert (mine, json.loads(found)["name"]) == ("Mine.", "refund")


def test_a_tool_that_the_query_names_comes_first():
    found = catalog.search(FILLER, "Inspect widget number 5 with widget_812.", 2, None)
    assert [one.name for one in found] == ["widget_812", "widget_5"]


@pytest.mark.parametrize(("count", "is_searched"), [(25, False), (200, True)])
def test_the_search_s_tools_are_recorded_only_once_it_has_begun(count, is_searched):
    planner = ScriptedModel(["1. Refund it."])
    strategy = bethink.Plan(planner=planner)
    result = Agent(Model(["Yes.", "Yes."]), Shop(count).tools, strategy=strategy).run("Find tools")
    names = {one["name"] for one in result.trace[-1].tools}
    assert result.status == "done" and "refund" in names
    assert ("find_tools" in names, "call_tool" in names) == (is_searched, is_searched)
    listed = planner.prompts[0][-1].text.partition("The tools:")[2]
    assert "widget_0" in listed and "find_tools" not in listed
