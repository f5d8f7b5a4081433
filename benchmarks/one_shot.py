"""The baseline for HotpotQA: retrieve three passages for the question, then answer.

    python benchmarks/one_shot.py DATA_FOLDER STORE [QUESTIONS]

It has the agent's model, index, excerpts, instructions and examples, and the same questions as
the figures in docs/figures.md. It resumes from STORE.
"""

import sys
from dataclasses import replace
from pathlib import Path

from bethink import Agent, Documents, Example
from bethink.adapters import examples as primer
from bethink.benchmarks import hotpotqa
from bethink.evals import Suite, evaluate
from bethink.tools.documents.ranking import Ranking, Text
from bethink.tools.documents.search import _quote

ROOM = 560  # characters for each passage, as the agent has


def format_prompt(question, passages):
    return "\n".join([question, *(f"Observation: {p}" for p in passages), f"Question: {question}"])


def retrieve(index, question):
    found = Ranking(index, Text(index, question)).answers(question, ())[:3]
    return [_quote(passage, question, ROOM) for passage in found]


def main(folder, store, questions=200):
    documents = Documents(folder / "corpus.jsonl.gz")
    examples = [
        Example(format_prompt(one.task, [m.observation for m in one.moves[-2:]]), (), one.answer)
        for one in primer.fitting(tuple(documents), None, True)
    ]
    cases = [
        replace(case, task=format_prompt(case.task, retrieve(documents._index, case.task)))
        for case in hotpotqa.cases(folder / "dev_distractor.jsonl.gz")[441:][: int(questions)]
    ]
    agent = Agent(
        "local", strategy="io", instructions=hotpotqa.INSTRUCTIONS, examples=examples, store=store
    )
    suite = Suite.scored("hotpotqa", cases, hotpotqa.SCORES)
    done = evaluate(agent, suite, id="one-shot", on_graded=lambda row: print(row.case, row.answer))
    for name, score in done.scores.items():
        print(name, score.percent())


if __name__ == "__main__":
    main(Path(sys.argv[1], "hotpotqa"), *sys.argv[2:])
