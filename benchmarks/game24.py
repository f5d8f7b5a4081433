"""Game of 24, ranks 901 to 1000: the embedded model as the judge, beside chance at the same nodes.

    python benchmarks/game24.py DATA STORE

It resumes the eval named game24 in the store. The model decodes greedily, so its verdict on a
pair of numbers is kept from one puzzle to the next. That makes the times here meaningless: take
those from `bethink eval game24`.
"""

import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bethink import Agent, LocalModel, Store
from bethink.benchmarks import game24
from bethink.core.events import Replied
from bethink.core.model import Completion
from bethink.evals import Suite, evaluate
from bethink.evals.intervals import mean, share
from bethink.runtime.blocking import wait_for
from bethink.runtime.log import Log

SEEDS = 10


class CachingModel(LocalModel):
    def __init__(self):
        super().__init__()
        self.verdicts = {}

    async def complete(self, prompt):
        if (numbers := prompt.messages[-1].text) not in self.verdicts:
            self.verdicts[numbers] = (await super().complete(prompt)).replies
        return Completion(self.verdicts[numbers])

    def recall(self, entries):
        log = Log(entries)
        for event in (entry.event for entry in entries if isinstance(entry.event, Replied)):
            self.verdicts.setdefault(log.history(event.prompt).last.text, event.replies)


def outcomes(model, tree, store, name, cases):
    agent = Agent(model, strategy=tree, store=store)
    for case in cases:
        model.recall(wait_for(agent.config.store.read(f"{name}/{case.id}")))
    suite = Suite.scored("game24", cases, game24.SCORES)
    return evaluate(agent, suite, id=name).items


def random_judge(seed):
    return lambda state: random.Random(f"{seed} {state.task} {state.thoughts}").random()


def nodes_judged(rows, store):
    trees = (Store(store).result(row.run).tree for row in rows)
    return fmean(sum(n.id.count(".") < 2 and n.score is not None for n in tree) for tree in trees)


def main(data, store):
    cases, model = game24.cases(Path(data, "tot/game24.csv"))[900:1000], CachingModel()
    ours = outcomes(model, game24.tree(is_small=True), store, "game24", cases)
    solved = [row.passed for row in ours]
    print(f"the model: {share(sum(solved), 100).percent()}; {nodes_judged(ours, store):.1f} nodes")
    tree = game24.tree(is_small=True)
    first, _, last = tree.judge
    controls = {
        "chance in the model's place": lambda seed: [
            first,
            random_judge(seed),
            last,
        ],
        "chance at both levels": lambda seed: [
            random_judge(seed),
            random_judge(seed),
            last,
        ],
    }
    for name, judges in controls.items():
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                outcomes(model, replace(tree, judge=judges(n)), f"{folder}/runs.db", str(n), cases)
                for n in range(SEEDS)
            ]
            nodes = fmean(nodes_judged(run, f"{folder}/runs.db") for run in runs)
        theirs = [fmean(row.passed for row in tries) for tries in zip(*runs, strict=True)]
        gain = mean([a - b for a, b in zip(solved, theirs, strict=True)], -1, 1)
        print(f"{name}: {mean(theirs).percent()}; {nodes:.1f} nodes; paired gain {gain.percent()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
