"""How often tool search offers the right tool on MetaTool, and how many prompt tokens it saves.

    python benchmarks/tool_search.py DATA [--train]

It needs the `embeddings` extra. Choices were made on the first half of the queries (`--train`), and
figures are for the second. MetaTool's tools have no parameters, so each is given one, `query`.
"""

import re
import statistics
import sys
from pathlib import Path
from unittest.mock import patch

from tokenizers import Tokenizer

import bethink
import bethink.guards
from bethink.evals import read_records
from bethink.evals.intervals import difference, share
from bethink.retrieval import default_embedder
from bethink.testing import ScriptedModel
from bethink.tools import catalog

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def valid(name):
    return re.sub(r"[^\w-]", "_", name)


def run(query: str) -> str:
    return ""


class Recorder(ScriptedModel):
    async def complete(self, prompt):
        self.prompt = prompt
        return await super().complete(prompt)


def first_prompt(tools, query):
    model = Recorder(["Done."])
    bethink.Agent(model, tools, store=":memory:").run(query).raise_for_status()
    return model.prompt


def report_recall(tools, cases):
    embedder = default_embedder(required=True)
    vectors = embedder.embed([catalog.search_text(one) for one in tools])
    rankers = {
        "words": lambda text: catalog.search(tools, text, 10, None),
        "meaning": lambda text: [
            tools[n] for n in (-vectors @ embedder.embed([text])[0]).argsort()
        ],
        "both": lambda text: catalog.search(tools, text, 10, embedder),
    }
    print(f"{len(tools)} tools, {len(cases)} queries; recall in the first 5 and 10")
    print(f"chance: {5 / len(tools):.1%}, {10 / len(tools):.1%}")
    found = {}
    for label, rank in rankers.items():
        ranked = [[one.name for one in rank(case["query"])] for case in cases]
        for k in (5, 10):
            hits = (n for n, case in enumerate(cases) if valid(case["tool"]) in ranked[n][:k])
            found[label, k] = set(hits)
        shares = (share(len(found[label, k]), len(cases)).percent() for k in (5, 10))
        print(f"{label}:", ", ".join(shares))
    both, meaning = found["both", 10], found["meaning", 10]
    gain = difference(len(both - meaning), len(meaning - both), len(cases))
    print(f"both less meaning, in the first 10: {gain.percent()}")


def report_prompts(tools, cases):
    tokenizer = Tokenizer.from_pretrained(TOKENIZER)

    def tokens(prompt):
        texts = [*map(catalog.definition, prompt.tools), *(one.text for one in prompt.messages)]
        return len(tokenizer.encode("\n".join(texts)))

    prompts = [first_prompt(tools, case["query"]) for case in cases]
    offered = sum(
        valid(case["tool"]) in {one.name for one in prompt.tools}
        for case, prompt in zip(cases, prompts, strict=True)
    )
    print(f"offered in an agent's first request: {share(offered, len(cases)).percent()}")
    few = statistics.fmean(map(tokens, prompts))
    with patch.object(bethink.guards, "MIN_TOOLS", len(tools)):  # the control: all are offered
        every = statistics.fmean(tokens(first_prompt(tools, case["query"])) for case in cases)
    print(f"mean prompt tokens: {few:,.0f} against {every:,.0f}, {1 - few / every:.1%} fewer")


def main(data, *flags):
    tools = [
        bethink.tool(run, name=valid(one["name"]), description=one["description"])
        for one in read_records(Path(data, "metatool/tools.jsonl"))
    ]
    cases = read_records(Path(data, "metatool/queries.jsonl"))
    cases = cases[: len(cases) // 2] if "--train" in flags else cases[len(cases) // 2 :]
    report_recall(tools, cases)
    report_prompts(tools, cases)


if __name__ == "__main__":
    main(*sys.argv[1:])
