import json
from itertools import count

import pytest

import bethink
from bethink import Agent, Call, Guard, Guards, SetupError, Store, Verdict
from bethink.core.state import Receipt
from bethink.guards.routines import rules
from bethink.testing import ScriptedModel, assert_replays
from shop import guards_in

NUMBERS = count(100)
USER = "after find_user: get_user(user_id=result)"
ORDERS = "after get_user: get_order(order_id=result.orders[*])"


class Desk:
    def __init__(self, protocol="auto", **options):
        self.read, self.quotes, self.options = [], True, options
        self.model = ScriptedModel(self.reply)
        self.agent = Agent(self.model, self.tools(**options), memory="desk", protocol=protocol)

    def tools(self, **options):
        return [
            bethink.tool(self.find_user, effect="read"),
            bethink.tool(self.get_user, **{"effect": "read", **options}),
            bethink.tool(self.get_order, effect="read"),
        ]

    def find_user(self, email: str):
        """Find a user's id."""
        return f"u{email.split('@')[0]}"

    def get_user(self, user_id: str):
        """A user's details."""
        self.read.append(user_id)
        return {"tier": f"gold{user_id}", "orders": [f"A{user_id}", f"B{user_id}"]}

    def get_order(self, order_id: str):
        """An order's details."""
        self.read.append(order_id)
        return {"parcel": f"p{order_id}"}

    def reply(self, messages):
        """It reads whatever it has not yet been shown."""
        text = "\n".join(message.text for message in messages[1:])
        number = text.split("@")[0].split()[-1]
        if f"u{number}" not in text:
            return Call("find_user", {"email": f"{number}@example.org"})
        if not self.quotes:
            return "Hello."
        if "gold" not in text:
            return Call("get_user", {"user_id": f"u{number}"})
        if "Where" not in text:
            return f"You are goldu{number}."
        missing = [id for id in (f"Au{number}", f"Bu{number}") if f"p{id}" not in text]
        return Call("get_order", {"order_id": missing[0]}) if missing else f"In pBu{number}."

    def talk(self, agent=None):
        agent, self.number = agent or self.agent, next(NUMBERS)
        first = agent.run(f"I am {self.number}@example.org", world={"customer": self.number})
        second = agent.run("Where is it?", after=first.id)
        return first, second

    def calls(self, agent=None):
        return sum(turn.usage.model_calls for turn in self.talk(agent))


def routines():
    return {one.text: one for one in Store().memory("desk").entries() if one.kind == "routine"}


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_reads_that_follow_a_result_are_learned_across_turns_and_worlds(protocol):
    desk = Desk(protocol)
    assert [desk.calls() for _ in range(3)] == [6, 6, 6]
    desk.read.clear()
    first, second = desk.talk()
    user = f"u{desk.number}"
    assert (first.usage.model_calls, second.usage.model_calls) == (2, 1)
    assert second.answer == f"In pB{user}."
    assert sorted(desk.read) == [f"A{user}", f"B{user}", user]
    assert [call.by_routine for call in first.steps[0].calls] == [False, True, True, True]
    assert guards_in(first) == ["routine", "routine"]
    assert {text: (one.helped, one.harmed) for text, one in routines().items()} == {
        USER: (4, 0),
        ORDERS: (4, 0),
    }
    assert str(desk.number) not in str([(r.text, r.task, r.run) for r in routines().values()])
    assert len(assert_replays(desk.agent, desk.agent.config.store)) == 8


def test_a_routine_retires_when_its_reads_go_unused_and_returns_when_they_are_wanted():
    desk = Desk()
    for _ in range(3):
        desk.talk()
    desk.quotes = False
    for _ in range(14):
        desk.read.clear()
        desk.agent.run(f"I am {next(NUMBERS)}@example.org")
    assert routines()[USER].retired and desk.read == []
    desk.quotes = True
    assert [desk.calls() for _ in range(12)][::11] == [6, 3]


