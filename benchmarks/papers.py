"""ALFWorld or Game of 24, beside the same code with chance in place of the model.

    python benchmarks/papers.py alfworld|game24 DATA STORE [CASES [MODEL]]

The cases are a fixed shuffle of the papers' test sets. It resumes from STORE, also with more cases.
In ALFWorld, chance picks among the valid actions. In Game of 24 it rates the states, and a second
control has code see whether the last two numbers make 24. With the MODEL `none`, only they run.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

from bethink import Agent
from bethink.benchmarks import alfworld, game24
from bethink.core.messages import Message, digest
from bethink.core.model import Completion, ModelInfo
from bethink.evals import Suite, compare, evaluate

RANKS = range(901, 1001)


class AnyValidAction:
    name = "chance"

    async def prepare(self):
        return ModelInfo(native=False, grammar=True, taught_on=ModelInfo(grammar=True).room)

    async def complete(self, prompt):
        if not (prompt.constraint and prompt.constraint.calls):  # it is asked to sum up
            return Completion((Message("assistant", "Answer: I did not finish."),))
        rng = random.Random(digest([message.text for message in prompt.messages]))
        return Completion((Message("assistant", f"Action: {rng.choice(prompt.constraint.calls)}"),))


def drawn(cases, count):
    return random.Random(0).sample(cases, len(cases))[:count]


def house(data, count):
    """The suite, the agent's settings, and how each control's differ."""
    suite = alfworld.suite(drawn(alfworld.games(data / "alfworld/valid_unseen.jsonl.gz"), count))
    return suite, {"max_steps": alfworld.STEPS}, {"chance": {}}


def puzzle(data, count):
    tree = game24.tree()
    cases = [case for case in game24.cases(data / "tot/game24.csv") if int(case.id) in RANKS]

    def chance(state):
        return random.Random(f"{state.task} {state.thoughts}").random()

    def makes_24(state):
        a, b = map(int, tree.show(state).split())  # the larger first
        return 24 in (a + b, a - b, a * b) or (b > 0 and a == 24 * b)

    controls = {
        name: {"strategy": replace(tree, judge=[chance, last, tree.judge[2]])}
        for name, last in {"chance": chance, "last-pair": makes_24}.items()
    }
    suite = Suite.scored("game24", drawn(cases, count), game24.SCORES)
    return suite, {"strategy": tree, "examples": game24.EXAMPLES}, controls


def main(task, data, store, count=50, model="local"):
    suite, settings, controls = {"alfworld": house, "game24": puzzle}[task](Path(data), int(count))

    def run(name, model, **changes):
        agent = Agent(model, store=store, **settings | changes)
        done = evaluate(agent, suite, id=f"{task}-{name}", on_graded=show)
        calls = done.usage.model_calls / len(done.items)
        print(f"{name}: {done.pass_rate.percent()} of {len(done.items)}; {calls:.1f} calls a case")
        return done

    ours = None if model == "none" else run(Path(model.replace(":", "/")).name, model)
    for name, changes in controls.items():
        control = run(name, AnyValidAction(), **changes)
        if ours:
            print(f"  the model, over that: {compare(control, ours).change.percent()}")


def show(row):
    print(row.case, "won" if row.passed else row.status, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
