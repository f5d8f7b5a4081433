"""What a turn costs late in a long conversation, beside an early one. The model is scripted.

    python benchmarks/conversation.py [TURNS]

Each turn reads 4 KB with a tool, every tenth makes an external call, and the window is 32,000
tokens, so the history is compacted again and again. Each figure is the mean of the 50 turns that
end there, which span at least two compactions.
"""

import resource
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from bethink import Agent, Call, tool
from bethink.evals.intervals import mean
from bethink.testing import ScriptedModel


@tool(effect="read")
def look(row: int) -> str:
    """Read a row."""
    return f"Row {row}: some ordinary result text here. " * 100


def note(row: int) -> str:
    """Add a note to a row."""
    return "Noted."


def main(turns, folder):
    rows = count()

    def script(messages):
        model.prompts.clear()
        if messages[-1].role == "tool":
            return "Fine."
        return Call("look" if (row := next(rows)) % 10 else "note", {"row": row})

    model = ScriptedModel(script, window=32_000)
    agent, last, costs, first = Agent(model, [look, note], store=folder / "runs.db"), None, [], None
    for turn in range(1, turns + 1):
        start = time.process_time()
        last = agent.run(f"What about question {turn}?", after=last).raise_for_status().id
        costs.append(1000 * (time.process_time() - start))
        if turn in (60, 300, 1000, turns):
            ms = mean(costs[-50:])
            first = first or ms.value
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            stored = (folder / "runs.db").stat().st_size / 1e6
            print(
                f"turn {turn}: {ms.value:.1f} ms of CPU ({ms.low:.1f} to {ms.high:.1f}), "
                f"{ms.value / first:.2f} times turn 60; {memory:.0f} MB; store {stored:.1f} MB"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 3000, Path(scratch))
