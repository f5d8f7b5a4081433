"""A team of specialists, each with tools of its own, under one budget and in one journal.

python examples/team.py "How many years ago was the Harrowgate Light first lit?"
"""

import sys
from pathlib import Path

import pydantic

import bethink

ARCHIVE = Path(__file__).parents[1] / "demo"


class Report(pydantic.BaseModel):
    answer: str
    facts: list[str]


def team() -> bethink.Agent:
    # Each may have a model of its own, as in Agent("ollama:NAME", ...).
    archivist = bethink.Agent(tools=[bethink.Documents(ARCHIVE)], max_steps=8)
    reckoner = bethink.Agent(tools=[bethink.calculate, bethink.today], max_steps=5)
    return bethink.Agent(
        tools=[
            archivist.as_tool("archivist", "Finds one fact in the archive."),
            reckoner.as_tool("reckoner", "Does sums, and knows today's date."),
        ],
        instructions="Hand each part to a specialist. Ask for independent parts at the same time.",
        output=Report,
        max_steps=25,  # the specialists' steps count too
    )


if __name__ == "__main__":
    task = " ".join(sys.argv[1:]) or "How many years ago was the Harrowgate Light first lit?"
    result = team().run(task).raise_for_status()
    print(result.output.answer, *(f"- {fact}" for fact in result.output.facts), sep="\n")
    print("Read:", ", ".join(source.title for source in result.sources))
