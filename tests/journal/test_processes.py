"""A store in a server: processes that fork, an agent for each request, and read-only access."""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import psutil
import pytest

from bethink import Agent, Store
from bethink.testing import ScriptedModel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks and drops privileges")

HEADER = """
import os, sys, time, bethink
from bethink.testing import ScriptedModel
agent = bethink.Agent(ScriptedModel(lambda sent: "ok"), store=sys.argv[1] or None)
"""


def python(code, store=""):
    """Waits for its children too, since they hold its output open."""
    command = [sys.executable, "-W", "ignore:This process", "-c", HEADER + code, store]
    done = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert done.stderr == ""
    return done.stdout


def test_workers_forked_after_a_first_run_lose_nothing_when_their_parent_exits():
    python("""
agent.run("?", id="parent")
parent = os.getpid()
for worker in "ab":
    if os.fork() == 0:
        agent.run("?", id=f"{worker}-early")
        while os.getppid() == parent:
            time.sleep(0.01)
        agent.run("?", id=f"{worker}-late")
        bethink.Agent(ScriptedModel(["ok"])).run("?", id=f"{worker}-new")
        os.kill(os.getpid(), 9)
agent.run("?", id="parent-again")
""")
    ids = {f"{worker}-{when}" for worker in "ab" for when in ("early", "late", "new")}
    done = {run.id for run in Store().runs() if run.status == "done"}
    assert done == ids | {"parent", "parent-again"}


@pytest.mark.parametrize("store", ["", ":memory:"])
def test_a_child_that_exits_leaves_its_parent_s_store_working(store):
    code = """
agent.run("?", id="first")
if os.fork() == 0:
    agent.run("?")
    sys.exit()
os.wait()
print(agent.run("?", after="first").status)
"""
    assert python(code, store) == "done\n"


def test_an_agent_for_each_request_opens_nothing_more():
    def serve():
        agent = Agent(ScriptedModel(["ok"]), memory="m")
        assert agent.run("?").status == "done"
        return agent  # as if a reference cycle kept it

    agents = [serve() for _ in range(5)]
    before = psutil.Process().num_fds()
    agents += [serve() for _ in range(30)]
    assert psutil.Process().num_fds() <= before + 2  # a pool may still be growing


@pytest.mark.sqlite
def test_a_file_can_be_deleted_and_made_again_while_an_old_agent_lives():
    old = Agent(ScriptedModel(["ok"]), store="a/runs.db")
    old.run("?", id="old")
    shutil.rmtree("a")
    Agent(ScriptedModel(["ok"]), store="a/runs.db").run("?", id="new")
    assert python("print([run.id for run in bethink.Store('a/runs.db').runs()])") == "['new']\n"


def unprivileged(*arguments):
    """Root may write anywhere until it gives up that capability."""
    limit = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    return subprocess.run([*limit, sys.executable, *arguments], capture_output=True, text=True)


READER = """
import bethink, pathlib
from bethink.testing import ScriptedModel
for path in sorted(pathlib.Path("copies").glob("*/runs.db")):
    store = bethink.Store(path)
    print([run.id for run in store.runs()], store.result("r").answer, store.memories())
try:
    bethink.Agent(ScriptedModel(["ok"]), store="copies/0 #?/runs.db").run("?")
except bethink.StoreError as error:
    print(str(error).rpartition(": ")[2])
"""


@pytest.mark.sqlite
def test_a_read_only_store_is_read_whole_and_left_as_it_is():
    python("""
for store in "closed.db", "runs.db":
    agent = bethink.Agent(ScriptedModel(["kept"]), memory="m", store=store)
    agent.run("?", id="r")
import gc; gc.collect()
os._exit(0)  # the second store's run is in its -wal file alone
""")
    (closed := Path("closed/runs.db")).parent.mkdir()
    Path("closed.db").rename(closed)
    sources = [[closed], ["runs.db", "runs.db-wal"], ["runs.db", "runs.db-wal", "runs.db-shm"]]
    layouts = product(sources, [(0o444, 0o755), (0o644, 0o555), (0o444, 0o555)])
    for number, (files, (file_mode, folder_mode)) in enumerate(layouts):
        (folder := Path(f"copies/{number} #?")).mkdir(parents=True)
        for file in files:
            Path(shutil.copy(file, folder)).chmod(file_mode)
        folder.chmod(folder_mode)
    before = {file: file.read_bytes() for file in Path("copies").glob("*/runs.db*")}

    read = unprivileged("-c", READER)
    assert read.stdout == "['r'] kept {'m': 1}\n" * 9 + "it is read-only\n", read.stderr
    shown = unprivileged("-m", "bethink", "show", "r", "--json", "--store", "copies/8 #?/runs.db")
    assert json.loads(shown.stdout)["answer"] == "kept"
    after = {
        file: file.read_bytes() for file in Path("copies").glob("*/runs.db*") if file.is_file()
    }
    assert after.keys() == before.keys()
    assert all(after[file] == before[file] for file in before if not file.name.endswith("shm"))
