"""Reflexion beside plain retrying, with three trials each, on SmolLM2-1.7B.

    python benchmarks/reflexion.py humaneval|alfworld DATA STORE

It resumes the evals TASK-reflexion and TASK-retry in the store. Their first trials are the
same, so the model's greedy replies are kept from the one to the other. That makes the times and
tokens of the second meaningless.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

from bethink import Agent, LocalModel, Reflexion, Sandbox
from bethink.benchmarks import alfworld, code
from bethink.evals import compare, evaluate
from bethink.evals.intervals import difference

PROBLEMS, GAMES_OF_A_TYPE, STEPS = 60, 4, 25
TUNED_ON = {f"HumanEval/{number}" for number in range(20, 27)}


class CachingModel(LocalModel):
    def __init__(self):
        super().__init__("HuggingFaceTB/SmolLM2-1.7B-Instruct")
        self.replies = {}

    async def complete(self, prompt):
        key = repr(
            (prompt.messages, prompt.constraint and prompt.constraint.calls, prompt.text_format)
        )
        if prompt.varied or key not in self.replies:
            self.replies[key] = await super().complete(prompt)
        return self.replies[key]


def humaneval_suite(data):
    problems = code.problems(data / "code/humaneval_py.jsonl", "python")
    chosen = random.Random(0).sample([p for p in problems if p.id not in TUNED_ON], PROBLEMS)
    return code.suite("humaneval", chosen, Sandbox(timeout=20)), Reflexion("io")


def alfworld_games(data):
    games, chosen = alfworld.games(data / "alfworld/valid_unseen.jsonl.gz"), []
    for kind in sorted({game.group for game in games}, reverse=True):
        of_kind = [game for game in games if game.group == kind]
        chosen += of_kind[2 :: len(of_kind) // GAMES_OF_A_TYPE][:GAMES_OF_A_TYPE]
    return chosen


def alfworld_suite(data):
    return alfworld.suite(alfworld_games(data)), Reflexion(steps=STEPS)


def main(task, data, store):
    suite, strategy = {"humaneval": humaneval_suite, "alfworld": alfworld_suite}[task](Path(data))
    model = CachingModel()
    agents = {
        f"{task}-{name}": Agent(model, strategy=one, store=store, examples=())
        for name, one in {"reflexion": strategy, "retry": replace(strategy, lessons=False)}.items()
    }
    for case in suite.cases:  # in turn, while the model has the case in its cache
        for name, agent in agents.items():
            result = suite.agent_for(agent, case).run(case.task, id=f"{name}/{case.id}")
            print(result.id, result.status, len(result.steps), result.seconds, flush=True)
    evals = [evaluate(a, suite, id=n) for n, a in agents.items()]
    for one in evals:
        changes = [row.passed - (row.by_trial or [row.passed])[0] for row in one.items]
        gain = difference(changes.count(1), changes.count(-1), len(changes))
        print(one.id, "by trial:", *(rate.percent() for rate in one.by_trial))
        print(f"  over one attempt: {gain.percent()}; {one.seconds.value:.0f} s a case")
    print("reflexion over retrying:", compare(*reversed(evals)).change.percent())


if __name__ == "__main__":
    main(*sys.argv[1:])
