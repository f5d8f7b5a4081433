"""How often `improve` keeps something, with a coin in place of the model.

    python benchmarks/improve_by_chance.py TRIALS GAIN

The coin passes half the cases, and GAIN more (0 to 0.5) once it has a note. With 0, whatever is
kept is luck. This measures the rule for keeping, and says nothing of any model.
"""

import random
import sys

from bethink import Agent, improve
from bethink.evals.intervals import share
from bethink.testing import ScriptedModel

NOTE, CASES = "Call heads.", 60


def keeps(seed, gain):
    coin = random.Random(seed)

    def toss(messages):
        chance = 0.5 + gain * any(NOTE in message.text for message in messages)
        return "heads" if coin.random() < chance else "tails"

    agent = Agent(ScriptedModel(toss), store=":memory:")
    reflector = ScriptedModel(lambda messages: f"1. {NOTE}")
    cases = [{"task": f"Toss coin {number}", "expected": "heads"} for number in range(CASES)]
    added = improve(agent, cases, memory="coin", reflector=reflector).added
    return any(entry.kind == "note" or not gain for entry in added)


def main(trials, gain):
    trials, gain = int(trials), float(gain)
    kept = sum(keeps(seed, gain) for seed in range(trials))
    print(f"kept in {kept} of {trials}: {share(kept, trials).percent()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
