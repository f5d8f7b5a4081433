"""Every pair of strategies, one inside the other, with a model whose timing and choices are random.

Each run is killed at journal writes, resumed, audited and replayed. Run as a program, with a folder
and a number of rounds, so that it can fork from a process that has no threads. Prints JSON.
"""

import asyncio
import json
import os
import random
import signal
import sys
from itertools import product
from pathlib import Path

from bethink import Agent, Call, Decision, tool
from bethink.events import Observed
from bethink.strategies import NESTING, SIMPLE
from crash_sweep import die_at, in_a_process, lines, note, warm_up
from searching import Slow, is_judging, is_planning, observed, part_in

PAIRS = [f"{outer}({inner})" for outer, inner in product(NESTING, SIMPLE | NESTING)]
KILLS = 3  # of one run


def agent(strategy, seed):
    chance = random.Random(seed)

    @tool(effect="read")
    async def look(shelf: int):
        await asyncio.sleep(chance.random() / 300)
        return f"{chance.randrange(100)} lamps were looked at"

    @tool
    async def pay(invoice: str):
        await asyncio.sleep(chance.random() / 300)
        note("ledger", invoice)
        return f"Paid {invoice}."

    def script(messages):
        if is_judging(messages):
            if "right, wrong" in messages[0].text:
                return chance.choice(["right", "right", "wrong"])
            return chance.choice(["sure", "sure", "likely", "impossible"])
        part, seen = part_in(messages) or "all", observed(messages)
        if is_planning(messages):
            return f"1. {part}-a [needs: none]\n2. {part}-b [needs: none]"
        if "Use the tools" not in messages[0].text or any("looked" not in text for text in seen):
            return f"Answer: {chance.choice('xyz')}"
        paying = [Call("pay", {"invoice": part})] * (1 + 4 * len(seen))
        return chance.choice([Call("look", {"shelf": chance.randrange(3)}), *paying])

    model = Slow(script, lambda: chance.random() / 300)
    return Agent(model, [look, pay], strategy=strategy, store="runs.db", max_steps=5000)


def drive(strategy, seed, point=None):
    if point is not None:
        die_at(point)
    driver = agent(strategy, seed)
    result = driver.run("Pay it", id="r")
    while question := result.question:  # as a person would settle it: by looking at the ledger
        paid = question.call.args["invoice"] in lines("ledger")
        settled = Decision.happened() if paid else Decision.not_happened()
        decision = settled if question.kind == "in_doubt" else Decision.deny()
        result = driver.resume("r", decision, about=question.id)
    return result


def finish_and_audit(strategy, seed):
    result, ledger = drive(strategy, seed), lines("ledger")
    assert result.status in ("done", "stuck"), result.reason
    observed = (event for event in result.trace if isinstance(event, Observed))
    made = [e.call.args["invoice"] for e in observed if (e.call.tool, e.outcome) == ("pay", "made")]
    assert sorted(ledger) == sorted(set(ledger)) == sorted(made)
    replaying = agent(strategy, seed + 1)
    assert replaying.replay("r") == result
    assert (replaying.config.model.prompts, lines("ledger")) == ([], ledger)


def sweep(root, rounds):
    warm_up()
    report = {"runs": 0, "kills": 0, "payments": 0, "failures": []}
    for seed, (_, strategy) in enumerate(product(range(rounds), PAIRS)):
        (root / str(seed)).mkdir()
        os.chdir(root / str(seed))
        chance, codes = random.Random(seed), []
        while len(codes) < KILLS and 0 not in codes:
            point = chance.randrange(2, 14 if strategy.startswith(("plan", "refl")) else 70)
            codes.append(in_a_process(drive, strategy, chance.random(), point))
        if 1 in codes or in_a_process(finish_and_audit, strategy, seed):
            report["failures"].append(f"{seed}: {strategy}")
        report["runs"] += 1
        report["kills"] += codes.count(-signal.SIGKILL)
        report["payments"] += len(lines("ledger"))
    return report


if __name__ == "__main__":
    print(json.dumps(sweep(Path(sys.argv[1]).resolve(), int(sys.argv[2]))))
