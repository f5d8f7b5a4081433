"""Controls for the figures of the embedded model. None of them runs a model.

python benchmarks/controls.py alfworld|alfworld-all|game24 DATA [SEEDS]
python benchmarks/controls.py humaneval
"""

import random
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from bethink import Agent, Reflexion
from bethink.benchmarks import alfworld, game24
from bethink.evals.intervals import difference, share
from bethink.events import Tried
from bethink.testing import ScriptedModel
from reflexion import STEPS, alfworld_games

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from common import Teacher
from teach_alfworld import TASK, plan


def random_player(game, seed):
    """States the recipe's plan, then picks at random among the actions that it is allowed."""
    task, rng = game.task.lower(), random.Random(f"{seed} {game.id}")
    thought = f"Thought: {'; '.join(plan(task, TASK.match(task)))}\n"

    def reply(prompt):
        is_first = not any(message.role == "assistant" for message in prompt.messages)
        return f"{thought * is_first}Action: {rng.choice(prompt.constraint.calls)}"

    return Teacher(reply)


def play_alfworld(games, trials, steps, seeds):
    suite = alfworld.suite(games, is_small=True)
    strategy = Reflexion(trials=trials, steps=steps, lessons=False)
    first, any_trial = [], []
    for game in games:
        outcomes = []
        for seed in range(seeds):
            player = random_player(game, seed)
            agent = Agent(player, strategy=strategy, max_steps=trials * steps, store=":memory:")
            trace = suite.agent_for(agent, game).run(game.task).trace
            outcomes.append([event.passed for event in trace if isinstance(event, Tried)])
        print(game.id, outcomes, flush=True)
        first.append([any(won[:1]) for won in outcomes])
        any_trial.append([any(won) for won in outcomes])
    for count, wins in {1: first, trials: any_trial}.items():
        by_seed = [sum(seed) for seed in zip(*wins, strict=True)]
        rate = share(fmean(by_seed), len(games)).percent()
        print(f"{count} trial(s) of {steps} steps: {rate} of {len(games)}; by seed {by_seed}")


def play_game24(data):
    """The model's judgement of a pair of numbers is replaced by arithmetic."""
    tree = game24.tree(is_small=True)

    def makes_24(state):
        a, b = map(int, tree.show(state).split())  # the larger first
        return 24 in (a + b, a - b, a * b) or (b > 0 and a == 24 * b)

    tree = replace(tree, judge=[tree.judge[0], makes_24, tree.judge[2]])
    agent = Agent(ScriptedModel([]), strategy=tree, store=":memory:")
    cases = game24.cases(Path(data, "tot/game24.csv"))[900:1000]
    results = [agent.run(case.task) for case in cases]
    pairs = zip(results, cases, strict=True)
    solved = sum(game24.solved(result.answer or "", case.expected) for result, case in pairs)
    calls = sum(result.usage.model_calls for result in results)
    print(f"last-pair check: {share(solved, len(cases)).percent()}, with {calls} model calls")


def compare_humaneval(count=60, retrying=18, reflexion=19):
    """From the totals that `reflexion.py humaneval` gave, for each way in which they could pair."""
    print(f"retrying: {share(retrying, count).percent()}")
    print(f"reflexion: {share(reflexion, count).percent()}")
    for lost in range(retrying + 1):
        gained = lost + reflexion - retrying
        print(f"{gained} gained and {lost} lost: {difference(gained, lost, count).percent()}")


def main(name, data=".", seeds="3"):
    if name == "alfworld":
        play_alfworld(alfworld_games(Path(data)), 3, STEPS, int(seeds))
    elif name == "alfworld-all":
        games = alfworld.games(Path(data, "alfworld/valid_unseen.jsonl.gz"))
        play_alfworld(games, 1, alfworld.STEPS, int(seeds))
    elif name == "game24":
        play_game24(data)
    elif name == "humaneval":
        compare_humaneval()
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
