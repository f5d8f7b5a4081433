"""Reflexion beside plain retrying on HumanEval, with three trials each.

    python benchmarks/reflexion.py DATA STORE [CASES [MODEL]]

The problems are drawn by a fixed seed, from all but those that the prompts were tuned on. The
agent's own tests judge its trials, and the hidden tests score only what it submits. It resumes.
"""

import random
import sys
from pathlib import Path

from bethink import Agent, Reflexion, Sandbox
from bethink.benchmarks import code
from bethink.evals import compare, evaluate
from bethink.evals.intervals import difference

TUNED_ON = {f"HumanEval/{number}" for number in range(20, 27)}


def main(data, store, count=60, model="local"):
    problems = code.problems(Path(data, "code/humaneval_py.jsonl"), "python")
    chosen = random.Random(0).sample([p for p in problems if p.id not in TUNED_ON], int(count))
    suite, evals = code.suite("humaneval", chosen, Sandbox(timeout=20)), []
    for name, lessons in {"retry": False, "reflexion": True}.items():
        agent = Agent(model, strategy=Reflexion("io", lessons=lessons), store=store, examples=())
        evals.append(done := evaluate(agent, suite, id=f"humaneval-{name}", on_graded=show))
        changes = [row.passed - (row.by_trial or [row.passed])[0] for row in done.items]
        gain = difference(changes.count(1), changes.count(-1), len(changes))
        print(name, "by trial:", *(rate.percent() for rate in done.by_trial))
        print(f"  {done.pass_rate.percent()}; over one attempt: {gain.percent()}")
    print("reflexion over retrying:", compare(*evals).change.percent())


def show(row):
    print(row.case, "pass" if row.passed else "fail", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
