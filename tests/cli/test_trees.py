"""What the terminal shows of a search."""

import contextlib
import itertools
import os
import subprocess

import pytest

from bethink.cli.trees import render
from bethink.events import Node
from cli.test_cli import PROGRAM, as_json, bethink

ASK = (
    "ask",
    "Think",
    "--model",
    "openai:test",
    "--strategy",
    "tot-bfs",
    "--beam",
    "1",
    "--id",
    "r",
)


@pytest.fixture(autouse=True)
def _thinking(server):
    numbers = itertools.count()

    def script(request):
        if "sure, likely" in request["messages"][0]["content"]:
            return "sure" if request["messages"][-1]["content"].endswith("0") else "impossible"
        return f"[red]\x1b[2J idea {next(numbers) % 3}"

    server.script = script


def test_a_tree_is_drawn_with_its_scores_and_fates():
    nodes = [Node("s", "", "Task", None, "chosen"), Node("s", "1", "a", 0.9, "chosen")]
    nodes += [Node("s", "1.1", "b", None, "merged")]
    nodes += [Node("s", str(number), "c", 0.1, "pruned") for number in range(2, 12)]
    assert [line.plain for line in render(nodes, whole=False)] == [
        "  ● Task",
        "  ├─ ● 0.90 a",
        "  │  └─ = b",
        *["  ├─ ✗ 0.10 c"] * 3,
        "  └─ 7 more, pruned or merged",
    ]
    assert len(list(render(nodes, whole=True))) == len(nodes)


def test_a_log_has_each_node_as_it_comes_and_then_the_tree():
    progress = bethink(*ASK).stderr
    assert progress.index("○ 1.00") < progress.index("✗ 0.00")
    assert "● 1.00 [red]\\x1b[2J idea 0" in progress
    assert "\x1b" not in progress
    assert bethink("show", "r").stdout.count("● 1.00") == 3
    assert len(as_json("show", "r")["tree"]) == 10


def test_a_resume_draws_the_whole_tree():
    assert "└─" in bethink(*ASK, "--max-steps", "4").stderr
    assert bethink("resume", "r", "--max-steps", "40").stderr.count("● 1.00") == 3


@pytest.mark.skipif(os.name != "posix", reason="it needs a terminal")
def test_a_terminal_is_redrawn_and_gets_its_cursor_back():
    import pty

    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([*PROGRAM, *ASK], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    hidden, back = shown.index(b"\x1b[?25l"), shown.index(b"\x1b[?25h")
    assert hidden < back < shown.rindex("● 1.00".encode())
