"""What is learnt in one world is recalled only in that world."""

from pathlib import Path

import pytest

from bethink import Agent, Call, Context, Documents, Environment, Reflexion, Store, tool
from bethink.events import Recalled
from bethink.testing import ScriptedModel
from searching import is_reflecting

ADA, BO = {"customer": "ada"}, {"customer": "bo"}
TASK, LESSON = "What is my address?", "Ada's address is under her old name."


def set_key(key: str, value: str, context: Context):
    context.world[key] = value
    if not value:
        del context.world[key]
    return "Set."


TOOLS = [tool(set_key, effect="world")]


def run(*replies, world=None, tools=TOOLS, **options):
    return Agent(ScriptedModel(replies), tools, memory="m").run(TASK, world=world, **options)


def fail(lesson=LESSON, **options):
    model = ScriptedModel(lambda sent: lesson if is_reflecting(sent) else "no idea")
    Agent(model, memory="m", check=lambda answer: False).run(TASK, **options)


def recalled(world, tools=TOOLS, **options):
    agent = Agent(ScriptedModel(lambda sent: "ok"), tools, memory="m", freeze_memory=True)
    trace = agent.run(TASK, world=world, **options).trace
    return [one.text for event in trace if isinstance(event, Recalled) for one in event.entries]


def test_each_world_has_its_own_entries_and_those_added_by_hand():
    Store().memory("m").add("Confirm the address.")
    run("elm street", world=ADA)
    fail(world=ADA)
    run("oak road", world=BO)
    run("who are you?")
    assert sorted(recalled(ADA)) == [LESSON, "Confirm the address.", "elm street"]
    assert recalled(BO) == ["Confirm the address.", "oak road"]
    assert recalled(None) == ["Confirm the address.", "who are you?"]
    assert recalled(ADA | {"shop": 2}) == recalled({"documents": "x"}) == ["Confirm the address."]
    assert len(Store().memory("m").search(TASK)) == 5


def test_a_follow_up_has_the_world_that_it_inherits():
    run("hello", world=ADA, id="first")
    fail(after="first")
    assert (recalled(None), recalled(ADA)) == ([], [LESSON, "hello"])
    assert recalled(None, after="first") == [LESSON, "hello"]
    assert recalled(BO, after="first") == []


def test_a_specialist_has_its_caller_s_world():
    clerk = Agent(ScriptedModel(["elm street"]), memory="m").as_tool("clerk", "Knows.")
    Agent(ScriptedModel([Call("clerk", {"task": TASK}), "ok"]), [clerk]).run("?", world=ADA)
    assert (recalled(ADA), recalled(None)) == (["elm street"], [])


SHOP = {"shop": 2}
CHANGES = pytest.mark.parametrize(
    ("given", "changes", "recalled_by"),
    [
        (ADA, [("scratch", "1"), ("scratch", "2")], [ADA]),
        (None, [("customer", "bo")], [BO]),
        (SHOP, [("customer", "bo")], [SHOP | BO]),
        (None, [("customer", "bo"), ("customer", "")], [BO]),
        (ADA, [("customer", "bo")], []),
        (None, [("customer", "ada"), ("customer", "bo")], []),
    ],
    ids=["scratch", "a sign-in", "in a shop", "and a sign-out", "a switch", "two sign-ins"],
)


def setting(changes):
    return [Call("set_key", {"key": key, "value": value}) for key, value in changes]


def worlds_that_recall(text):
    return [world for world in (None, ADA, BO, SHOP, SHOP | BO) if text in recalled(world)]


@CHANGES
def test_an_example_from_a_run_whose_tools_changed_the_world(given, changes, recalled_by):
    run(*setting(changes), "oak road", world=given)
    assert worlds_that_recall("oak road") == recalled_by


@CHANGES
def test_a_lesson_from_a_trial_whose_tools_changed_the_world(given, changes, recalled_by):
    """The trial that passes starts afresh, and signs no one in."""
    strategy = Reflexion(
        evaluator=lambda state: state.answer == "ok", reflector=ScriptedModel([LESSON])
    )
    model = ScriptedModel([*setting(changes), "no idea", "ok"])
    Agent(model, TOOLS, strategy=strategy, memory="m").run(TASK, world=given)
    assert worlds_that_recall(LESSON) == recalled_by


@CHANGES
def test_a_lesson_from_a_later_turn(given, changes, recalled_by):
    fail(after=run(*setting(changes), "hello", world=given).id)
    assert worlds_that_recall(LESSON) == recalled_by


@pytest.mark.parametrize("world", [None, ADA])
def test_episodes_and_page_cursors_do_not_keep_runs_apart(world):
    class Door:
        def reset(self, seed=None):
            return "A door.", {}

        def step(self, action):
            return "It opens.", 1, True, False, {}

    run(Call("act", {"action": "open"}), world=world, tools=[Environment(Door)])
    assert recalled(world, [Environment(Door)]) == ["It opens."]
    Store().memory("m").clear()
    Path("docs").mkdir()
    Path("docs/home.md").write_text("# Home\nThe address is elm street.")
    documents = [Documents("docs")]
    found = run(Call("search", {"query": "address"}), "elm street", world=world, tools=documents)
    assert found.world.keys() - ADA.keys()
    assert recalled(world, documents) == ["elm street"]


def test_other_worlds_do_not_crowd_out_an_old_entry():
    fail(world=ADA)
    lines = (
        f'{{"text": "Address {n}.", "task": "{TASK}", "world": "w{n % 2}"}}' for n in range(500)
    )
    Path("m.jsonl").write_text("\n".join(lines))
    Store().memory("m").load("m.jsonl")
    assert recalled(ADA) == [LESSON]


def test_worlds_survive_an_export_and_a_learnt_line_without_one_is_not_shared():
    run("elm street", world=ADA)
    memory = Store().memory("m")
    memory.export("m.jsonl")
    memory.clear()
    with Path("m.jsonl").open("a") as file:
        file.write('{"text": "An old address.", "run": "r"}\n')
    memory.load("m.jsonl")
    assert [recalled(one) for one in (ADA, BO, None)] == [["elm street"], [], ["An old address."]]
