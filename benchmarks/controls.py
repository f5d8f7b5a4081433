"""Controls for the figures of the embedded model. None of them runs a model.

python benchmarks/controls.py alfworld DATA [GAMES]
python benchmarks/controls.py game24 DATA
python benchmarks/controls.py humaneval
"""

import random
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bethink import Agent
from bethink.benchmarks import alfworld, game24
from bethink.evals import evaluate
from bethink.evals.intervals import difference, mean, share
from bethink.testing import ScriptedModel

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from common import Teacher

SEEDS = 3


def play_alfworld(data, count=134):
    """Chance among the valid actions, on the unseen games."""
    games = alfworld.games(Path(data, "alfworld/valid_unseen.jsonl.gz"))[: int(count)]
    rng = random.Random(0)
    player = Teacher(lambda prompt: f"Action: {rng.choice(prompt.constraint.calls)}")
    agent = Agent(player, max_steps=alfworld.STEPS, store=":memory:")
    done = evaluate(agent, alfworld.suite(games), concurrency=1)
    print(f"chance: {done.pass_rate.percent()} of {len(games)}")


def play_game24(data):
    """The model's judgement is replaced by chance, and then by arithmetic on the last pair."""
    tree, cases = game24.tree(), game24.cases(Path(data, "tot/game24.csv"))[900:1000]

    def solved(*judges):
        strategy = replace(tree, judge=[*judges, tree.judge[2]])
        agent = Agent(ScriptedModel([]), strategy=strategy, store=":memory:")
        return [game24.solved(agent.run(case.task).answer or "", case.expected) for case in cases]

    def chance(seed):
        return lambda state: random.Random(f"{seed} {state.task} {state.thoughts}").random()

    def makes_24(state):
        a, b = map(int, tree.show(state).split())  # the larger first
        return 24 in (a + b, a - b, a * b) or (b > 0 and a == 24 * b)

    tries = zip(*(solved(chance(seed), chance(seed)) for seed in range(SEEDS)), strict=True)
    print(f"chance, over {SEEDS} seeds: {mean([*map(fmean, tries)]).percent()}")
    print(f"last-pair check: {share(sum(solved(lambda _: 0.5, makes_24)), len(cases)).percent()}")


def compare_humaneval(count=60, retrying=18, reflexion=19):
    """From the totals that `reflexion.py humaneval` gave, for each way in which they could pair."""
    print(f"retrying: {share(retrying, count).percent()}")
    print(f"reflexion: {share(reflexion, count).percent()}")
    for lost in range(retrying + 1):
        gained = lost + reflexion - retrying
        print(f"{gained} gained and {lost} lost: {difference(gained, lost, count).percent()}")


if __name__ == "__main__":
    controls = {"alfworld": play_alfworld, "game24": play_game24, "humaneval": compare_humaneval}
    controls[sys.argv[1]](*sys.argv[2:])
