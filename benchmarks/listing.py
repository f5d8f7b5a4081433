"""How long `Store.runs` takes among 100,000 runs, on an idle machine.

python benchmarks/listing.py [EMPTY_STORE]
"""

import asyncio
import statistics
import sys
import time
from dataclasses import replace

from bethink import Agent, Store
from bethink.testing import ScriptedModel

SIZE, QUERIES = 100_000, 30


async def fill(journal):
    """Conversations of ten turns by 1,000 users. In 100 runs one waits, and one is a specialist."""
    await Agent(ScriptedModel(["ok"]), store=journal).arun("Where is my lamp?", id="model")
    first, *_, last = await journal.read("model")
    for n in range(SIZE):
        start = replace(
            first.event,
            conversation=f"r{n - n % 10}",
            parent=f"r{n - 1}" if n % 100 == 9 else None,
            metadata={"user": n // 10 % 1000, "app": "desk"},
        )
        end = replace(last.event, status="waiting" if n % 100 == 8 else "done")
        async with journal.drive(f"r{n}") as write:
            await write(replace(first, event=start, at=n), replace(last, event=end))


def main(location=":memory:"):
    store = Store(location)
    asyncio.run(fill(store.journal))
    for conditions in (
        {},
        {"before": "r500"},
        {"status": "waiting"},
        {"status": ["done", "waiting"]},
        {"since": 500, "until": 600},
        {"since": 500},
        {"until": 90_000},
        {"metadata": {"user": 7}},
        {"metadata": {"app": "desk"}},
        {"metadata": {"app": "desk", "user": 7}, "status": "done"},
        {"conversation": "r500", "status": "done", "parent": ""},
        {"parent": "r508"},
    ):
        times = []
        for _ in range(QUERIES):
            started = time.perf_counter()
            found = store.runs(50, **conditions)
            times.append(1000 * (time.perf_counter() - started))
        spread = f"{statistics.median(times):.1f} ms ({min(times):.1f} to {max(times):.1f})"
        print(f"{conditions}: {len(found)} runs in {spread}")


if __name__ == "__main__":
    main(*sys.argv[1:])
