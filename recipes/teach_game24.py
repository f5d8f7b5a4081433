"""Teach the 135M model to judge states in Game of 24, and test it on ranks 901 to 1000.

    python recipes/teach_game24.py DATA FOLDER

There is no teacher. Each of the other puzzles is searched to the end, and a state is labelled by
whether that search found 24 beneath it.
"""

import json
import random
from collections import Counter, defaultdict
from dataclasses import replace

from bethink import Agent, Store
from bethink.benchmarks import game24
from bethink.evals import Suite, load
from bethink.events import Replied
from common import Teacher, bethink, demonstrate, folders

TEST = range(901, 1001)
DRAWS = {(3, "sure"): 3500, (3, "impossible"): 3500, (2, "sure"): 1000, (2, "impossible"): 2000}


def main():
    data, folder = folders()
    puzzles, store, labels = data / "tot/game24.csv", folder / "runs.db", folder / "labels.jsonl"
    if not labels.exists():
        whole = replace(game24.tree(), beam=1000, expansions=None)
        agent = Agent(Teacher(lambda prompt: "sure"), strategy=whole, store=store)
        others = [case for case in game24.cases(puzzles) if int(case.id) not in TEST]
        demonstrate(agent, Suite.scored("game24", others, game24.SCORES))
        bethink("export", labels, "teacher", "--kind", "judge", "--store", store)
    examples = balanced(labels, folder / "examples.jsonl")
    bethink("train", folder / "examples.jsonl", "--out", folder / "model", "--epochs", 1)
    test = "--data", puzzles, "--skip", TEST.start - 1, "--limit", len(TEST), "--store", store
    bethink("eval", "game24", *test, "--model", f"local:{folder / 'model'}", "--id", "taught")
    report(store, examples)


def report(store, examples):
    judged = [state for row in load("taught", store).items for state in states(store, row.run)]
    seen = Counter((len(state.split()), state in examples) for state in judged)
    for size in (3, 2):
        known, new = seen[size, True], seen[size, False]
        print(f"Of {known + new} states of {size} numbers judged, {known} are among the examples.")


def balanced(labels, file):
    """Few of the pairs make 24, so each kind of state is drawn a set number of times."""
    kinds, rng = defaultdict(list), random.Random(0)
    for line in labels.read_text().splitlines():
        _, state, label = (message["content"] for message in json.loads(line)["messages"])
        kinds[len(state.split()), label].append((state, line))
    drawn = []
    for kind, count in DRAWS.items():
        rng.shuffle(kinds[kind])
        drawn += (kinds[kind] * count)[:count]
    file.write_text("".join(f"{line}\n" for _, line in drawn))
    return {state for state, _ in drawn}


def states(store, run):
    """Each once: the journal has only a digest for one that is judged again."""
    asked = (event for event in Store(store).result(run).trace if isinstance(event, Replied))
    shown = (event.prompt.added[-1] for event in asked if not event.step)
    return [message.text for message in shown if not isinstance(message, str)]


if __name__ == "__main__":
    main()
