"""The tutorial, from an empty folder, with a loopback server in place of the reader's model.

A block that is titled with a file's name is added to that file. An untitled one is run.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from loopback import call

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
NOTE = "A standard order can be returned for 60 days, and an outlet order for 10."


def reply(request):
    """It knows the return policy only if a note tells it."""
    messages = request["messages"]
    if "tools" not in request:
        return f"1. {NOTE}"
    seen, last = json.dumps(messages), messages[-1]
    if last["role"] != "tool":
        orders = re.findall(r"order (\d+)", seen)
        return call("find_order", {"order": int(orders[-1])})
    if "broken. Please" in seen and "Refunded" not in seen:
        return call("refund", {"order": 102, "euros": 40})
    if "How many days" not in seen:
        return "40 euros."
    days = 10 if "outlet" in last["content"] else 60
    return f"{days} days." if NOTE in seen else "I do not know."


@pytest.fixture
def port(server, monkeypatch):
    """Stands in for the first step, and gives a free port."""
    server.script = reply
    Path("bin").mkdir()
    for name, arguments in {"python": "", "bethink": "-m bethink"}.items():
        Path("bin", name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        Path("bin", name).chmod(0o700)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def serve(command, stack):
    process = subprocess.Popen(["sh", "-c", f"exec env {command}"], stderr=subprocess.PIPE)
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process.stderr.readline().decode()  # by then it listens


def run(command):
    done = subprocess.run(["sh", "-ec", command], capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.mark.skipif(not (shutil.which("sh") and shutil.which("curl")), reason="it uses sh and curl")
def test_it_ends_with_a_served_evaluated_and_improved_agent(port):
    text, outputs = TUTORIAL.read_text("utf-8").replace("8000", port), []
    with ExitStack() as stack:
        for title, code in re.findall(r'^```\w+(?: title="(.*?)")?\n(.*?)^```', text, re.M | re.S):
            if title.endswith(".py"):
                with Path(title).open("a") as file:
                    file.write(code)
            elif not title:
                outputs.append(serve(code, stack) if "bethink serve" in code else run(code))

    talked, served, answered, before, improved, after = outputs
    assert talked.startswith("Approving refund(order=102, euros=40)\n40 euros.\n40 euros.\n")
    assert f"http://127.0.0.1:{port}/" in served
    assert json.loads(answered)["choices"][0]["message"]["content"] == "40 euros."
    assert re.search(r"pass\D+ 0(\.0)?%", before) and re.search(r"pass\D+ 100(\.0)?%", after)
    assert re.search(r"before +0(\.0)?%.*\n *after +100(\.0)?%", improved)
    assert NOTE in " ".join(improved.split())
