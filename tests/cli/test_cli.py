"""The real program, against a loopback server."""

import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from bethink import Agent, Call, ask_user
from bethink.testing import ScriptedModel
from loopback import call, error

pytestmark = pytest.mark.skipif(
    os.name != "posix", reason="it uses a shell, signals and a terminal"
)

PROGRAM = [sys.executable, "-m", "bethink"]
ASK = ("ask", "Pay it", "--model", "openai:test", "--tools", "tools.py", "--id", "r")
TOOLS = """
import os, pathlib, time, bethink

def pay(amount: int):
    print("noise")
    os.system("echo more noise")
    with open("ledger", "a") as ledger:
        ledger.write(f"{amount}\\n")
    while pathlib.Path("hang").exists():
        time.sleep(0.05)
    return "Paid."

at_once = bethink.tool(pay)
with_approval = bethink.tool(pay, name="pay_big", approval=True)
"""


@pytest.fixture(autouse=True)
def _tools(_alone, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    Path("tools.py").write_text(TOOLS)


def bethink(*args, input="", **options):
    return subprocess.run([*PROGRAM, *args], capture_output=True, text=True, input=input, **options)


def as_json(*args, code=0, **options):
    done = bethink(*args, "--json", **options)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def ledger():
    return Path("ledger").read_text().split()


def test_a_run_from_ask_to_delete(server):
    Path("lamp.md").write_text("# Lamp\nThe lamp costs 40 euros.")
    server.script = [
        call("search", {"query": "lamp"}, text="Look."),
        call("pay", {"amount": 40}),
        "40",
    ]
    done = bethink(*ASK, "--docs", "lamp.md")
    assert (done.returncode, done.stdout) == (0, "40\n")
    assert all(part in done.stderr for part in ("Look.", "Step 2", "tokens in", "Lamp (lamp.md)"))
    assert 'search(query="lamp")' in bethink("show", "r").stdout
    shown = as_json("show", "r")
    assert (shown["status"], len(shown["steps"]), shown["usage"]["model_calls"]) == ("done", 3, 3)
    assert as_json("replay", "r") == shown
    assert "diverges" in bethink("replay", "r", "--instructions", "Be curt.").stderr
    assert as_json("fork", "r", "--step", "2", "--observation", "No.", "--id", "f")["id"] == "f"
    assert server.last_sent == "No."
    assert as_json("delete", "r") == {"deleted": ["r"]}
    assert [run["id"] for run in as_json("runs")["runs"]] == ["f"]
    assert ledger() == ["40"]


def test_approval_from_another_folder_with_no_other_setting(server, tmp_path, monkeypatch):
    server.script = [call("pay_big", {"amount": 40}), "Paid."]
    assert as_json(*ASK, code=1)["status"] == "waiting"
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert (
        as_json("resume", "r", "--edit", '{"amount": 25}', cwd=tmp_path.parent)["status"] == "done"
    )
    assert ledger() == ["25"]


def test_a_printed_command_decides_only_the_question_that_was_shown(server):
    server.script = [call("pay_big", {"amount": 1}), call("pay_big", {"amount": 9999}), "Paid."]

    def printed(done, decision):
        return shlex.split(re.search(rf"bethink (resume .* {decision})", done.stderr)[1])

    approve = printed(asked := bethink(*ASK), "--approve")
    assert "From no source: amount" in asked.stderr
    assert bethink(*approve).returncode == 1
    again = bethink(*approve)
    assert (again.returncode, "9999" in again.stderr, ledger()) == (2, True, ["1"])
    assert (bethink(*printed(again, "--deny")).returncode, ledger()) == (0, ["1"])


def test_a_run_that_a_program_began_is_shown_with_a_call_and_no_command():
    asking = ScriptedModel([Call("ask_user", {"question": "Which?"})])
    question = Agent(asking, [ask_user]).run("Ship it", id="r").question
    shown = " ".join(bethink("show", "r").stdout.split())
    assert f"agent.resume('r', decision, about='{question.id}')" in shown
    assert "bethink resume" not in shown


def test_at_a_terminal_it_just_asks(server):
    server.script = [call("pay_big", {"amount": 40}), "Paid."]
    keyboard, terminal = os.openpty()
    os.write(keyboard, b'what\ne\n{"amount": "x"}\ne\n{"amount": 5}\n')
    done = subprocess.run([*PROGRAM, *ASK], stdin=terminal, stderr=terminal, timeout=120)
    os.close(terminal)
    os.close(keyboard)
    assert (done.returncode, ledger()) == (0, ["5"])


def test_a_second_ctrl_c_in_a_payment_leaves_it_in_doubt(server):
    server.script = [call("pay", {"amount": 40}), "Paid."]
    Path("hang").touch()
    process = subprocess.Popen(
        [*PROGRAM, *ASK],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    while process.poll() is None and not (Path("ledger").exists() and ledger()):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):  # the first lets the payment finish
        process.wait(1)
    process.send_signal(signal.SIGINT)
    assert "bethink resume r" in process.communicate()[1]
    assert process.returncode == 130
    assert as_json("resume", "r", code=1)["status"] == "in_doubt"
    assert as_json("resume", "r", "--happened")["status"] == "done"
    assert (ledger(), len(server.requests)) == (["40"], 2)


def test_a_check_reads_the_answer_and_its_output_is_feedback(server):
    server.script = ["$(touch hacked)", "right"]
    assert (
        as_json(*ASK, "--check", "grep -q right || { echo Not yet; exit 1; }")["answer"] == "right"
    )
    assert "Not yet" in server.last_sent
    assert not Path("hacked").exists()


def test_a_resume_with_a_higher_limit(server):
    server.script = [call("pay", {"amount": 1}), "Perhaps.", "Paid."]
    limits = ("--max-steps", "1", "--max-cost", "1", "--price", "1,2")
    assert as_json(*ASK, *limits, code=1)["best_effort"]
    resumed = as_json("resume", "r", "--max-steps", "5")
    assert (resumed["answer"], resumed["usage"]["cost"] > 0) == ("Paid.", True)


def test_chat_keeps_the_conversation(server, monkeypatch):
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    server.script = ["One.", "Two."]
    assert bethink("chat", input="First?\n\nSecond?\n").stdout == "One.\nTwo.\n"
    assert [m["content"] for m in server.requests[1]["messages"][1:]] == [
        "First?",
        "One.",
        "Second?",
    ]


def test_text_stays_text(server):
    server.script = ["\x1b[2J[red]x[/bold]\r"]
    assert bethink(*ASK).stdout == "\\x1b[2J[red]x[/bold]\n"


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["ask", "?", "--model", "openai:test"], "OPENAI_API_KEY"),
        (["ask", "?", "--model", "local:missing.gguf"], "missing.gguf"),
        (["ask", "?", "--docs", "nowhere"], "nowhere"),
        (["ask", "?", "--tools", "broken.py"], "broken.py, line 2: ModuleNotFoundError"),
        (["resume", "nobody"], "no run 'nobody'"),
        (["eval", "hotpotqa", "--data", "tools.py"], "not JSON at line 2"),
    ],
)
def test_what_is_missing_is_one_line(args, named):
    Path("broken.py").write_text("\nimport not_installed")
    done = bethink(*args)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert named in done.stderr


