"""The share of a run's time that is spent outside llama.cpp, with the embedded model.

    python benchmarks/overhead.py DATA

The runs are HotpotQA questions, after one that loads the model and the index. Searching is outside.
"""

import sys
import time
from pathlib import Path

from bethink import Agent, Documents, LocalModel
from bethink.benchmarks import hotpotqa
from bethink.evals.intervals import mean

QUESTIONS = 10


class Timed:
    def __init__(self, server):
        self.server, self.seconds = server, 0

    def handle_completions(self, *arguments):
        began = time.perf_counter()
        reply = self.server.handle_completions(*arguments)
        self.seconds += time.perf_counter() - began
        return reply


def main(data):
    first, *cases = hotpotqa.cases(data / "hotpotqa/dev_distractor.jsonl.gz")[: QUESTIONS + 1]
    model, pages = LocalModel(), Documents(data / "hotpotqa/corpus.jsonl.gz")
    agent = Agent(model, [pages], instructions=hotpotqa.INSTRUCTIONS, store=":memory:")
    agent.run(first.task)
    inside = model._engine._server = Timed(model._engine._server)
    shares = []
    for case in cases:
        inside.seconds, began = 0, time.perf_counter()
        agent.run(case.task)
        shares.append(1 - inside.seconds / (time.perf_counter() - began))
    print(f"Outside llama.cpp: {mean(shares).percent()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
