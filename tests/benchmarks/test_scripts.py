"""Each script in benchmarks/ and recipes/ is run on a little made-up data, so that none rots."""

import ast
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import platformdirs
import pytest
import typer

import made_up_data
from bethink import cli
from bethink.benchmarks.alfworld import environment
from loopback import call

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "benchmarks", ROOT / "benchmarks/peers", ROOT / "recipes"]
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TALK = {"line": "1", "kind": "talk", "toolset": "shop", "task": "Hello."}
SHARE = r"\d+\.\d% \("

# By script: its arguments, the sizes that are made smaller, and what it must print.
RUNS = {
    "bfcl.py": ("DATA s.db no-calls --cases 1", {}, r"irrelevance: 100.0%[\s\S]*all: 25.0%"),
    "code_mode.py": ("2", {"CALLS": 3}, "One program: 2 model calls"),
    "conversation.py": ("3", {}, "turn 3: "),
    "diagnosis.py": ("DATA", {}, f"thoughts flagged, swapped: {SHARE}"),
    "everyday.py": ("results.json no-calls", {}, "right: 3 of 24"),
    "grounding.py": ("DATA", {}, "correct answers flagged: 0 of 12"),
    "growth.py": ("", {"SIZES": [3], "REPEATS": 1}, r"3 steps: [\d,]+ bytes"),
    "guards.py": ("DATA", {}, "write failed, caught: 2 of 2"),
    "improve.py": (
        "geoquery DATA/geoquery s.db --model openai:test --queries",
        {},
        "before: 100.0%",
    ),
    "improve_by_chance.py": ("1 0.5", {"CASES": 16}, "kept in [01] of 1"),
    "listing.py": ("", {"SIZE": 510, "QUERIES": 1}, "'waiting'}: 6 runs"),
    "local_speed.py": (SMALL, {"QUESTIONS": ["Who?"], "STEPS": 1}, "Tokens a second, predicted"),
    "loops.py": ("DATA", {}, r"all\n  \d+ successful: nudged 0"),
    "papers.py": ("alfworld DATA s.db 1 openai:test", {}, "chance: 100.0%.*\n.* -100.0%"),
    "papers.py#2": ("game24 DATA s.db 1 none", {}, "last-pair: 100.0%"),
    "questions.py": ("hotpotqa DATA s.db 2 openai:test", {}, "agent; exact_match 100.0%"),
    "questions.py#2": ("fever DATA s.db 2 chance", {}, "0 gained and 0 lost"),
    "recall.py": ("DATA", {"SIZE": 9, "QUERIES": 2}, "templated: .* 2 first"),
    "reflexion.py": ("DATA s.db 1 openai:test", {}, "reflexion over retrying: 0.0%"),
    "retrieval.py": ("DATA", {}, "both: first 2: 100.0%"),
    "routines.py": ("DATA", {}, f"airline[\\s\\S]* all: {SHARE}"),
    "scorers.py": ("DATA", {}, "HumanEval, canonical: 1 of 1"),
    "search_speed.py": ("", {"LATENCY": 0.001, "LEVELS": 1, "RUNS": 1}, r"sample: \d+ calls"),
    "serving.py": ("2 4", {"PAUSE": 0, "PACED_TURNS": 3}, "'payments repeated': 0"),
    "strategies.py": (
        "wikitables DATA/wikitables s.db --model openai:test --votes 3 --plot plot.png",
        {},
        r"\| vote of 3 \| 100.0%[\s\S]*\| auto \| 100.0%",
    ),
    "threads.py": ("openai:test", {}, "tokens/s"),
    "tool_search.py": ("DATA", {}, "first request: 100.0%"),
    "viewer.py": (
        "",
        {"RUNS": 3, "STEPS": 2, "TURNS": 2, "BRANCHES": 2, "LEVELS": 1, "LOADS": 1, "CASES": 2},
        "cases, compared",
    ),
    "faults.py": (". bethink", {"FAULTS": {"Empty reply": [""]}}, r"Empty reply \| right"),
    "speed.py": (". 1 bethink", {"CASES": {"ms": ("ms a step", 2, 2, "turns", 2)}}, "bethink, ms:"),
    "tasks.py": (
        ". bare --own-template",
        {"read_tasks": lambda: [TALK], "MODEL": SMALL, "MAX_TOKENS": 2},
        "right: . of 1",
    ),
    "teach_alfworld.py": ("DATA .", {}, "The teacher passed 1 of 1"),
    "teach_game24.py": ("DATA .", {"report": lambda *_: None}, "The teacher passed 1 of 1"),
    "teach_hotpotqa.py": ("DATA .", {"FIRST_HALF": 2}, "The teacher passed 4 of 4"),
}
NEEDS_A_CLUSTER = "workers.py"  # `make test-cluster` runs it


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    made_up_data.write(folder := tmp_path_factory.mktemp("data"))
    return folder


@pytest.fixture
def scripts(monkeypatch):
    """Imports them by name. They are forgotten afterwards, since names such as `common` clash."""
    for folder in FOLDERS:
        monkeypatch.syspath_prepend(folder)
    with patch.dict(os.environ):
        yield import_module
    for name in {file.stem for folder in FOLDERS for file in folder.glob("*.py")}:
        sys.modules.pop(name, None)


def reply(request):
    can_query = any(tool["function"]["name"] == "query" for tool in request.get("tools", ()))
    if can_query and request["messages"][-1]["role"] != "tool":
        return call("query", {"sql": "SELECT 'ely'"})
    return "Ely"


def without_training(command, *arguments):
    """Training takes minutes and has its own tests, so only its arguments are checked."""
    group = typer.main.get_command(cli.app)
    name, found, rest = group.resolve_command(typer.Context(group), [command, *map(str, arguments)])
    context = found.make_context(name, rest)
    if command == "export":
        found.invoke(context)


@pytest.mark.parametrize("run", RUNS)
def test_script(run, scripts, data, server, monkeypatch, capfd):
    arguments, sizes, expected = RUNS[run]
    server.script = reply
    monkeypatch.setattr(environment, "loader", lambda: None)
    monkeypatch.setattr(environment, "AlfworldEnv", made_up_data.House)
    monkeypatch.setattr(scripts("common"), "bethink", without_training)
    monkeypatch.setattr(scripts("environments"), "python_of", lambda *_: sys.executable)
    if SMALL in (arguments, *sizes.values()):
        os.environ["BETHINK_CACHE"] = platformdirs.user_cache_dir("bethink")
    script = scripts(run.partition(".")[0])
    for name, value in sizes.items():
        monkeypatch.setattr(script, name, value)
    monkeypatch.setattr(sys, "argv", [run, *arguments.replace("DATA", str(data)).split()])

    exec(compile(ast.Module(entry_point(Path(script.__file__)), []), run, "exec"), vars(script))

    assert re.search(expected, printed := capfd.readouterr().out), printed


def entry_point(file):
    """The statements under `if __name__ == "__main__"`."""
    tests = (one for one in ast.parse(file.read_text()).body if isinstance(one, ast.If))
    return next((one.body for one in tests if "__main__" in ast.unparse(one.test)), None)


def test_every_script_is_run(scripts):
    files = [file for folder in FOLDERS for file in folder.glob("*.py") if entry_point(file)]
    names = {file.name for file in files if not file.stem.endswith("_worker")}
    assert names == {run.partition("#")[0] for run in RUNS} | {NEEDS_A_CLUSTER}
    assert scripts(NEEDS_A_CLUSTER.removesuffix(".py")).main