def test_eval_scores_resumes_and_hides_the_answer_key(server):
    page = [["Ely", ["Ely is a city."]]]
    records = [
        {"_id": f"q{n}", "question": f"Q{n}?", "answer": "the Ouse", "context": page}
        for n in range(4)
    ]
    Path("dev.json").write_text(json.dumps(records))
    command = ("eval", "hotpotqa", "--data", "dev.json", "--model", "openai:test", "--id", "e")
    command += ("--concurrency", "1")
    server.script = [error(404, "No such model")]
    assert "No such model" in as_json(*command, code=2)["error"]
    server.script = [call("search", {"query": "Ely"}), "ouse.", "Great ouse", "Cam"]
    server.requests.clear()
    as_json(*command, "--limit", "2")
    report = as_json(*command)
    assert [(item["id"], item["answer"]) for item in report["items"]][:2] == [
        ("q0", "ouse."),
        ("q1", "Great ouse"),
    ]
    assert (report["exact_match"], report["f1"]) == (0.25, pytest.approx((1 + 2 / 3) / 4))
    assert report["intervals"]["exact_match"] == pytest.approx([0.0456, 0.6994], abs=1e-4)
    assert len(server.requests) == 5
    assert "Ely is a city." in str(server.requests)
    assert "Ouse" not in str(server.requests)


def test_an_mcp_server_is_opened_again_on_resume_and_may_take_a_built_in_name(server):
    Path("clock.py").write_text(
        "from mcp.server import MCPServer\n"
        "app = MCPServer('clock')\n"
        "@app.tool()\n"
        "def today() -> str:\n"
        "    return 'Leap day'\n"
        "app.run()\n"
    )
    config = {"mcpServers": {"second": {"command": sys.executable, "args": ["clock.py"]}}}
    Path("servers.json").write_text(json.dumps(config))
    server.script = [call("today", {}), error(402, "no credit"), call("second__today", {}), "ok"]
    servers = ("--mcp", f"'{sys.executable}' clock.py", "--mcp", "servers.json")
    assert bethink(*ASK, *servers).returncode == 1
    steps = json.loads(bethink("resume", "r", "--json").stdout)["steps"]
    assert [step["observations"][0]["text"] for step in steps[:2]] == ["Leap day"] * 2


def test_a_database_and_any_toolset_are_offered(server):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript("CREATE TABLE lamps (price); INSERT INTO lamps VALUES (41)")
    Path("more.py").write_text(
        "from bethink import CodeMode, Database\n"
        "code = CodeMode([Database('shop.db', prefix='inner_')])\n"
        "own = Database('shop.db', prefix='own_')"
    )
    server.script = [call("query", {"sql": "SELECT price + 1 FROM lamps"}), "42"]
    as_json("ask", "Go", "--model", "openai:test", "--db", "shop.db", "--tools", "more.py")
    offered = {one["function"]["name"] for one in server.requests[0]["tools"]}
    assert offered >= {"query", "own_query", "run_code"} and "[[42]]" in server.last_sent
