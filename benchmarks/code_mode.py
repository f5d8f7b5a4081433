"""A job of fifty calls, as ReAct and as one program: model calls, tokens, and time for each call.

    python benchmarks/code_mode.py [RUNS]

The model is scripted, so this measures cost and not accuracy. Tokens are estimated from the text
of each request, with the tools' definitions, and no prompt cache is assumed.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from bethink import Agent, Call, CodeMode, tool
from bethink.core.text import estimate_tokens
from bethink.evals.intervals import mean
from bethink.testing import ScriptedModel

CALLS = 50


@tool(effect="read")
def stock(sku: int) -> dict:
    """How many of an item are in the warehouse."""
    return {"sku": sku, "count": sku % 7, "shelf": f"B-{sku}", "updated": "2026-01-05"}


class Counting(ScriptedModel):
    tokens = 0

    async def complete(self, prompt):
        completion = await super().complete(prompt)
        messages = (*prompt.messages, *completion.replies)
        texts = [one.text + "".join(call.arguments for call in one.calls) for one in messages]
        texts += (json.dumps(one.definition) for one in prompt.tools)
        self.tokens += sum(map(estimate_tokens, texts))
        return completion


def program(calls):
    return Call("run_code", {"code": f"sum([stock(n)['count'] for n in range({calls})])"})


def run(store, replies, tools):
    agent = Agent(model := Counting([*replies, "Done."]), tools, store=store, max_steps=99)
    start = time.perf_counter()
    result = agent.run(f"How many of items 0 to {CALLS - 1} are there in all?")
    seconds = time.perf_counter() - start
    assert not any(seen.error for step in result.steps for seen in step.observations)
    return result.raise_for_status().usage.model_calls, model.tokens, seconds


def main(runs):
    store, calls = (
        Path(tempfile.mkdtemp(), "runs.db"),
        [Call("stock", {"sku": n}) for n in range(CALLS)],
    )
    code = [CodeMode([stock])]
    ways = {
        "ReAct, a call in each reply": (calls, [stock]),
        "ReAct, all calls in one reply": ([calls], [stock]),
        "One program": ([program(CALLS)], code),
    }
    for name, way in ways.items():
        model_calls, tokens, _ = run(store, *way)
        print(f"{name}: {model_calls} model calls, {tokens:,} tokens")
    costs = [
        (run(store, [program(CALLS)], code)[2] - run(store, [program(0)], code)[2]) / CALLS * 1000
        for _ in range(runs)
    ]
    cost = mean(costs)
    print(f"An inner call: {cost.value:.2f} ms ({cost.low:.2f} to {cost.high:.2f}; n={runs})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
