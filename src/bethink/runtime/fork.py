"""The entries of a new run that branches from a recorded one."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.events import Called, Entry, Observed, Resumed, Started, Thought
from bethink.core.messages import Call
from bethink.runtime.execution import observation_of
from bethink.runtime.people import in_order
from bethink.runtime.result import by_step


def forked(
    source: str, entries: Sequence[Entry], step: int, observation: str | None, thought: str | None
) -> list[Entry]:
    """The steps up to this one, which is left out if it is to start from another thought."""
    before, *recorded = by_step(entries)
    if thought and observation is not None:
        raise SetupError("a fork changes a step's thought or its observation, but not both")
    if not isinstance(step, int) or not bool(thought) <= step <= len(recorded):
        raise SetupError(f"run {source!r} has {len(recorded)} steps, and no step {step!r}")
    steps = step - bool(thought)
    kept = [before[0]]
    if steps:
        last = _up_to_its_observations(recorded[steps - 1])
        kept = [*before, *(entry for step in recorded[: steps - 1] for entry in step), *last]
    observed = [e for e in by_step(kept)[-1] if isinstance(e.event, Observed)]
    if observation is not None:
        if not observed:
            raise SetupError(f"step {steps} of run {source!r} has no observation to replace")
        first = min(observed, key=lambda entry: in_order(entry.path))
        assert isinstance(first.event, Observed)
        changed = replace(first.event, observation=observation_of(observation))
        kept[kept.index(first)] = replace(first, event=changed)

    # The world has seen what the source went on to do, even though the fork has not.
    paths = {entry.path for entry in kept}
    done = external_calls(entry for entry in entries if entry.path not in paths)
    started = before[0].event
    assert isinstance(started, Started)
    started = replace(started, forked_from=source, already_done=(*started.already_done, *done))
    return [Entry(started, time.time()), *(e for e in kept[1:] if not isinstance(e.event, Resumed))]


def external_calls(entries: Iterable[Entry]) -> tuple[Call, ...]:
    events = (entry.event for entry in entries)
    return tuple(e.call for e in events if isinstance(e, Called) and e.effect == "external")


def _up_to_its_observations(step: list[Entry]) -> list[Entry]:
    """Verdicts and nudges after them were about what the fork may change."""
    ends = (n for n, entry in enumerate(step, 1) if isinstance(entry.event, Observed | Thought))
    return step[: max(ends, default=1)]
