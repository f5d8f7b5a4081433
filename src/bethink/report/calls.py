"""Grouping a step's entries by the call that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bethink import Call
from bethink.core.events import Called, Entry, Observed, Question
from bethink.runtime.log import INNER


@dataclass
class CallEntries:
    path: str
    call: Call
    entries: list[Entry] = field(default_factory=list)
    """Its own, and those of the calls that its tool made."""


def call_in(entry: Entry) -> tuple[str, Call] | None:
    """The path and the call, for an entry that shows that there was one."""
    scope = entry.path.rpartition("/")[0]
    match entry.event:
        case Observed(call=call):
            return entry.path, call
        case Called(call=call):
            return scope, call
        case Question(call=Call() as call) if scope.rpartition("/")[2].isdigit():
            return scope, call
    return None


def by_call(entries: Sequence[Entry]) -> list[Entry | CallEntries]:
    """With each outermost call's entries gathered, since parallel calls interleave them."""
    calls = {path: CallEntries(path, call) for path, call in filter(None, map(call_in, entries))}
    parts: list[Entry | CallEntries] = []
    for entry in entries:
        path = entry.path
        scopes = (path[:at] for at, letter in enumerate(f"{path}/") if letter in f"/!{INNER}")
        if owner := next((calls[scope] for scope in scopes if scope in calls), None):
            parts += [] if owner.entries else [owner]
            owner.entries.append(entry)
        else:
            parts.append(entry)
    return parts
