"""What bethink and its peers cost, side by side, against one loopback model.

    python benchmarks/peers/speed.py FOLDER [ROUNDS [NAME...]]

FOLDER keeps their environments. Each figure is from a new process, after a run to warm it, and the
libraries take turns. A step is a model call and a tool's 1 KB result; the last is the answer.
"""

import json
import re
import sys
import time
from collections import defaultdict
from functools import partial

from aiohttp import web

from bethink.evals.intervals import mean
from environments import LIBRARIES, run_script
from mock_server import answer_reply, call_reply, completion, serve

CASES = {  # what is measured, and the worker's arguments
    "ms a step, in runs of 10": ("ms a step", 10, 10),
    "ms a step, in a run of 100": ("ms a step", 100, 1),
    "ms a step, in 100 turns of 2": ("ms a step", 2, 100, "turns"),
    "ms a step, with 50 tools": ("ms a step", 10, 5, "alone", 50),
    "s for 200 runs of 5 at once": ("seconds", 5, 200, "at-once"),
}
arrivals = []


async def respond(request):
    arrivals.append(time.monotonic())
    text = await request.text()
    body, steps = json.loads(text), max(map(int, re.findall(r"Take (\d+) steps", text)))
    page = text.count("<page ") + 1
    arguments = json.dumps({"number": page})
    reply = call_reply(body, "read_page", arguments) if page < steps else answer_reply(body, "done")
    return web.json_response(completion(reply, len(text)))


def figures(work):
    arrivals.clear()
    began = time.monotonic()
    work(1, 1)
    yield "s from start to the first request", arrivals[0] - began
    for column, (unit, *arguments) in CASES.items():
        if found := work(*arguments):
            yield column, found[unit]
            if arguments == [100, 1]:
                yield "peak MB, in a run of 100", found["MB"]


def main(folder, rounds=5, *names):
    url, found = serve(respond), {name: defaultdict(list) for name in names or LIBRARIES}
    workers = {name: partial(run_script, name, folder, url, "speed_worker.py") for name in found}
    for work in workers.values():
        work(2, 1)  # installs and compiles it
    for number in range(1, int(rounds) + 1):
        for name, columns in found.items():
            for column, value in figures(workers[name]):
                columns[column].append(value)
        print(f"After {number} of {rounds} rounds", flush=True)
        report(found)


def report(found):
    for name, columns in found.items():
        for column, one in ((column, mean(values)) for column, values in columns.items()):
            print(f"  {name}, {column}: {one.value:.2f} ({one.low:.2f} to {one.high:.2f})")
    sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
