"""Kill a real process on each side of each journal write of a run, resume it, and audit.

Run as a program, so that it can fork from a process that has no threads. Prints JSON.
With a second argument N, only every Nth point is tried.
"""

import asyncio
import json
import os
import signal
import sys
import traceback
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

from bethink import Agent, Call, Decision, Store, tool
from bethink.journal import codec
from bethink.journal.sqlite import SqliteJournal
from bethink.testing import ScriptedModel

STEPS = 22
PAYMENTS = [f"{step}{part}" for step in range(STEPS) for part in ("ab" if step % 4 == 0 else "a")]


def note(file, line):
    with Path(file).open("a") as log:
        log.write(f"{line}\n")


def lines(file):
    return Path(file).read_text().split() if Path(file).exists() else []


@tool
async def pay(invoice: str):
    note("ledger", invoice)
    return f"Paid {invoice}."


def script(messages):
    step = sum(message.role == "assistant" for message in messages)
    note("requests", step)
    actions = [f'Action: pay("{one}")' for one in PAYMENTS if one[:-1] == str(step)]
    return "\n".join([f"Thought: Step {step}.", *actions]) if actions else "All paid."


def agent():
    return Agent(ScriptedModel(script), [pay], store="runs.db")


def die_at(point):
    moments, drive = count(), SqliteJournal.drive

    def moment():
        if next(moments) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    @asynccontextmanager
    async def doomed(journal, run_id):
        async with drive(journal, run_id) as write:

            async def watched(*entries, **options):
                moment()
                await write(*entries, **options)
                moment()

            yield watched

    SqliteJournal.drive = doomed


def run_and_die_at(point):
    die_at(point)
    agent().run("Pay them all", id="r")


def resume_and_audit():
    finished = len(Store("runs.db").result("r").steps) if Store("runs.db").runs() else 0
    asked = len(lines("requests"))
    result = agent().run("Pay them all", id="r")
    while result.status == "in_doubt":  # as a person would settle it: by looking at the ledger
        note("doubts", invoice := result.question.call.args["invoice"])
        paid = invoice in lines("ledger")
        settled = Decision.happened() if paid else Decision.not_happened()
        result = agent().resume("r", settled, about=result.question.id)
    assert (result.status, len(result.steps)) == ("done", STEPS + 1)
    assert sorted(lines("ledger")) == sorted(PAYMENTS)
    assert [call.args["invoice"] for step in result.steps for call in step.calls] == PAYMENTS
    assert lines("requests")[asked:] == [str(step) for step in range(finished, STEPS + 1)]


def in_a_process(function, *args):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        function(*args)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def warm_up():
    """Import and build here, once, what each forked process would otherwise build for itself."""
    for kind in codec.KINDS:
        codec._adapter(kind)
    for strategy in ("plan", "lats", "reflexion"):
        model = ScriptedModel([Call("_nothing", {}), *["1. sure"] * 40])
        asyncio.run(Agent(model, [_nothing], strategy=strategy, store=":memory:").arun("Warm up"))


async def _nothing():
    return "Nothing"


def sweep(root, stride=1):
    warm_up()
    failures, doubts = [], 0
    for point in count(0, stride):
        (root / str(point)).mkdir()
        os.chdir(root / str(point))
        if in_a_process(run_and_die_at, point) != -signal.SIGKILL:
            return {"kill_points": point // stride, "in_doubt": doubts, "failures": failures}
        failures += [point] if in_a_process(resume_and_audit) else []
        doubts += bool(lines("doubts"))
    raise AssertionError


if __name__ == "__main__":
    print(json.dumps(sweep(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))))
