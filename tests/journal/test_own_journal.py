"""An agent on a store that a user wrote. test_queries.py runs on it too."""

import json

import pytest

from bethink import Agent, Call, Decision, SetupError, Store, StoreError, decode_entry, evals
from bethink.testing import ScriptedModel
from dict_journal import DictJournal
from shop import FIND, REFUND, Shop


@pytest.fixture
def journal():
    yield DictJournal()
    assert Store().runs() == []


def test_runs_wait_resume_replay_fork_and_are_followed_up(journal):
    shop = Shop(approval=True)

    def agent(*replies):
        return Agent(ScriptedModel(replies), shop.tools, store=journal)

    assert agent(FIND, REFUND).run("Refund Ada", id="a").status == "waiting"
    done = agent("Refunded.").resume("a", Decision.approve())
    assert (done.status, agent().replay("a"), Store(journal).result("a")) == ("done", done, done)
    assert agent("40 euros.").run("How much?", id="b", after="a").answer == "40 euros."
    assert agent("No order.").fork("a", 1, observation="None.", id="c").answer == "No order."
    assert [run.id for run in Store(journal).runs(conversation="a")] == ["c", "b", "a"]
    assert (len(shop.found), shop.refunded) == (1, [(17, 40)])


def test_specialists_and_evals_are_stored_copied_and_deleted(journal):
    clerk = Agent(ScriptedModel(["42"])).as_tool("clerk", "Counts.")
    lead = Agent(ScriptedModel([Call("clerk", {"task": "6 * 7"}), "42"]), [clerk], store=journal)
    evals.evaluate(lead, [evals.Case("Six sevens?", "42")], id="sums")
    copied = Store(journal).copy_to("copy.db")
    assert (copied.runs, copied.evals, copied.conflicts) == (2, 1, [])
    assert Store("copy.db").copy_to(back := DictJournal()) == copied
    assert back.lines == journal.lines
    assert evals.load("sums", back).pass_rate.value == 1
    Store(journal).delete("sums")
    assert journal.lines == {}


def test_memories_are_borrowed_from_another_store(journal):
    with pytest.raises(SetupError, match="DictJournal keeps no memories"):
        Store(journal).memory("m")
    journal.memories = Store("memories.db").journal.memories
    Agent(ScriptedModel(["3 kg"]), store=journal, memory="m").run("Weigh it")
    assert Store(journal).memories() == Store("memories.db").memories() == {"m": 1}


def test_what_is_not_a_journal_or_an_entry_is_refused(journal):
    for wrong in (DictJournal, object(), {}):
        with pytest.raises(SetupError, match=r"a URL or a bethink\.Journal"):
            Store(wrong)
    Agent(ScriptedModel(["ok"]), store=journal).run("?", id="r")
    line = json.loads(journal.lines["r"][0])
    for text in ("", "[]", "{}", json.dumps(line | {"kind": "?"}), json.dumps(line | {"event": 1})):
        with pytest.raises(StoreError, match="not an encoded entry"):
            decode_entry(text)
    with pytest.raises(StoreError, match="newer bethink"):
        decode_entry(json.dumps(line | {"format": 99}))
