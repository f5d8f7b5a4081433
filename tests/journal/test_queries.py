"""Listing runs and external calls. Each test runs on the default store and on a user's own."""

import asyncio
from datetime import UTC, datetime

import pytest

from bethink import Call, SetupError, Store, StoreError
from bethink.core.events import Called, Ended, Entry, Resumed, Started, Thought
from bethink.core.model import ModelInfo
from dict_journal import DictJournal

PAY, MAIL = Call("pay", {"euros": 5}), Call("mail", {"to": "\0ada"})


@pytest.fixture(params=["default", "own"])
def store(request):
    return Store(DictJournal() if request.param == "own" else None)


def append(store, id, *events, at=0.0):
    async def write_all():
        async with store.journal.drive(id) as write:
            for event in events:
                await write(Entry(event, at))

    asyncio.run(write_all())


def start(store, id, *events, at=0.0, **fields):
    append(store, id, Started("?", "m", "react", ModelInfo(), 9, **fields), *events, at=at)


def ids(store, *limit, **conditions):
    return "".join(run.id for run in store.runs(*limit, **conditions))


@pytest.fixture
def filled(store):
    start(
        store, "a", Ended("done", "yes"), at=10, metadata={"user": "kim", "plan": {"n": 1, "m": 2}}
    )
    start(store, "b", Ended("waiting"), at=20, metadata={"user": "kim"}, after=("a", 2))
    start(store, "c", at=30, metadata={"user": "bo", "ticket": 7})
    start(store, "d", Ended("done"), at=40, metadata={"ticket": "7"}, parent="b")
    start(store, "e", Ended("failed"), at=50, forked_from="d")
    start(store, "f", Ended("done"), at=60, conversation="c", after=("c", 1))
    return store


@pytest.mark.parametrize(
    ("conditions", "found"),
    [
        ({}, "fedcba"),
        ({"status": "done"}, "fda"),
        ({"status": ["waiting", "unfinished"]}, "cb"),
        ({"status": []}, ""),
        ({"since": 20, "until": datetime.fromtimestamp(40, UTC)}, "cb"),
        ({"metadata": {"user": "kim"}}, "ba"),
        ({"metadata": {"plan": {"m": 2, "n": 1}, "user": "kim"}}, "a"),
        ({"metadata": {"ticket": 7}}, "c"),
        ({"metadata": {"user": None}}, ""),
        ({"conversation": "a"}, "edba"),
        ({"conversation": "a", "parent": "", "status": "done"}, "a"),
        ({"conversation": "c"}, "fc"),
        ({"parent": "b"}, "d"),
        ({"before": "d", "metadata": {"user": "kim"}, "status": "done"}, "a"),
    ],
)
def test_filters(filled, conditions, found):
    assert ids(filled, **conditions) == found


def test_a_summary_names_its_conversation(filled):
    [run] = filled.runs(status="waiting")
    assert (run.conversation, run.after, run.metadata) == ("a", "a", {"user": "kim"})
    found = [asyncio.run(filled.journal.conversation_of(id)) for id in "aefz"]
    assert found == ["a", "a", "c", "z"]


def test_pages_do_not_shift_when_runs_are_added(filled):
    assert ids(filled, 4) == "fedc"
    start(filled, "g")
    assert (ids(filled, 4, before="c"), ids(filled, 4, before="a")) == ("ba", "")


def test_the_status_follows_a_resume(filled):
    append(filled, "b", Resumed(), Thought("On."))
    assert ids(filled, status="unfinished") == "cb"
    append(filled, "b", Thought("Nearly."), Ended("done", "x" * 2000))
    assert filled.runs(1, status="done", before="c")[0].answer == "x" * 1000


@pytest.mark.parametrize(
    "wrong",
    [{"status": "ok"}, {"since": "May"}, {"before": "z"}, {"conversation": 1}, {"limit": -1}],
)
def test_a_wrong_condition_is_refused(filled, wrong):
    with pytest.raises(SetupError):
        filled.runs(**wrong)


def test_external_calls_are_found_by_conversation_and_key(store):
    def calls(*arguments):
        found = asyncio.run(store.journal.calls(*arguments))
        return [(id, entry.event.call) for id, entry in found]

    start(store, "a", Called(PAY, "external", identity="five"), Called(MAIL, "read"), at=1)
    start(store, "a/clerk", Called(MAIL, "external"), at=2, parent="a", conversation="a")
    append(store, "a", Called(PAY, "external"), at=3)
    start(store, "b", Called(PAY, "external"), at=4)
    assert calls("a") == [("a", PAY), ("a/clerk", MAIL), ("a", PAY)]
    assert calls("a", [PAY.key, "five"]) == [("a", PAY), ("a", PAY)]
    assert (calls("a", ["five"]), calls("a", [""]), calls("a", [])) == ([("a", PAY)], [], [])
    store.delete("a")
    start(store, "a", metadata={})
    assert (calls("a"), calls("b")) == ([], [("b", PAY)])


def test_many_runs_are_deleted_with_their_specialists(store):
    for n in range(25):
        start(store, f"r{n}")
    start(store, "r3/clerk", parent="r3")
    start(store, "r3/clerk/aide", parent="r3/clerk")
    start(store, "fork", parent="r3", forked_from="r3/clerk")
    start(store, "next", after=("r9", 1))
    with pytest.raises(StoreError, match="'next' continues 'r9'"):
        store.delete(*(f"r{n}" for n in range(25)))
    store.delete("next", *(f"r{n}" for n in range(25)))
    assert ids(store) == "fork"


def test_a_deleted_run_leaves_no_metadata_and_needs_its_follow_ups(filled):
    with pytest.raises(StoreError, match="'b' continues 'a'"):
        filled.delete("a")
    filled.delete("a", "b")
    assert ids(filled, metadata={"user": "kim"}) == ""
