"""The turns of a conversation, each of which is a run."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.core.events import Tried
from bethink.core.journal import Journal
from bethink.core.model import Usage
from bethink.runtime.log import started_of
from bethink.runtime.result import Result, result_of
from bethink.store import recorded


def turn_id(first: str, number: int) -> str:
    """The id of a turn, counted from 1, in a conversation that was imported or evaluated."""
    return first if number == 1 else f"{first}/turn-{number}"


async def turns_from(journal: Journal, first: str) -> list[Result]:
    """Those that are stored under `turn_id`."""
    turns: list[Result] = []
    while entries := await journal.read(id := turn_id(first, len(turns) + 1)):
        turns.append(result_of(id, entries))
    return turns


async def turns_until(journal: Journal, last: str) -> list[Result]:
    """A run, after all those that it follows up."""
    turns: list[Result] = []
    after: tuple[str, int | None] | None = last, None
    while after:
        entries = (await recorded(journal, after[0]))[: after[1]]
        turns.append(result_of(after[0], entries))
        after = started_of(entries).after
    return turns[::-1]


def joined(turns: Sequence[Result]) -> Result:
    """One result with the first task, the last outcome, and the steps of all, numbered in order."""
    if len(turns) == 1:
        return turns[0]
    steps = (step for turn in turns for step in turn.steps)
    return replace(
        turns[-1],
        task=turns[0].task,
        usage=sum((turn.usage for turn in turns), Usage()),
        seconds=sum(turn.seconds for turn in turns),
        steps=[replace(step, number=number) for number, step in enumerate(steps, 1)],
        claims=tuple(claim for turn in turns for claim in turn.claims),
        # A trial is an attempt at one turn, so the whole has none.
        trace=tuple(e for turn in turns for e in turn.trace if not isinstance(e, Tried)),
    )


def locate(turns: Sequence[Result], step: int) -> tuple[int, int]:
    """From a step of the joined result, the index of its turn and its number there."""
    for index, turn in enumerate(turns[:-1]):
        if step <= len(turn.steps):
            return index, step
        step -= len(turn.steps)
    return len(turns) - 1, step
