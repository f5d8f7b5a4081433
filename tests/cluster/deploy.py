"""Conversations on three workers, while one is killed, all are replaced, and the store crashes.

    PYTHONPATH=tests:tests/support python -m cluster.deploy CONVERSATIONS

A conversation has two turns, each with a payment. The second needs approval. The new release
renames a tool, and changes a description and the instructions. A call that is left in doubt is
settled from the ledger, as a person would.
"""

import asyncio
import sys
import time
from collections import Counter
from pathlib import Path

from bethink import Decision
from bethink.cluster import Cluster
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import metadata_of
from cluster import fleet
from cluster.chaos import rig
from servers import until

DESK = Path(__file__).with_name("desk.py")
AT_ONCE = 60


def start(workers, release=1):
    return workers.start(f"--deps={DESK}:deps", agent=DESK, RELEASE=str(release))


async def turn(cluster, verb, id, after, doubts):
    result = await cluster.arun(f"!{verb} {id}", id=id, after=after)
    while question := result.question:
        decision = Decision.approve()
        if question.kind == "in_doubt":
            doubts.append(id)
            is_paid = fleet.paid()[id]
            decision = Decision.happened(f"Paid {id}.") if is_paid else Decision.not_happened()
        await cluster.aresume(id, decision, about=question.id)
        result = await cluster.aresult(id)
    return result


def disturb(count, workers, postgres):
    def reach(share):
        until(lambda: fleet.paid().total() >= share * 2 * count, 900, pause=0.2)

    doomed, *others = (start(workers) for _ in range(3))
    reach(0.1)
    doomed.kill()
    for old in others:
        reach(0.2)
        start(workers, release=2)
        old.terminate()
        old.wait()
    reach(0.7)
    postgres.stop()
    time.sleep(2)
    postgres.start()


def rolling_deploy(count, cluster, workers, postgres):
    doubts, places = [], asyncio.Semaphore(min(AT_ONCE, count // 4))

    async def converse(name):
        async with places:
            first = await turn(cluster, "pay", f"{name}.1", None, doubts)
            return [first, await turn(cluster, "big", f"{name}.2", first.id, doubts)]

    async def everything():
        talks = (converse(f"{cluster.queue}-{number}") for number in range(count))
        return await asyncio.gather(asyncio.to_thread(disturb, count, workers, postgres), *talks)

    turns = [result for talk in wait_for(everything())[1:] for result in talk]
    releases, paid = Counter(metadata_of(one)["release"] for one in turns), fleet.paid()
    return {
        "turns done": sum(one.answer == f"Paid {one.id}." for one in turns),
        "paid twice": sum(times > 1 for times in paid.values()),
        "not paid": sum(not paid[one.id] for one in turns),
        "in doubt on the way": len(doubts),
        "turns ended by each release": {release: releases[release] for release in "12"},
    }


if __name__ == "__main__":
    with rig() as (postgres, _, _, workers):
        began = time.monotonic()
        for name, value in rolling_deploy(int(sys.argv[1]), Cluster(), workers, postgres).items():
            print(f"{name}: {value}")
        print(f"in {time.monotonic() - began:.0f} s")
