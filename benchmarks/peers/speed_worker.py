"""Run in a library's environment by speed.py: speed_worker.py NAME STEPS RUNS [MODE [TOOLS]]

MODE is `alone`, `at-once`, or `turns` for one conversation.
"""

import asyncio
import json
import re
import sys
import time
from pathlib import Path
from types import FunctionType

from libraries import build

FILLER = "The night shift at the depot went as usual. " * 23
read = []


def read_page(number: int) -> str:
    """Read a page of the ledger.

    Args:
        number: Which page.
    """
    read.append(number)
    return f"<page {number}> {FILLER}"


def copy_of(function, name):
    copy = FunctionType(function.__code__, function.__globals__, name)
    copy.__qualname__, copy.__annotations__ = name, function.__annotations__
    copy.effect = function.effect
    return copy


def main(name, steps, runs, mode="alone", tools=1):
    read_page.effect = "read"
    others = [copy_of(read_page, f"read_annex_{number}") for number in range(1, int(tools))]
    run, arun, follow_up = build(name, [read_page, *others], 9999)
    task, steps, runs = f"Take {steps} steps.", int(steps), int(runs)
    if not {"alone": run, "at-once": arun, "turns": follow_up}[mode]:
        return None

    async def concurrently():
        await arun("Take 2 steps.")
        began = time.process_time()
        return began, await asyncio.gather(*(arun(task) for _ in range(runs)))

    def sequentially():
        run("Take 2 steps.")
        return time.process_time(), [run(task) for _ in range(runs)]

    def in_turns():
        """The first turn warms it. The model counts the pages of the whole conversation."""
        follow_up("Take 2 steps.")
        tasks = (f"Take {2 + turn * (steps - 1)} steps." for turn in range(1, runs + 1))
        return time.process_time(), list(map(follow_up, tasks))

    ways = {
        "alone": sequentially,
        "at-once": lambda: asyncio.run(concurrently()),
        "turns": in_turns,
    }
    began, answers = ways[mode]()
    seconds = time.process_time() - began
    assert (answers, len(read)) == (["done"] * runs, runs * (steps - 1) + 1)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {"seconds": seconds, "ms a step": 1000 * seconds / runs / steps, "MB": peak / 1024}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
