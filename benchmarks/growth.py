"""How a run's journal, and the time to resume it, grow with its steps. The model is scripted.

    python benchmarks/growth.py

A step is a call with a 1 KB result. Each run stops at its step limit, and is resumed to its answer.
"""

import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from bethink import Agent, Call, tool
from bethink.evals.intervals import mean
from bethink.testing import ScriptedModel

SIZES, REPEATS = (100, 1000), 5


@tool(effect="read")
def read_page(number: int) -> str:
    """Read a page of the ledger."""
    return f"<page {number}> " + "The night shift at the depot went as usual. " * 23


def measure(steps, store):
    model = ScriptedModel([*(Call("read_page", {"number": n}) for n in range(steps)), "so far"])
    Agent(model, [read_page], store=store, max_steps=steps).run("Read on.", id="run")
    agent = Agent(ScriptedModel(["done"]), [read_page], store=store, max_steps=steps + 1)
    began = time.perf_counter()
    assert agent.resume("run").answer == "done"
    seconds = time.perf_counter() - began
    with closing(sqlite3.connect(store)) as db:
        [(size,)] = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return size, seconds


def main(folder):
    measure(2, folder / "warm.db")
    for steps in SIZES:
        found = [measure(steps, folder / f"{steps}-{number}.db") for number in range(REPEATS)]
        size, ms = max(size for size, _ in found), mean([1000 * seconds for _, seconds in found])
        print(f"{steps} steps: {size:,} bytes; {ms.value:.0f} ms ({ms.low:.0f} to {ms.high:.0f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
