"""Seeded schedules of a conversation in which everything goes wrong, each audited for its payments.

A schedule has three turns, under a random strategy. The model pays some invoices itself, and hands
others to a specialist or to a program. It asks for payments again, and may loop. The bank loses
requests and replies. The process is killed at journal writes, and inside the tool. A person settles
each doubt by reading the bank's ledger, approves each new payment, and denies each repeat.

Run as a program, so that it can fork from a process that has no threads. Prints JSON.

    python tests/support/effects_sweep.py FOLDER SCHEDULES [FIRST_SEED]
"""

import json
import os
import random
import re
import shutil
import signal
import sys
from collections import Counter
from importlib import import_module
from itertools import takewhile
from pathlib import Path

from bethink import Agent, Call, CodeMode, Decision, Store, ToolError, tool
from bethink.events import Observed
from bethink.testing import ScriptedModel
from crash_sweep import die_at, in_a_process, lines, note, warm_up

TURNS, KILLS = 3, 3
STRATEGIES = ["react", "react", "act", "reflexion", "lats", "plan"]
PROGRAM = """
for invoice in {}:
    try:
        print(pay(invoice))
    except RuntimeError as error:
        print(error)
"""


def invoices(seed, turn):
    return [f"inv{turn}{part}" for part in "abc"[: random.Random(f"{seed} {turn}").randint(1, 3)]]


def agent(seed, *, may_die):
    chance, settings = random.Random(f"{seed} {len(lines('events'))}"), random.Random(seed)
    strategy, repeats = settings.choice(STRATEGIES), settings.choice([0, 0.3, 0.6])
    once, approval = settings.choice([None, None, True]), settings.random() < 0.3
    has_code = settings.random() < 0.3

    def reconcile(invoice: str):
        return f"Paid {invoice}." if invoice in lines("ledger") else None

    async def pay(invoice: str):
        fault = chance.choice(["none"] * 6 + ["refused", "request", "reply", "kill"])
        note("events", fault)
        if fault == "refused":
            raise ToolError("The bank is closed.")
        if fault != "request":
            note("ledger", invoice)
        if fault == "kill" and may_die:
            os.kill(os.getpid(), signal.SIGKILL)
        if fault in ("request", "reply"):
            raise ConnectionResetError
        return f"Paid {invoice}."

    def script(messages, tools):
        text = "\n".join(message.text for message in messages)
        if "Use the tools" not in messages[0].text:  # a planner or a judge, or the plan's answer
            return "1. Pay [needs: none]" if "plan it" in text else "Answer: sure, right"
        due = re.findall(r'(?<!")Due: ([\w ]+)', text)[-1].split()
        unpaid = [one for one in due if f"Paid {one}." not in text]
        paid = sorted(set(re.findall(r"Paid (inv\w+)\.", text)))
        if paid and chance.random() < repeats:
            latest = takewhile(lambda message: message.role != "assistant", reversed(messages))
            if not any("not made again" in message.text for message in latest):
                unpaid.insert(0, chance.choice(paid))
            else:  # to insist on an older one would be to ask for a repeat on purpose
                return Call("pay", {"invoice": lines("ledger")[-1]})
        if unpaid and has_code and len(tools) > 1 and chance.random() < 0.7:
            return Call("run_code", {"code": PROGRAM.format(unpaid)})
        calls = [
            Call("clerk", {"task": f"Due: {one}."})
            if chance.choice(tools) == "clerk"
            else Call("pay", {"invoice": one})
            for one in unpaid
        ]
        return calls or " ".join(f"Paid {one}." for one in due)

    paying = tool(
        pay, once=once, approval=approval, **settings.choice([{}, {"reconcile": reconcile}])
    )
    clerk = Agent(ScriptedModel(lambda sent: script(sent, ["pay"])), [paying])
    model = ScriptedModel(lambda sent: script(sent, ["pay", "pay", "clerk"]))
    tools = [paying, clerk.as_tool("clerk", "Pays.")]
    tools += [CodeMode([paying])] if has_code else []
    return Agent(model, tools, strategy=strategy, store="runs.db", max_steps=2000)


def converse(seed, point=None):
    if point is not None:
        die_at(point)
    worker = agent(seed, may_die=point is not None)
    for turn in range(TURNS):
        task, after = f"Due: {' '.join(invoices(seed, turn))}.", str(turn - 1) if turn else None
        result = worker.run(task, id=str(turn), after=after)
        while question := result.question:
            note("events", question.kind)
            invoice = question.call.args["invoice"]
            is_paid = invoice in lines("ledger")
            if question.kind == "in_doubt":
                decision = Decision.happened(f"Paid {invoice}.") if is_paid else None
            else:
                # Another specialist's call may be in doubt, and is settled by its own question.
                is_unknown = "unknown outcome" in question.text
                is_repeat = is_unknown or "was made before" in question.text
                assert is_unknown or is_repeat == is_paid
                decision = Decision.deny(f"Paid {invoice}.") if is_repeat else Decision.approve()
                note("events", "repeat" * is_repeat)
            result = worker.resume(
                result.id, decision or Decision.not_happened(), about=question.id
            )
        note("endings", result.status)


def finish_and_audit(seed):
    converse(seed)
    ledger, store = lines("ledger"), Store("runs.db")
    events = [event for run in store.runs() for event in store.result(run.id).trace]
    outcomes = [e for e in events if isinstance(e, Observed) and e.call.tool == "pay"]
    recorded = [e.call.args["invoice"] for e in outcomes if e.outcome == "made"]
    assert sorted(ledger) == sorted(set(ledger)) == sorted(recorded)
    for turn, status in enumerate(lines("endings")[-TURNS:]):
        assert status in ("done", "stuck")
        assert status == "stuck" or set(invoices(seed, turn)) <= set(ledger)
    programs = (e for e in events if isinstance(e, Observed) and e.call.tool == "run_code")
    note("events", "program\n" * len(list(programs)))
    note("events", "repeat\n" * sum(e.outcome == "repeat" for e in outcomes))


def sweep(root, schedules, first=0):
    warm_up()
    import_module("bethink.tools.code_mode.interpreter")
    report, failures = Counter(), []
    for seed in range(first, first + schedules):
        (folder := root / str(seed)).mkdir()
        os.chdir(folder)
        chance, codes = random.Random(seed), []
        while len(codes) < KILLS and 0 not in codes:
            codes.append(in_a_process(converse, seed, chance.randrange(2, 60)))
        has_failed = 1 in codes or in_a_process(finish_and_audit, seed)
        events = Counter(lines("events"))
        report.update(
            schedules=1,
            kills=codes.count(-signal.SIGKILL),
            payments=len(lines("ledger")),
            lost=events["request"] + events["reply"],
            repeats=events["repeat"],
            programs=events["program"],
            stuck=lines("endings")[-TURNS:].count("stuck"),
        )
        failures += [seed] if has_failed else []
        has_failed or shutil.rmtree(folder)
    return {**report, "failures": failures}


if __name__ == "__main__":
    print(json.dumps(sweep(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))))
