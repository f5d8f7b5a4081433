"""How each run stands, in the few fields that the viewer counts and filters by."""

from collections.abc import Iterable
from typing import NamedTuple

from bethink.core.events import Ended, Entry, Event, Observed, Started


class Outcome(NamedTuple):
    id: str
    started: float
    model: str
    after: str | None
    status: str
    cause: str
    failed_tools: str
    """The tools that raised an exception and have not worked since, one to a line."""


def outcome_from(id: str, first: Entry, last: Event | None, failed_tools: str) -> Outcome:
    start = first.event
    assert isinstance(start, Started)
    status, cause = (last.status, last.cause) if isinstance(last, Ended) else ("unfinished", "")
    after = start.after[0] if start.after else None
    return Outcome(id, first.at, start.model, after, status, cause, failed_tools)


def failed_tools_after(entries: Iterable[Entry], before: str = "") -> str:
    failed = dict.fromkeys(before.splitlines())
    for entry in entries:
        if isinstance(seen := entry.event, Observed):
            if seen.raised:
                failed[seen.call.tool] = None
            elif not seen.observation.error:
                failed.pop(seen.call.tool, None)
    return "\n".join(failed)