@pytest.mark.parametrize(
    "options",
    [
        {"effect": "external"},
        {"effect": "world"},
        {"approval": lambda user_id: False},
        {"once": True},
    ],
)
def test_only_a_plain_read_is_ever_learned_or_made(options):
    desk = Desk(**options)
    for _ in range(3):
        desk.talk()
    assert USER not in routines()
    for _ in range(3):
        desk.talk(desk.agent.replace(tools=desk.tools()))
    assert routines()[USER].in_use
    assert [call.tool for call in desk.talk()[0].steps[0].calls] == ["find_user"]


def test_a_read_that_a_guard_would_put_to_a_person_is_left_to_the_model():
    class Careful(Guard):
        async def before_tool(self, call, state, ctx):
            return Verdict("escalate") if call.tool == "get_order" else None

    desk = Desk()
    for _ in range(3):
        desk.talk()
    first, second = desk.talk(desk.agent.replace(guards=Guards(custom=[Careful()])))
    assert (first.status, first.usage.model_calls, second.status) == ("done", 2, "waiting")


def test_a_frozen_memory_uses_its_routines_and_counts_nothing():
    desk = Desk()
    for _ in range(3):
        desk.talk()
    before = routines()
    assert desk.calls(desk.agent.replace(freeze_memory=True)) == 3
    assert routines() == before


def test_a_routine_is_exported_and_a_bad_edit_is_refused(tmp_path):
    desk, memory = Desk(), Store().memory("desk")
    for _ in range(3):
        desk.talk()
    with pytest.raises(SetupError, match="a routine is written as"):
        memory.edit(routines()[USER].id, "always read the user")
    assert all(one.kind != "routine" for one in memory.search("find_user get_user"))
    memory.export(tmp_path / "desk.jsonl")
    Store().memory("copy").load(tmp_path / "desk.jsonl")
    assert desk.calls(desk.agent.replace(memory="copy")) == 3


@bethink.tool(effect="read")
def flight(number: int, day: str = "", cabin: str = "economy"):
    """A flight."""


def fields(result, **args):
    return rules.fields_of(
        Receipt(Call("f", args), bethink.Observation(json.dumps(result)), "read", 1)
    )


@pytest.mark.parametrize(
    ("result", "args", "rule", "numbers"),
    [
        ({"id": "7"}, {"number": 7, "cabin": "economy"}, "number=result.id", [7]),
        ({"by": {"7": {}, "8": {}}}, {"number": 8}, "number=result.by.keys()", [7, 8]),
        ({"kim": {"id": 7}}, {"number": 7}, "number=result.*.id", [7]),
        ({"Ana Diaz": [7], "n": 1}, {"number": 7}, "number=result.*[*]", [7]),
        (
            [{"n": 7, "on": "Mon"}, {"n": 8, "on": "Tue"}],
            {"number": 7, "day": "Mon"},
            "day=result[*].on, number=result[*].n",
            [7, 8],
        ),
        (list(range(9)), {"number": 0}, "number=result[*]", []),
    ],
)
def test_a_rule_names_fields_and_never_values(result, args, rule, numbers):
    found = fields(result, name="Kim")
    routine = next(rules.candidates("f", found, Call("flight", args), flight))
    assert str(routine) == f"after f: flight({rule})"
    assert [call.args["number"] for call in routine.calls(found, flight)] == numbers


def test_a_read_with_an_argument_from_elsewhere_gives_no_rule():
    read = Call("flight", {"number": 7, "day": "Mon"})
    assert not list(rules.candidates("f", fields({"id": 7}), read, flight))


@pytest.mark.parametrize(
    ("result", "reads"),
    [("ada_17", 1), ("Error: no such user", 0), ("User not found", 0), (None, 0)],
)
def test_a_result_that_reports_a_failure_is_no_argument(result, reads):
    get = bethink.tool(lambda user_id: "gold", name="get_user", effect="read")

    def first_step(found, *then):
        find = bethink.tool(lambda: found, name="find_user", effect="read")
        model = ScriptedModel([Call("find_user", {}), *then, "ok"])
        return Agent(model, [find, get], memory="desk").run("Who am I?").steps[0]

    for _ in range(3):
        first_step("kim_4", Call("get_user", {"user_id": "kim_4"}))
    assert sum(call.by_routine for call in first_step(result).calls) == reads
