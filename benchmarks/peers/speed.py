"""What bethink and its peers cost, side by side, against one loopback model.

    python benchmarks/peers/speed.py FOLDER [ROUNDS [NAME...]]

FOLDER keeps their environments. Each figure is from a new process, after a run to warm it, and the
libraries take turns. A step is a model call and a tool's 1 KB result; the last is the answer.
"""

import json
import re
import subprocess
import sys
import time
from collections import defaultdict

from aiohttp import web

from bethink.evals.intervals import mean
from environments import LIBRARIES, python_of, run_script, settings
from mock_server import answer_reply, call_reply, completion, serve


async def respond(request):
    text = await request.text()
    body, steps = json.loads(text), int(re.search(r"Take (\d+) steps", text)[1])
    page = text.count("<page ") + 1
    arguments = json.dumps({"number": page})
    reply = call_reply(body, "read_page", arguments) if page < steps else answer_reply(body, "done")
    return web.json_response(completion(reply, len(text)))


def wall_time(command):
    began = time.monotonic()
    subprocess.run(command, env=settings(), check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def figures(name, folder, url):
    python = python_of(name, folder)
    yield "import, s", wall_time([python, "-c", f"import {LIBRARIES[name][0]}"])
    if name == "bethink":
        yield "import Agent, s", wall_time([python, "-c", "from bethink import Agent"])
        yield "--help, s", wall_time([python.with_name("bethink"), "--help"])
    began = time.monotonic()
    run_script(name, folder, url, "speed_worker.py", 1, 1)
    yield "start to answer, s", time.monotonic() - began
    yield "ms a step, of 10", run_script(name, folder, url, "speed_worker.py", 10, 10)["ms a step"]
    long = run_script(name, folder, url, "speed_worker.py", 100, 1)
    yield "ms a step, of 100", long["ms a step"]
    yield "peak MB", long["MB"]
    if concurrently := run_script(name, folder, url, "speed_worker.py", 5, 200, "at-once"):
        yield "200 at once, s", concurrently["seconds"]


def main(folder, rounds=5, *names):
    url, found = serve(respond), {name: defaultdict(list) for name in names or LIBRARIES}
    for name in found:
        run_script(name, folder, url, "speed_worker.py", 2, 1)  # installs and compiles it
    for _ in range(int(rounds)):
        for name, columns in found.items():
            for column, value in figures(name, folder, url):
                columns[column].append(value)
    for name, columns in found.items():
        print(name)
        for column, estimate in ((column, mean(values)) for column, values in columns.items()):
            print(f"  {column}: {estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
