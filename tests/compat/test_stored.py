"""A store from each released format opens whole. See stores/write.py."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from bethink import Agent, CodeMode, Decision, Store, ask_user, evals
from bethink.core.events import Event
from bethink.journal import codec, open_journal
from bethink.report import files
from bethink.runtime.blocking import wait_for
from bethink.testing import ScriptedModel
from compat.stores.write import HERE, REFUND, contents, tools

RELEASED = [int(file.stem.removeprefix("format-")) for file in sorted(HERE.glob("format-*.db"))]


def written(format):
    lines = (HERE / f"format-{format}.jsonl").read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


@pytest.fixture(params=RELEASED)
def format(request):
    """The default store is a copy of that format's."""
    kept, store = HERE / f"format-{request.param}", os.environ["BETHINK_STORE"]
    if request.config.getoption("postgres"):
        import psycopg

        with psycopg.connect(store) as connection:
            connection.execute(kept.with_suffix(".sql").read_text(encoding="utf-8"))
    else:
        shutil.copyfile(kept.with_suffix(".db"), Path(store))
    return request.param


def cut_to(then, now):
    """Without the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        now = {codec.RENAMED_FIELDS.get(key, key): value for key, value in now.items()} | now
        return {key: cut_to(value, now[key]) for key, value in then.items()}
    if isinstance(then, list) and isinstance(now, list):
        return [cut_to(*pair) for pair in zip(then, now, strict=True)]
    return now


def test_every_kind_of_event_has_a_stored_name():
    assert set(codec.KINDS.values()) == set(get_args(Event))


def test_the_latest_store_has_every_kind_of_event():
    assert {one.get("kind") for one in written(RELEASED[-1])} >= set(codec.KINDS)


def test_every_entry_reads_as_it_was_written(format):
    assert cut_to(written(format), contents(None)) == written(format)


def test_an_entry_survives_json_and_is_encoded_as_it_was(format):
    with closing(
        sqlite3.connect(f"{HERE.as_uri()}/format-{format}.db?immutable=1", uri=True)
    ) as db:
        rows = db.execute(f"SELECT {codec.COLUMNS} FROM entries").fetchall()
    for row, entry in zip(rows, codec.entries_of(rows, "", ""), strict=True):
        assert codec.decode_entry(codec.encode_entry(entry)) == entry
        stored, again = json.loads(row[4]), json.loads(codec.row_of(entry)[4])
        assert (codec.row_of(entry)[3], cut_to(stored, again)) == (row[3], stored)


def test_its_runs_evals_and_memories_can_be_looked_into(format):
    store = Store()
    statuses = {"done": "done", "waiting": "waiting", "in-doubt": "in_doubt", "budget": "budget"}
    assert {id: store.result(id).status for id in statuses} == statuses
    for run in store.runs():
        assert run.task in wait_for(files.run(open_journal(None), run.id))
    assert [row.passed for row in evals.load("sums").items] == [True, False]
    assert {one.kind for one in store.memory("shop").search("Ada's order")} == {"lesson", "example"}


@pytest.mark.parametrize(
    ("id", "options", "decision", "payments"),
    [
        ("waiting", {"approval": True}, Decision.approve(), [40]),
        ("in-doubt", {"timeout": 5}, Decision.happened(), []),
        ("budget", {}, None, []),
    ],
)
def test_a_run_that_had_stopped_goes_on(format, id, options, decision, payments):
    paid = []
    result = Agent(ScriptedModel(["Refunded."]), tools(paid, **options)).resume(id, decision)
    assert (result.status, paid) == ("done", payments)


@pytest.mark.parametrize("format", [one for one in RELEASED if one >= 2], indirect=True)
def test_its_programs_questions_attachments_and_notes_go_on(format):
    paid, model = [], ScriptedModel(lambda messages: "Order 17.")
    programs = Agent(model, [CodeMode(tools(paid, approval=True))])
    assert (programs.resume("program", Decision.approve()).status, paid) == ("done", [40])
    assert Agent(model, [ask_user]).resume("asks", Decision.answer("17")).status == "done"
    Agent(model, memory="support").run("And its price?", after="attached")
    assert all(text in str(model.prompts[-1]) for text in ("Hello!", "Lamp 17", "in euros"))
    assert [one.kind for one in Store().memory("support").entries()][:2] == ["note", "routine"]


def test_its_memory_is_still_recalled(format):
    model = ScriptedModel(["a lamp"])
    Agent(model, tools([]), memory="shop").run("What did Ada order?")
    assert "Find the order first." in model.prompts[0][-1].text


def sql(statement):
    store = os.environ["BETHINK_STORE"]
    if "://" not in store:
        with closing(sqlite3.connect(store)) as db:
            return db.execute(statement).fetchall()
    import psycopg

    with psycopg.connect(store, options="-c search_path=bethink") as db:
        return db.execute(statement).fetchall()


def test_only_a_write_upgrades_it_and_nothing_reads_differently_after_that(format):
    def seen():
        store = Store()
        [clerk] = store.runs(parent="team")
        assert wait_for(store.journal.conversation_of(clerk.id)) == "team"
        assert [run.id for run in store.runs(conversation="done")] == ["fork", "follow-up", "done"]
        assert [run.id for run in store.runs(status="in_doubt")] == ["in-doubt"]
        calls = [wait_for(store.journal.calls(id, [REFUND.key])) for id in ("done", "team")]
        assert [[id for id, _ in found] for found in calls] == [["done"], [clerk.id]]
        return store.runs(), calls, contents(None)

    before, is_postgres = seen(), "://" in os.environ["BETHINK_STORE"]
    version = "SELECT format FROM store" if is_postgres else "PRAGMA user_version"
    assert sql(version) == [(format,)]
    Agent(ScriptedModel(["ok"])).run("?", id="new")
    Store().delete("new")
    assert (sql(version), seen()) == ([(codec.FORMAT,)], before)
    with pytest.raises(Exception, match="epoch"):  # what an older process's append looks at
        sql("SELECT epoch FROM runs")


def test_a_conversation_goes_on(format):
    model = ScriptedModel(["17"])
    assert Agent(model, tools([])).run("Which order?", after="follow-up").status == "done"
    assert "Order 17: a lamp, 40 €." in [message.text for message in model.prompts[0]]
