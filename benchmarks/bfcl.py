"""The embedded model on 100 BFCL cases, with its grammar and without, under the same prompt.

    python benchmarks/bfcl.py DATA_FOLDER STORE [MODEL]

It takes 25 cases from each category by a seeded sample, and resumes from STORE.
"""

import random
import sys
from dataclasses import replace
from pathlib import Path

from bethink import Agent
from bethink.benchmarks.bfcl import running
from bethink.benchmarks.bfcl.cases import read_cases
from bethink.evals import compare, evaluate
from bethink.models.local.model import DEFAULT, LocalModel
from bethink.runtime.blocking import wait_for

CATEGORIES = ("simple_python", "multiple", "parallel", "irrelevance")
PER_CATEGORY = 25


class Unconstrained(LocalModel):
    async def _loaded(self):
        return WithoutGrammar(await super()._loaded())


class WithoutGrammar:
    def __init__(self, engine):
        self.engine, self.has_tools, self.window = engine, engine.has_tools, engine.window

    async def send(self, body, on_delta):
        return await self.engine.send({k: v for k, v in body.items() if k != "grammar"}, on_delta)


def sample(folder):
    """The categories take turns, so that the running totals mean something."""
    cases, rng = read_cases(folder), random.Random(0)
    pools = ([case for case in cases if case.group == name] for name in CATEGORIES)
    drawn = [rng.sample(pool, PER_CATEGORY) for pool in pools]
    return [case for one_each in zip(*drawn, strict=True) for case in one_each]


def only(evaluation, group):
    return replace(
        evaluation, items=[row for row in evaluation.items if group in (None, row.group)]
    )


def show(name, constrained, unconstrained):
    both = compare(unconstrained, constrained)
    print(f"{name}, {len(constrained.items)} cases")
    for label, one in {"grammar   ": constrained, "no grammar": unconstrained}.items():
        malformed = sum(row.grades["well_formed"].score < 1 for row in one.items)
        print(f"  {label}  {one.pass_rate.percent()}: {malformed} malformed")
    flips = f"{len(both.fixed)} right only with it, {len(both.broken)} only without"
    print(f"  difference  {both.change.percent()}: {flips}")


def main(cases, store, model="local"):
    source = model.partition(":")[2] or DEFAULT
    variants = {"grammar": LocalModel(source), "no-grammar": Unconstrained(source)}
    if not wait_for(variants["grammar"].prepare()).needs_guidance:
        sys.exit(f"{model} has native tool calls, and so never decodes under the grammar")
    agents = {
        f"bfcl/{Path(source).name}/{n}": Agent(one, store=store) for n, one in variants.items()
    }
    suite = running.suite(next(iter(agents.values())), cases)
    for case in cases:  # in turn, so that the second finds the first's prompt in the cache
        for name, agent in agents.items():
            suite.agent_for(agent, case).run(case.task, id=f"{name}/{case.id}")
        print(case.id, flush=True)
    both = [evaluate(a, suite, id=n) for n, a in agents.items()]
    for group in (*CATEGORIES, None):
        show(group or "overall", *(only(one, group) for one in both))
    for name, one in zip(variants, both, strict=True):
        prompt, cached = one.usage.input_tokens / len(cases), one.usage.cached_tokens / len(cases)
        print(f"{name}: {prompt:.0f} prompt tokens a case, {cached:.0f} cached")


if __name__ == "__main__":
    main(sample(Path(sys.argv[1], "bfcl")), *sys.argv[2:])
