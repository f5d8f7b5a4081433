"""BFCL: a seeded sample from the second half of each of four categories.

    python benchmarks/bfcl.py DATA STORE [MODEL] [--cases 50] [--tuning]

It resumes from STORE. `--tuning` draws from the first halves. MODEL may be a control, `chance` or
`no-calls`.
"""

import argparse
import random
from pathlib import Path

from bethink import Agent
from bethink.benchmarks.bfcl import running
from bethink.benchmarks.bfcl.cases import read_cases
from bethink.evals import evaluate
from bethink.evals.intervals import share
from chance import CONTROLS

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")


def sample(folder, count, tuning):
    """The categories take turns, so that the running totals mean something."""
    cases, drawn = read_cases(folder), []
    for name in CATEGORIES:
        pool = [case for case in cases if case.group == name]
        half = pool[: len(pool) // 2] if tuning else pool[len(pool) // 2 :]
        drawn.append(random.Random(0).sample(half, len(half))[:count])
    return [case for one_each in zip(*drawn, strict=True) for case in one_each]


def show(row):
    print(row.case, "right" if row.passed else "WRONG", repr(row.answer), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("store")
    parser.add_argument("model", nargs="?", default="local")
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    agent = Agent(CONTROLS.get(options.model, options.model), store=options.store)
    suite = running.suite(agent, sample(options.data / "bfcl", options.cases, options.tuning))
    id = f"bfcl-{Path(options.model).name}{'-tuning' * options.tuning}"
    rows = evaluate(agent, suite, id=id, concurrency=4, on_graded=show).items
    for name in (*CATEGORIES, None):
        group = [row for row in rows if name in (None, row.group)]
        right = share(sum(row.passed for row in group), len(group))
        malformed = sum(row.grades["well_formed"].score < 1 for row in group)
        print(f"{name or 'all'}: {right.percent()} of {len(group)}; {malformed} malformed")


if __name__ == "__main__":
    main()
