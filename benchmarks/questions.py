"""HotpotQA or FEVER: the agent, beside searching for the question once and then answering.

    python benchmarks/questions.py hotpotqa|fever DATA STORE [CASES [MODEL [--tuning]]]

Both have the same model, search, instructions and examples. The cases are the first of the second
half of the file, or with `--tuning` of the first half. It resumes from STORE, also with more cases.
MODEL may be the control `chance`.
"""

import sys
from dataclasses import replace
from pathlib import Path

from bethink import Agent, Context, Documents
from bethink.adapters.examples import RESEARCH
from bethink.benchmarks import fever, hotpotqa
from bethink.core.settings import cache_folder
from bethink.evals import Suite, evaluate
from bethink.evals.intervals import difference
from chance import CONTROLS

ROOM = 2048  # the agent has that many characters for a result


def load(name, data):
    """Its cases, pages, scores, and the settings that `bethink eval` gives the agent."""
    if name == "hotpotqa":
        cases = hotpotqa.cases(data / "hotpotqa/dev_distractor.jsonl.gz")
        settings = {"instructions": hotpotqa.INSTRUCTIONS}
        return cases, data / "hotpotqa/corpus.jsonl.gz", hotpotqa.SCORES, settings
    cases = fever.cases(data / "fever/paper_test.jsonl.gz")
    pages = fever.corpus(data / "fever/wiki_evidence_pages.jsonl", cache_folder())
    settings = {"instructions": fever.INSTRUCTIONS, "examples": fever.EXAMPLES}
    return cases, pages, fever.SCORES, settings | {"output": fever.Label}


def with_passages(task, passages):
    return "\n".join([*passages, task])


def retrieve(search, task):
    return [search(task, Context(task, {}, ROOM)).text]


def main(name, data, store, count=50, model="local", *flags):
    cases, pages, scores, settings = load(name, Path(data))
    half = cases[: len(cases) // 2] if "--tuning" in flags else cases[(len(cases) + 1) // 2 :]
    cases, documents = half[: int(count)], Documents(pages)
    search, _ = documents
    read = [replace(c, task=with_passages(c.task, retrieve(search, c.task))) for c in cases]
    examples = [
        replace(one, task=with_passages(one.task, [m.observation for m in one.moves]), moves=())
        for one in settings.get("examples", RESEARCH)
    ]
    label, model = Path(model.replace(":", "/")).name, CONTROLS.get(model, model)
    reader = Agent(model, strategy="cot", store=store, **settings | {"examples": examples})
    ways = {"agent": (Agent(model, [documents], store=store, **settings), cases)}
    passed = []
    for way, (agent, given) in (ways | {"one-shot": (reader, read)}).items():
        suite = Suite.scored(name, given, scores)
        id = "-".join([name, way, label, *flags])
        done = evaluate(agent, suite, id=id, concurrency=4, on_graded=show)
        passed.append({row.case for row in done.items if row.passed})
        usage, figures = done.usage, (f"{n} {one.percent()}" for n, one in done.scores.items())
        print(way, *figures, f"{usage.model_calls / len(cases):.1f} calls a case", sep="; ")
    gained, lost = len(passed[0] - passed[1]), len(passed[1] - passed[0])
    print(f"{gained} gained and {lost} lost: {difference(gained, lost, len(cases)).percent()}")


def show(row):
    print(row.case, "right" if row.passed else "WRONG", repr(row.answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
