"""What `improve` gains on test questions, beside as many examples drawn at random.

    python benchmarks/improve.py geoquery|wikitables DATA STORE [--model NAME] [--test N]

DATA is the folder of the data set. The same command resumes. The control is the same agent and
the examples that were kept, with chance in place of the ranking and with no notes.
"""

import argparse
import random
from dataclasses import replace
from functools import partial

from bethink import Store, improve
from bethink.evals import compare, evaluate
from bethink.models import open_model
from strategies import TASKS


class AtRandom:
    """Stands in for a store's memories, and finds examples in no order of relevance."""

    def __init__(self, pool):
        self.pool = list(pool)

    async def find(self, name, text, limit, world=None):
        return random.Random(text).sample(self.pool, min(limit, len(self.pool)))

    async def entries(self, name, kind=None):
        return [entry for entry in self.pool if kind in (None, entry.kind)]


def measure(options, model):
    """The improvement, the evals of the test questions by name, and the ids of their subsets."""
    name, task = options.task, TASKS[options.task]
    agent = task.agent(options.data, model, store=options.store)
    train = task.suite(options.data, "train", options.train)
    if options.queries:
        train = replace(train, cases=[*map(task.with_reference, train.cases)])
    test = task.cases(options.data, "test", options.test)
    outcome = improve(
        agent,
        train,
        memory=name,
        test=test,
        id=name,
        reflector=options.reflector,
        rounds=options.rounds,
        on_graded=show,
    )

    def run(stage, agent):
        suite = replace(train, cases=test)
        return evaluate(
            agent, suite, id=f"{name}/{stage}", on_graded=partial(show, stage, len(test))
        )

    change = outcome.held_out
    before = change.before if change else run("test-before", agent)
    evals = {"before": before, "after": change.after if change else before}
    if pool := [one for one in outcome.added if one.kind == "example"]:
        journal = Store(options.store).journal
        memories, journal.memories = journal.memories, AtRandom(pool)
        try:
            chance = agent.replace(store=journal, memory=name, freeze_memory=True)
            evals["random"] = run("test-random", chance)
        finally:
            journal.memories = memories
    subsets = {"all": {case.id for case in test}}
    if shapes := {case.data["shape"] for case in train.cases if "shape" in case.data}:
        seen = {case.id for case in test if case.data["shape"] in shapes}
        subsets |= {"shape in training": seen, "shape not in training": subsets["all"] - seen}
    return outcome, evals, subsets


def show(stage, runs, row):
    print(
        stage,
        f"{row.place + 1}/{runs}",
        row.case,
        "pass" if row.passed else "fail",
        f"{row.seconds:.0f} s",
        flush=True,
    )


def report(outcome, evals, subsets):
    print(*outcome.proposals, outcome.reason or f"{len(outcome.added)} entries added", sep="\n")
    for subset, ids in ((subset, ids) for subset, ids in subsets.items() if ids):
        print(f"\n{subset}, n = {len(ids)}")
        parts = {
            name: replace(one, items=[row for row in one.items if row.case in ids])
            for name, one in evals.items()
        }
        for name, part in parts.items():
            tokens = part.usage.total_tokens / len(ids)
            print(f"  {name}: {part.pass_rate.percent()}, {tokens:,.0f} tokens a run")
        for name in (name for name in parts if name != "after"):
            print(f"  after - {name}: {compare(parts[name], parts['after']).change.percent()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data")
    parser.add_argument("store")
    parser.add_argument("--model")
    parser.add_argument("--reflector")
    parser.add_argument(
        "--queries", action="store_true", help="GeoQuery's training cases have their SQL too."
    )
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--train", type=int, default=60)
    parser.add_argument("--test", type=int, help="By default all.")
    options = parser.parse_args()
    report(*measure(options, open_model(options.model)))


if __name__ == "__main__":
    main()
