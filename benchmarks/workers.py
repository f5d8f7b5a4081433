"""How many runs a second 1, 2 and 4 workers do, against a loopback model that takes 500 ms.

    PYTHONPATH=tests:tests/support python benchmarks/workers.py

A run has four side effects and an answer. The servers, the workers and the model share the machine.
"""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

import psutil
import psycopg

from bethink.cluster import Cluster
from bethink.evals.intervals import mean
from cluster.chaos import each, rig, submit
from cluster.fleet import reply
from servers import until

LATENCY, REPEATS, CONCURRENCIES, COUNTS = 0.5, 3, (5, 100), (1, 2, 4)


def cpu(pids):
    """Seconds, with those of their children."""
    parents = list(map(psutil.Process, pids))
    every = [one for parent in parents for one in (parent, *parent.children())]
    return sum(sum(one.cpu_times()[:4]) for one in every)


def batch(cluster, name, count):
    ids, began = [f"{cluster.queue}-{name}-{number}" for number in range(count)], time.monotonic()
    asyncio.run(each(partial(submit, cluster), ids))
    assert {result.status for result in asyncio.run(each(cluster.aresult, ids))} == {"done"}
    return count / (time.monotonic() - began)


def measure(count, concurrency, servers, workers):
    cluster = Cluster(queue=f"{count}x{concurrency}")
    flags = f"--queue={cluster.queue}", f"--concurrency={concurrency}"
    started = [workers.start(*flags) for _ in range(count)]
    until(lambda: all(log.read_text() for log in Path().glob("worker-*.log")))
    batch(cluster, "warm", count * min(concurrency, 10))
    parts = {"workers": [worker.pid for worker in started], **servers}
    runs = min(3 * count * concurrency, 200)
    before, own = {name: cpu(pids) for name, pids in parts.items()}, time.process_time()
    psutil.cpu_percent()  # the next call gives the share since this one
    rate = mean([batch(cluster, number, runs) for number in range(REPEATS)])
    busy = psutil.cpu_percent()
    spent = {name: cpu(pids) - before[name] for name, pids in parts.items()}
    spent["client and model"] = time.process_time() - own
    memory = max(psutil.Process(worker.pid).memory_info().rss for worker in started) >> 20
    print(
        f"{count} x {concurrency}, {runs} runs: {rate.value:.1f} a second ({rate.low:.1f} to "
        f"{rate.high:.1f}); {busy:.0f}% busy; {memory} MB a worker; CPU ms a run:",
        ", ".join(f"{name} {1000 * s / runs / REPEATS:.0f}" for name, s in spent.items()),
        flush=True,
    )
    for worker in started:
        worker.terminate()
        worker.wait()


def main():
    with rig() as (postgres, temporal, model, workers):
        model.script = lambda request: time.sleep(LATENCY) or reply(request)
        servers = {"PostgreSQL": [postgres.pid], "Temporal": [temporal.process.pid]}
        for concurrency in CONCURRENCIES:
            for count in COUNTS:
                measure(count, concurrency, servers, workers)
        with psycopg.connect(os.environ["BETHINK_STORE"]) as db:
            [(entries, size)] = db.execute(
                "SELECT sum(length) / count(*), (pg_total_relation_size('bethink.entries') "
                "+ pg_total_relation_size('bethink.runs')) / count(*) FROM bethink.runs"
            )
        print(f"A run has {entries} entries, in {size:,} bytes.")


if __name__ == "__main__":
    main()
