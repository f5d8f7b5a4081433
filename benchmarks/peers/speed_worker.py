"""Run in a library's environment by speed.py: speed_worker.py NAME STEPS RUNS [at-once]"""

import asyncio
import json
import re
import sys
import time
from pathlib import Path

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


def main(name, steps, runs, at_once=""):
    read_page.effect = "read"
    run, arun = build(name, [read_page], 999)
    task, steps, runs = f"Take {steps} steps.", int(steps), int(runs)
    if at_once and not arun:
        return None

    async def concurrently():
        await arun("Take 2 steps.")
        began = time.process_time()
        return began, await asyncio.gather(*(arun(task) for _ in range(runs)))

    def sequentially():
        run("Take 2 steps.")
        return time.process_time(), [run(task) for _ in range(runs)]

    began, answers = asyncio.run(concurrently()) if at_once else sequentially()
    seconds = time.process_time() - began
    assert (answers, len(read)) == (["done"] * runs, runs * (steps - 1) + 1)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return {"seconds": seconds, "ms a step": 1000 * seconds / runs / steps, "MB": peak / 1024}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
