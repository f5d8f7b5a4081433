"""The embedded model on 100 BFCL cases, with its grammar and without, under the same prompt.

    python benchmarks/bfcl.py DATA_FOLDER STORE [MODEL]

It takes 25 cases from each category by a seeded sample, and resumes from STORE.
"""

import random
import statistics
import sys
from pathlib import Path

from bethink import Agent
from bethink.evals.bfcl.cases import read_cases
from bethink.evals.bfcl.running import accuracy, by_category, evaluate
from bethink.evals.intervals import difference
from bethink.models.local.model import DEFAULT, LocalModel
from bethink.runtime.blocking import wait_for

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")
EACH = 25


class Unconstrained(LocalModel):
    async def _loaded(self):
        return WithoutGrammar(await super()._loaded())


class WithoutGrammar:
    def __init__(self, engine):
        self.engine, self.has_tools, self.window = engine, engine.has_tools, engine.window

    async def send(self, body, hear):
        return await self.engine.send({k: v for k, v in body.items() if k != "grammar"}, hear)


def sample(folder):
    """The categories take turns, so that the running totals mean something."""
    cases, chance = read_cases(folder), random.Random(0)
    pools = ([case for case in cases if case.category == name] for name in CATEGORIES)
    drawn = [chance.sample(pool, EACH) for pool in pools]
    return [case for one_each in zip(*drawn, strict=True) for case in one_each]


def totals(outcomes):
    right, malformed = sum(o.correct for o in outcomes), sum(o.malformed for o in outcomes)
    return f"{right} right, {malformed} malformed"


def compare(name, held, free):
    gains = sum(a.correct > b.correct for a, b in zip(held, free, strict=True))
    losses = sum(a.correct < b.correct for a, b in zip(held, free, strict=True))
    print(f"{name}, {len(held)} cases")
    print(f"  grammar     {accuracy(held).percent()}: {totals(held)}")
    print(f"  no grammar  {accuracy(free).percent()}: {totals(free)}")
    gap = difference(gains, losses, len(held)).percent()
    print(f"  difference  {gap}: {gains} right only with it, {losses} only without")


def main(cases, store, model="local"):
    source = model.partition(":")[2] or DEFAULT
    variants = {"grammar": LocalModel(source), "no-grammar": Unconstrained(source)}
    if not wait_for(variants["grammar"].prepare()).guided:
        sys.exit(f"{model} has native tool calls, and so never decodes under the grammar")
    runs = (
        evaluate(Agent(one, store=store), f"bfcl/{Path(source).name}/{name}", cases)
        for name, one in variants.items()
    )
    held, free = [], []
    # Each is run only when it is asked for, so the second finds the first's prompt in the cache.
    for first, second in zip(*runs, strict=True):
        held.append(first)
        free.append(second)
        so_far = f"grammar {totals(held)}; no grammar {totals(free)}"
        print(f"{len(held)}/{len(cases)} {first.case.id}: {so_far}", flush=True)
    for name, group in by_category(held).items():
        compare(name, group, by_category(free)[name])
    compare("overall", held, free)
    for name, outcomes in zip(variants, (held, free), strict=True):
        prompt = statistics.fmean(o.result.usage.input_tokens for o in outcomes)
        cached = statistics.fmean(o.result.usage.cached_tokens for o in outcomes)
        silent = sum(not o.result.steps for o in outcomes)
        print(f"{name}: {prompt:.0f} prompt tokens a case, {cached:.0f} cached; {silent} no reply")


if __name__ == "__main__":
    main(sample(Path(sys.argv[1], "bfcl")), *sys.argv[2:])
