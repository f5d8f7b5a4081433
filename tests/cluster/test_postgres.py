"""What only a PostgreSQL store has to do. The rest is the usual suite, run with --postgres."""

import asyncio
import os
from pathlib import Path

import psycopg
import pytest

from bethink import Agent, SetupError, Store, StoreError
from bethink.core.events import Entry, Thought
from bethink.evals import Case, evaluate, load
from bethink.journal import open_journal
from bethink.journal.postgres.database import Database
from bethink.testing import ScriptedModel
from cli.test_cli import ASK, TOOLS, as_json, bethink
from journal.test_journal import answer
from loopback import call
from servers import free_port


def sql(statement):
    with psycopg.connect(os.environ["BETHINK_STORE"], options="-c search_path=bethink") as db:
        db.execute(statement)


def test_everything_survives_a_copy_there_and_back_and_a_second_copy_adds_nothing():
    url, odd = os.environ["BETHINK_STORE"], "NUL \0, \1\3, % ? 🦆"
    agent = Agent(ScriptedModel(lambda sent: odd), store="laptop.db", memory="m")
    evaluate(agent, [Case(odd, odd), Case("other", "no")], id="e")
    agent.run("More?", after=Store("laptop.db").runs()[0].id)
    for _ in range(2):
        counts = as_json("copy", "laptop.db", url)
        assert counts == {"runs": 3, "evals": 1, "memories": 1, "conflicts": []}
    Store(url).copy_to("back.db")

    def contents(location):
        store = Store(location)
        traces = [store.result(run.id).trace for run in store.runs()]
        entries = [vars(entry) | {"id": 0} for entry in store.memory("m").entries()]
        return store.runs(), traces, entries, load("e", location).items

    assert contents("laptop.db") == contents(url) == contents("back.db")


def test_a_different_run_by_the_same_id_is_left_and_reported():
    answer("r", "here")
    for id in "rs":
        Agent(ScriptedModel(["there"]), store="other.db").run("?", id=id)
    assert Store("other.db").copy_to(os.environ["BETHINK_STORE"]).conflicts == ["r"]
    assert [(run.id, run.answer) for run in Store().runs()] == [("s", "there"), ("r", "here")]


def test_a_driver_that_is_taken_over_cannot_append():
    async def contend():
        journal = open_journal(None)
        async with journal.drive("r") as old, journal.taking_over().drive("r") as new:
            await new(Entry(Thought("new"), 0))
            with pytest.raises(StoreError, match="taken over"):
                await old(Entry(Thought("old"), 0))
        return [entry.event.text for entry in await journal.read("r")]

    assert asyncio.run(contend()) == ["new"]


def test_an_append_that_is_sent_twice_is_there_once(monkeypatch):
    once = Database.blocking
    monkeypatch.setattr(Database, "blocking", lambda db, work: [once(db, work), once(db, work)][1])
    assert answer("r").trace == Store().result("r").trace


def test_a_server_that_has_lost_entries_takes_no_more_of_that_run():
    async def fail_over():
        async with open_journal(None).drive("r") as write:
            await write(Entry(Thought("a"), 0), Entry(Thought("b"), 0))
            sql("DELETE FROM entries WHERE seq = 1; UPDATE runs SET length = 1")
            await write(Entry(Thought("c"), 0))

    with pytest.raises(StoreError, match="taken over or deleted"):
        asyncio.run(fail_over())


def test_damage_and_a_newer_format_are_refused():
    answer("a", "100 euros")
    sql("UPDATE entries SET data = replace(data, '100', '900')")
    with pytest.raises(StoreError, match=r"run 'a' .* is damaged"):
        Store().result("a")
    sql("UPDATE store SET format = 3")
    assert "newer bethink" in bethink("runs").stderr


def test_the_password_is_never_shown(server):
    Path("tools.py").write_text(TOOLS)
    url, server.script = os.environ["BETHINK_STORE"], [call("pay_big", {"amount": 1})]
    away = f"postgresql://ada@127.0.0.1:{free_port()}/x?password=hunter2&sslmode=disable"
    said = [bethink(*ASK, "--store", url).stderr]
    said += (bethink("show", "no", "--store", one).stderr for one in (url, away, f"{url}?a=b"))
    for text, cause in zip(said, ["resume r", "no run", "refused", "not a Postgre"], strict=True):
        assert cause in text and "hunter2" not in text
    with pytest.raises(SetupError, match="not a mysql:/ one"):
        Store("mysql://ada:hunter2@db/x")
