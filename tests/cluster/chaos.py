"""Runs with side effects on three workers, while one is killed, one frozen, and the store crashes.

PYTHONPATH=tests:tests/support python -m cluster.chaos RUNS
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, contextmanager
from functools import partial

from bethink import Store
from bethink.cluster import Cluster
from bethink.core.events import Resumed
from bethink.journal import open_journal
from cluster import fleet
from loopback import ChatServer
from servers import Postgres, Temporal, until

PAYMENTS = 4  # and an answer, which makes five steps
FROZEN_FOR = 15  # seconds; a worker is taken for dead after 10


async def each(work, items):
    places = asyncio.Semaphore(16)

    async def one(item):
        async with places:
            return await work(item)

    return await asyncio.gather(*map(one, items))


async def submit(cluster, id):
    await cluster.asubmit(" ".join(f"pay:{id}.{step}" for step in range(PAYMENTS)), id=id)


def chaos(count, cluster, workers, postgres, *flags):
    ids = [f"{cluster.queue}-{number}" for number in range(count)]
    asyncio.run(each(partial(submit, cluster), ids))
    doomed, sleeper, _ = (workers.start(*flags) for _ in range(3))

    def reach(share):
        until(lambda: fleet.paid().total() >= share * count * PAYMENTS, 600, pause=0.2)

    reach(0.15)
    doomed.kill()
    killed = time.time()
    reach(0.3)
    fleet.freeze(sleeper)
    frozen = time.time()
    time.sleep(FROZEN_FOR)
    fleet.thaw(sleeper)
    reach(0.8)
    postgres.stop()
    crashed_at = fleet.paid().total()
    time.sleep(2)
    postgres.start()
    results = asyncio.run(each(cluster.aresult, ids))

    paid = fleet.paid()
    bills = {id: [f"{id}.{step}" for step in range(PAYMENTS)] for id in ids}
    pauses = [pause for id in ids for pause in _pauses(id)]
    return {
        "statuses": dict(Counter(result.status for result in results)),
        "lost": len({*ids} - {run.id for run in Store().runs()}),
        "paid twice": sum(times > 1 for times in paid.values()),
        "done and not paid": sum(
            not all(map(paid.get, bills[one.id])) for one in results if one.status == "done"
        ),
        "paid after the store's crash": paid.total() - crashed_at,
        "seconds to go on after the kill": [b - killed for a, b in pauses if a <= killed],
        "and after the freeze": [b - frozen for a, b in pauses if killed < a <= frozen + 1],
    }


def _pauses(id):
    """When it last moved, and when another worker took it up."""
    entries = asyncio.run(open_journal(None).read(id))
    return [
        (entries[n - 1].at, e.at) for n, e in enumerate(entries) if isinstance(e.event, Resumed)
    ]


@contextmanager
def rig():
    """The servers and a mock model, in a folder of their own, with the environment set for them."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        Postgres() as postgres,
        Temporal() as temporal,
        ChatServer() as model,
        fleet.Workers() as workers,
    ):
        model.script = fleet.reply
        os.environ["BETHINK_STORE"], os.environ["OPENAI_BASE_URL"] = postgres.new_store(), model.url
        os.environ["TEMPORAL_ADDRESS"] = temporal.address
        yield postgres, temporal, model, workers


def main(count):
    with rig() as (postgres, _, _, workers):
        began = time.monotonic()
        for name, value in chaos(count, Cluster(), workers, postgres).items():
            if isinstance(value, list) and value:
                value = f"{min(value):.1f} to {max(value):.1f}, for {len(value)} runs"
            print(f"{name}: {value}")
        print(f"in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]))
