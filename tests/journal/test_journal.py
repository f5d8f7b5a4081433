import asyncio
import gc
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from bethink import Agent, Call, SetupError, Store, StoreError, tool
from bethink.core.events import Entry, Thought
from bethink.journal import open_journal
from bethink.testing import ScriptedModel


def answer(run_id, text="ok", **options):
    return Agent(ScriptedModel([text])).run("?", id=run_id, **options)


def sql(statement, file="runs.db"):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement).fetchall()


def python(code, *args):
    header = "import sys, bethink\nfrom bethink.testing import ScriptedModel\n"
    return subprocess.Popen(
        [sys.executable, "-c", header + code, *args], stderr=subprocess.PIPE, text=True
    )


@pytest.mark.sqlite
def test_a_newer_format_is_refused():
    answer("r")
    assert sql("PRAGMA user_version") == [(2,)]
    sql("PRAGMA user_version = 3")
    gc.collect()  # closes the run's connection; the format is checked on connecting
    with pytest.raises(StoreError, match="newer bethink"):
        Store().runs()


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "make",
    [lambda: Path("runs.db").write_text("My notes. " * 99), lambda: sql("CREATE TABLE mine (x)")],
)
def test_a_file_that_is_no_store_is_left_alone(make):
    make()
    before = Path("runs.db").read_bytes()
    with pytest.raises(StoreError, match=r"runs\.db"):
        answer("r")
    assert Path("runs.db").read_bytes() == before


@pytest.mark.sqlite
def test_damage_to_one_run_is_noticed_and_spares_the_others():
    answer("a", "100 euros")
    answer("b")
    sql("UPDATE entries SET data = replace(data, '100', '900')")
    with pytest.raises(StoreError, match=r"run 'a' .* is damaged"):
        Store().result("a")
    assert Store().result("b").answer == "ok"


@pytest.mark.sqlite
@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_full_disk_is_a_clear_error_and_loses_nothing():
    answer("earlier")
    _, errors = python(
        "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))\n"
        "bethink.Agent(ScriptedModel(['x' * 900_000])).run('?', id='r')"
    ).communicate()
    assert "StoreError: cannot use the store" in errors
    assert Store().result("earlier").answer == "ok"
    assert answer("r").status == "done"


def test_several_processes_share_a_new_store():
    code = (
        "for n in range(15): bethink.Agent(ScriptedModel(['ok'])).run('?', id=f'{sys.argv[1]}{n}')"
    )
    processes = [python(code, name) for name in "abcd"]
    assert [process.communicate()[1] for process in processes] == [""] * 4
    assert [run.status for run in Store().runs()] == ["done"] * 60


def test_a_run_has_one_driver_in_any_process_until_that_one_lets_go():
    async def contend():
        async with open_journal(None).drive("r") as write:
            with pytest.raises(StoreError, match="is running now"):
                await Agent(ScriptedModel(["ok"])).arun("?", id="r")
            other = python("bethink.Agent(ScriptedModel(['ok'])).run('?', id='r')")
            assert "is running now" in other.communicate()[1]
            await write(Entry(Thought("mine"), 0))
            with pytest.raises(StoreError, match="is running now"):
                await open_journal(None).delete(["r"])
        await open_journal(None).delete(["r"])

    asyncio.run(contend())


@pytest.mark.sqlite
def test_a_driver_that_has_lost_its_lock_is_fenced():
    async def contend():
        async with open_journal(None).drive("r") as write:
            shutil.rmtree("runs.db-locks")
            await Agent(ScriptedModel(["ok"])).arun("?", id="r")
            with pytest.raises(StoreError, match="taken over"):
                await write(Entry(Thought("late"), 0))

    asyncio.run(contend())


def test_the_journal_grows_linearly():
    def size(steps):
        script = [*(Call("page", {"n": n}) for n in range(steps)), "ok"]
        page = tool(lambda n: f"{n} " + "x" * 2000, name="page", effect="read")
        Agent(ScriptedModel(script), [page], store=f"{steps}.db", max_steps=999).run("?")
        return sql("SELECT sum(length(data)) FROM entries", f"{steps}.db")[0][0]

    assert size(100) < 100 * 3000
    assert size(200) < 2.05 * size(100)


def test_deleting(tmp_path):
    answer("a", "a secret")
    answer("b", after="a")
    answer("c")
    for wrong in (["a"], ["c", "nowhere"]):
        with pytest.raises(StoreError):
            Store().delete(*wrong)
    assert len(Store().runs()) == 3
    Store().delete("a", "b")
    assert [run.id for run in Store().runs()] == ["c"]
    assert b"a secret" not in b"".join(
        f.read_bytes() for f in tmp_path.glob("runs.db*") if f.is_file()
    )
    with pytest.raises(SetupError, match="no run 'a'"):
        Store().result("a")


def test_a_result_in_place_of_an_id_is_not_taken_for_damage():
    result = answer("a")
    for mistake in (Store().result, Store().delete, lambda one: answer("b", after=one)):
        with pytest.raises(SetupError, match="a run's id"):
            mistake(result)
