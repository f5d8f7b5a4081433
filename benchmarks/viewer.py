"""How long the viewer takes to open large things in Chromium, and the runner's memory.

    python benchmarks/viewer.py STORE

The runs are made once, in the store, by a scripted model. The memory is measured as they are made,
so for that give a new store. Run it on an idle machine.
"""

import json
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

import bethink
from bethink import Agent, Call, Lats, Store, evals
from bethink.evals.intervals import mean
from bethink.testing import ScriptedModel

RUNS, STEPS, BRANCHES, LEVELS, LOADS = 10_000, 1000, 20, 21, 10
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
        is_through = sum(message.role == "tool" for message in sent) >= steps
        return "A fox." if is_through else Call("page", {"number": next(numbers)})

    return Agent(UnloggedModel(reply), [page], store=store, max_steps=5000, **options)


def run_many(store, on_graded=None):
    cases = [
        evals.Case(f"Question {n}: which animal?", "fox" if n % 5 else "cat") for n in range(RUNS)
    ]
    return evals.evaluate(reader(store, 1), cases, id="many", concurrency=8, on_graded=on_graded)


def memory(store):
    def measure(row):
        if (ended := next(graded)) % 1000 == 0:
            print(f"after {ended:6,} cases: {psutil.Process().memory_info().rss / 2**20:.0f} MB")

    graded = count(1)
    report = run_many(store, measure)
    held = psutil.Process().memory_info().rss / 2**20
    print(f"with the report of {len(report.items):,} rows read back: {held:.0f} MB")


def pages(store):
    long = reader(store, STEPS).run("Read on", id="long")
    search = Lats(branches=BRANCHES, beam=5, search="bfs", expansions=None, judge=lambda _: 0.5)
    wide = reader(store, LEVELS, strategy=search).run("Look around", id="tree")
    paths = {
        f"a list of {len(Store(store).runs()):,} runs": "",
        f"a run of {len(long.steps):,} steps": "run?id=long",
        f"a tree of {len(wide.tree):,} nodes": "run?id=tree",
        f"an eval of {RUNS:,} cases": "eval?id=many",
    }
    command = [sys.executable, "-m", "bethink", "view", "--store", store, "--json"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as viewer,
        sync_playwright() as playwright,
    ):
        url = json.loads(viewer.stdout.readline())["url"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, path in paths.items():
            took = mean([seconds_to_paint(tab, url + path) for _ in range(LOADS)])
            print(f"{name}: {took.value:.2f} s ({took.low:.2f} to {took.high:.2f})")
        viewer.terminate()


def seconds_to_paint(tab, url):
    tab.goto("about:blank")
    started = time.perf_counter()
    assert tab.goto(url).ok
    tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    return time.perf_counter() - started


if __name__ == "__main__":
    if not Path(sys.argv[1]).exists():
        memory(sys.argv[1])
    pages(sys.argv[1])
