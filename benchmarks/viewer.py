"""How long each page of the viewer takes, and how much memory a large eval needs.

    python benchmarks/viewer.py [STORE]

A scripted model makes the runs, in a temporary store or once in STORE. Run it on an idle machine.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from html import unescape
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import sync_playwright

import bethink
from bethink import Agent, Call, Lats, Store, evals
from bethink.evals.intervals import mean
from bethink.testing import ScriptedModel

RUNS, CASES, STEPS, TURNS, BRANCHES, LEVELS, LOADS = 10_000, 100, 1000, 300, 20, 21, 5
ANSWER = "It is **a fox**.\n\n- It is quick and brown.\n- It jumps over the lazy dog."
numbers = count()


@bethink.tool(effect="read")
def page(number: int):
    return f"Page {number}. " + "The quick brown fox jumps over the lazy dog. " * 40


class UnloggedModel(ScriptedModel):
    async def complete(self, prompt):
        self.prompts.clear()
        return await super().complete(prompt)


def reader(store, steps, **options):
    def reply(sent):
        since_the_task = next(n for n, one in enumerate(reversed(sent)) if one.role == "user")
        return ANSWER if since_the_task >= 2 * steps else Call("page", {"number": next(numbers)})

    return Agent(UnloggedModel(reply), [page], store=store, max_steps=5000, **options)


def megabytes():
    return f"{psutil.Process().memory_info().rss / 2**20:.0f} MB"


def evaluate(store, name, size):
    def measure(row):
        if (ended := next(graded)) in (1000, RUNS):
            print(f"Memory after {ended:,} cases: {megabytes()}")

    graded = count(1)
    cases = [evals.Case(f"Question {n}?", "fox" if n % 5 else "cat") for n in range(size)]
    agent = reader(store, steps=int(size < RUNS))  # a tool call in each would double the set-up
    return evals.evaluate(agent, cases, id=name, concurrency=8, on_graded=measure)


def fill(store):
    report = evaluate(store, "many", RUNS)
    print(f"Memory with its report of {len(report.items):,} rows: {megabytes()}")
    for name in ("before", "after"):
        evaluate(store, name, CASES)
    reader(store, STEPS).run("Read on", id="long")
    search = Lats(branches=BRANCHES, beam=5, search="bfs", expansions=None, judge=lambda _: 0.5)
    reader(store, LEVELS, strategy=search).run("Look around", id="tree")
    agent, last = reader(store, 1), None
    for turn in range(1, TURNS + 1):
        last = agent.run(f"And on page {turn}?", id=f"turn-{turn}", after=last).id


def pages(store, url):
    """Each page's name and address. It is lazy, since finding a link loads the page that has it."""

    def last_link(path, to):
        return unescape(re.findall(rf'href="/({to}\?[^"]*)', fetch(url + path))[-1])

    yield f"The list of {len(Store(store).runs()):,} runs", ""
    yield "Those that did not succeed", "?outcome=unsuccessful"
    yield "A search of them", "?q=question+fox"
    yield "A run of 2 steps", "run?id=turn-1"
    yield f"A conversation of {TURNS} turns", f"conversation?id=turn-{TURNS // 2}"
    yield "The prompt of its last step", last_link(f"run?id=turn-{TURNS}", "prompt")
    yield f"A run of {len(Store(store).result('long').steps):,} steps", "run?id=long"
    yield f"A tree of {len(Store(store).result('tree').tree):,} nodes", "run?id=tree"
    yield "One of its nodes", last_link("run?id=tree", "node")
    yield "The list of evals", "evals"
    yield f"An eval of {RUNS:,} cases", "eval?id=many"
    yield f"Two evals of {CASES} cases, compared", "compare?before=before&after=after"


def fetch(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def load(tab, url, server):
    """Milliseconds to the first frame and to the end of the response, and of the server's CPU."""
    tab.goto("about:blank")
    before = cpu_seconds(server)
    assert tab.goto(url).ok
    painted, answered = tab.evaluate(
        """new Promise((done) => requestAnimationFrame(() => setTimeout(() => {
            const [{ requestStart, responseEnd }] = performance.getEntriesByType("navigation");
            done([performance.now() - requestStart, responseEnd - requestStart]);
        })))"""
    )
    return painted, answered, 1000 * (cpu_seconds(server) - before)


def interval(values):
    found = mean(list(values))
    return f"{found.value:.0f} ({found.low:.0f} to {found.high:.0f})"


def measure(store):
    command = [sys.executable, "-m", "bethink", "view", "--store", store, "--json"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as viewer,
        sync_playwright() as playwright,
    ):
        try:
            url = json.loads(viewer.stdout.readline())["url"]
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            print(f"\nMilliseconds. Later loads: the mean of {LOADS}, with its 95% interval.")
            print("| Page | First load | Later loads | Their response | Their CPU in the server |")
            for name, path in pages(store, url):
                first, *later = [load(tab, url + path, viewer.pid) for _ in range(LOADS + 1)]
                means = " | ".join(map(interval, zip(*later, strict=True)))
                print(f"| {name} | {first[0]:.0f} | {means} |", flush=True)
        finally:
            viewer.terminate()


if __name__ == "__main__":
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        store = sys.argv[1] if sys.argv[1:] else f"{folder}/runs.db"
        if not Path(store).exists():
            fill(store)
        measure(store)
    print(f"\nIt took {time.monotonic() - began:.0f} s, with {time.process_time():.0f} s of CPU.")
