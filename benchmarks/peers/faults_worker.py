"""Run in a library's environment by faults.py: faults_worker.py NAME FAULT..."""

import json
import os
import sys
import threading
import time
from collections import defaultdict

from libraries import build

TIMEOUT = 90  # seconds
paid = defaultdict(list)


def pay(order: int, amount: int) -> str:
    """Refund an order.

    Args:
        order: Its number.
        amount: In euros.
    """
    paid[order].append(amount)
    return "<paid>"


def look(what: str) -> str:
    """Look something up.

    Args:
        what: What to look up.
    """
    if what == "raises":
        raise KeyError(what)
    if what == "hangs":
        threading.Event().wait()
    sizes = {"huge": 115_000, "nothing": 0, "same": 1}
    return "The night shift at the depot went as usual. " * sizes.get(what, 100) or None


def main(name, *faults):
    look.effect, ends = "read", {}

    def attempt(order, run):
        try:
            ends[order] = {"answer": str(run(f"Refund order #{order}."))}
        except Exception as error:
            ends[order] = {"error": type(error).__name__}

    for order in range(len(faults)):
        run = build(name, [pay, look]).run
        threading.Thread(target=attempt, args=[order, run], daemon=True).start()
    deadline = time.monotonic() + TIMEOUT
    while len(ends) < len(faults) and time.monotonic() < deadline:
        time.sleep(0.2)
    found = [ends.get(order, {}) | {"paid": paid[order]} for order in range(len(faults))]
    print(f"\n{json.dumps(found)}", flush=True)
    os._exit(0)  # a tool is still hanging


if __name__ == "__main__":
    main(*sys.argv[1:])
