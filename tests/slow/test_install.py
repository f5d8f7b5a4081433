"""Installing the last commit as a user does, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import platformdirs
import pytest

from loopback import call

ROOT = Path(__file__).parents[2]
GIT = f"git+file://localhost{ROOT}"  # an older pip refuses a URL with no host
SMALL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
HEAVY = {"alfworld", "dev", "train", "webshop"}
EXTRAS = ",".join(sorted(PROJECT["optional-dependencies"].keys() - HEAVY))
NOTEBOOK = """
from jupyter_client.manager import start_new_kernel

manager, kernel = start_new_kernel()
cells = [
    "import asyncio, bethink; asyncio.get_running_loop()",
    "agent = bethink.Agent('openai:test', [bethink.calculate])",
    "assert agent.run('Six sevens?').answer == '42'",
    "assert (await agent.arun('Six sevens?')).answer == '42'",
    "*_, last = agent.stream('Six sevens?'); assert last.answer == '42'",
]
for cell in cells:
    reply = kernel.execute_interactive(cell, timeout=60)["content"]
    assert reply["status"] == "ok", reply
manager.shutdown_kernel(now=True)
"""


def run(*command, check=True):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


@pytest.fixture(params=["wheel", "git"])
def address(request):
    if request.param == "git":
        return GIT
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", GIT)
    return next(Path("dist").absolute().glob("*.whl")).as_uri()


@pytest.fixture
def install():
    run(sys.executable, "-m", "venv", "home")
    return lambda *wanted: run("home/bin/python", "-m", "pip", "install", "--no-compile", *wanted)


def test_the_base_answers_and_then_the_extras_do(address, install, server, monkeypatch):
    install(f"bethink @ {address}")
    shutil.copytree(ROOT / "demo", "demo")
    ask = "home/bin/bethink", "ask", "Who built the Petrel?", "--docs", "demo", "--json"
    server.script = [call("search", {"query": "Petrel"}), "A yard."]
    [found, _] = json.loads(run(*ask, "--model", "openai:test", "--id", "first").stdout)["steps"]
    assert "Petrel" in found["observations"][0]["text"]
    run("home/bin/bethink", "show", "first", "--html", "run.html")
    assert "A yard." in Path("run.html").read_text(encoding="utf-8")
    assert "needs the 'local' extra" in run(*ask, check=False).stderr
    [package] = Path("home").glob("lib/*/site-packages/bethink")
    assert (package / "py.typed").exists()

    install(f"bethink[{EXTRAS}] @ {address}")
    monkeypatch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
    run("home/bin/python", "-c", "from bethink import *; import bethink.cluster")
    result = json.loads(run(*ask, "--model", SMALL, "--max-steps", 3, check=False).stdout)
    assert result["status"] in ("done", "budget")
    assert result["steps"]


def test_it_works_in_a_jupyter_kernel_and_its_types_are_seen(install, server):
    install(f"bethink @ {GIT}", "ipykernel", "mypy")
    server.script = lambda request: (
        "42"
        if request["messages"][-1]["role"] == "tool"
        else call("calculate", {"expression": "6*7"})
    )
    run("home/bin/python", "-c", NOTEBOOK)
    program = "import bethink; reveal_type(bethink.Agent().run('?').answer)"
    assert '"str | None"' in run("home/bin/mypy", "--strict", "-c", program).stdout.replace(
        "builtins.", ""
    )
