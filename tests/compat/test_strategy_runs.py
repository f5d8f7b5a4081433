"""Runs of every strategy, stored in format 1, still open, replay and resume. See record.py."""

import json
import lzma
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bethink import Agent, Decision, Store
from bethink.events import Recalled
from bethink.runtime.blocking import wait_for
from compat.record import HERE, STORED, WAITING, approve, contents, run_id
from compat.scenarios import ANSWER, INSTRUCTIONS, RECEIPT, TASK, Model, build, shop

DATABASE = lzma.decompress((HERE / "strategies-1.db.xz").read_bytes())
EXPECTED = json.loads(lzma.decompress((HERE / "strategies-1.json.xz").read_bytes()))
APPROVED = EXPECTED.pop("approved")


@pytest.fixture(autouse=True)
def _pinned_store(_alone, tmp_path):
    (tmp_path / "runs.db").write_bytes(DATABASE)
    if Path(default := os.environ["BETHINK_STORE"]) != tmp_path / "runs.db":
        Store(tmp_path / "runs.db").copy_to(default)


def test_it_opens_whole():
    assert contents(None) == EXPECTED


# The wording of a compacted history may change, so such a run need only open and finish.
@pytest.mark.parametrize(("scenario", "mode"), [one for one in STORED if one[0] != "compaction"])
def test_a_finished_run_replays_and_a_fresh_one_gets_the_same_keys(scenario, mode):
    def keys(id):
        return {(entry.path, entry.digest) for entry in wait_for(Store().journal.read(id))}

    paid, id = [], run_id(scenario, mode, "done")
    agent, model = build(scenario, mode, paid=paid)
    assert agent.replay(id).answer == EXPECTED["runs"][id]["answer"]
    assert (paid, model.requests) == ([], [])
    # Replay checks effects only. Under another key, a resume would write a notice a second time.
    assert keys(id) - keys(agent.run(TASK).id) == set()


@pytest.mark.parametrize(("scenario", "mode"), WAITING)
def test_a_waiting_run_is_approved_and_finishes_with_nothing_repeated(scenario, mode):
    expected = APPROVED[run_id(scenario, mode, "waiting")]
    assert (expected["status"], len(expected["paid"])) in (("done", 0), ("done", 1))
    assert approve(scenario, mode, None) == expected


def test_the_turns_of_a_conversation_and_a_fork_replay():
    agent, model = build("react")
    assert [agent.replay(id).answer for id in ("turn-1", "turn-2", "fork")] == [ANSWER] * 3
    assert model.requests == []


def test_stored_memories_stay_with_the_world_of_their_run():
    def recalled_from(world):
        agent = Agent(Model(), shop([]), memory="shop", freeze_memory=True)
        [event] = (e for e in agent.run(TASK, world=world).trace if isinstance(e, Recalled))
        return sorted(entry.run for entry in event.entries)

    before = Store().memory("shop").entries()
    assert recalled_from({"customer": "ada"}) == ["", "ada"]
    assert recalled_from({"customer": "bo"}) == recalled_from(None) == [""]
    assert Store().memory("shop").entries() == before


@pytest.mark.sqlite
def test_a_stored_memory_whose_run_is_gone_is_kept_but_shown_to_no_one():
    with closing(sqlite3.connect("runs.db")) as db, db:
        db.execute("DELETE FROM runs WHERE id = 'ada'")
    assert [one.world for one in Store().memory("shop").entries() if one.run == "ada"] == [
        "unknown"
    ]


def test_a_waiting_conversation_goes_on():
    paid, model = [], Model(script=["Refunded 5 €.", "45 €."])
    agent = Agent(model, shop(paid, approval=True), instructions=INSTRUCTIONS)
    assert agent.resume("turn-3", Decision.approve()).status == "done"
    last = agent.run("How much in all?", after="turn-3")
    assert (last.answer, last.world, paid) == ("45 €.", {"customer": "ada"}, [5])
    assert [message.text for message in model.prompts[-1]].count(RECEIPT) == 2


@pytest.mark.parametrize(
    ("decision", "payments"), [(Decision.happened(RECEIPT), []), (Decision.not_happened(), [40])]
)
def test_a_run_in_doubt_is_settled(decision, payments):
    paid = []
    result = Agent(Model(script=[ANSWER]), shop(paid)).resume("in-doubt", decision)
    assert (result.status, paid) == ("done", payments)
