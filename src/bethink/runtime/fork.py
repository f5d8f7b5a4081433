"""The entries of a new run that branches from a recorded one."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from bethink.core.errors import SetupError
from bethink.core.events import (
    Called,
    Ended,
    Entry,
    Observed,
    Resumed,
    Started,
    Steered,
    Thought,
)
from bethink.core.messages import Call, History
from bethink.runtime.approvals import in_order
from bethink.runtime.log import INNER, Log
from bethink.runtime.observations import observation_of
from bethink.runtime.result import begins_step, by_step


def forked(
    source: str,
    origin: Log,
    base: History,
    step: int,
    observation: str | None,
    thought: str | None,
) -> list[Entry]:
    """The steps up to this one, which is left out if it is to start from another thought."""
    entries = origin.entries
    before, *recorded = by_step(entries)
    if thought and observation is not None:
        raise SetupError("a fork changes a step's thought or its observation, but not both")
    if not isinstance(step, int) or not bool(thought) <= step <= len(recorded):
        raise SetupError(f"run {source!r} has {len(recorded)} steps, and no step {step!r}")
    steps = step - bool(thought)
    last = _up_to_its_observations(recorded[steps - 1]) if steps else []
    kept = _in_journal_order(entries, chain(before, *recorded[: steps - 1], last) if steps else ())

    # The world has seen what the source went on to do, even though the fork has not.
    paths = {entry.path for entry in kept}
    done = external_calls(entry for entry in entries if entry.path not in paths)
    if observation is not None:
        if not (
            observed := [e for e in last if isinstance(e.event, Observed) and INNER not in e.path]
        ):
            raise SetupError(f"step {steps} of run {source!r} has no observation to replace")
        first = min(observed, key=lambda entry: in_order(entry.path))
        assert isinstance(first.event, Observed)
        changed = replace(first.event, observation=observation_of(observation))
        kept[kept.index(first)] = replace(first, event=changed)

    started = entries[0].event
    assert isinstance(started, Started)
    started = replace(started, forked_from=source, already_done=(*started.already_done, *done))
    log = Log([Entry(started, time.time())], base=base)
    for entry in kept:
        log.copy(entry, origin)
    return log.entries


def _in_journal_order(entries: Sequence[Entry], chosen: Iterable[Entry]) -> list[Entry]:
    """With each change of model that came before one of them, and no start or end."""
    ids = {id(e) for e in chosen if not isinstance(e.event, Started | Resumed | Ended)}
    end = max((place + 1 for place, entry in enumerate(entries) if id(entry) in ids), default=0)
    return [e for e in entries[:end] if id(e) in ids or isinstance(e.event, Steered)]


def external_calls(entries: Iterable[Entry]) -> tuple[Call, ...]:
    events = (entry.event for entry in entries)
    return tuple(e.call for e in events if isinstance(e, Called) and e.effect == "external")


def _up_to_its_observations(step: list[Entry]) -> list[Entry]:
    """Verdicts and nudges after them were about what the fork may change."""
    ends = (
        place
        for place, entry in enumerate(step, 1)
        if begins_step(entry.event) or isinstance(entry.event, Observed | Thought)
    )
    return step[: max(ends)]
