"""Deciding what to do about a call that has been made before.

The record is the journal itself: the external calls of all the runs in a conversation, which
include its turns, forks and specialists.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from bethink.core.events import Called, Decision, Entry, Observed
from bethink.core.messages import Call
from bethink.core.state import ELSEWHERE, State
from bethink.core.tool import Observation, Tool
from bethink.runtime.inner_calls import value_in
from bethink.runtime.log import imported_calls, started_of
from bethink.runtime.scope import RunScope

_MADE = "was made before"
_locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class _Earlier:
    entry: Entry | None
    """Its intent. None for a call in a history that the user gave."""
    observation: Observation | None
    """None if its outcome is unknown."""
    session: str | None = None
    why: str = "was started before, with an unknown outcome"
    """If there is no observation to show."""


def applies_to(tool: Tool) -> bool:
    return tool.effect == "external" and not tool.polling if tool.once is None else tool.once


def lock_for(run: RunScope, identity: str) -> asyncio.Lock:
    """Specialists run at once, so two of them could both find that a call has not been made."""
    key = asyncio.get_running_loop(), run.conversation_id, identity
    return _locks.setdefault(key, asyncio.Lock())


async def check(
    run: RunScope, state: State, call: Call, tool: Tool, identity: str
) -> Observed | str | None:
    """What the model is told in place of a repeat, or why a person must decide, or None."""
    if not applies_to(tool):
        return None

    def is_same(other: Call) -> bool:
        return tool._is_same(call, other)

    def is_imported(other: Call) -> bool:
        return other.tool == tool.wire_name and is_same(replace(other, tool=tool.name))

    # A fork's model has not seen what its source went on to do.
    if any(map(is_same, (*run.conversation.forked_calls, *run.started.already_done))):
        return _MADE
    if tool.effect != "external":
        made = (r for r in state.receipts if r.outcome == "made" and not r.observation.error)
        return _MADE if any(is_same(receipt.call) for receipt in made) else None
    imported = (*run.conversation.imported_calls, *imported_calls(run.started))
    known = (_Earlier(None, r.observation) for r in reversed(imported) if is_imported(r.call))
    if not (earlier := await _find(run, call, identity) or next(known, None)):
        return None
    if earlier.observation is None:
        return earlier.why
    if tool.once:
        return _MADE

    # Its recorded result, such as "project selected", may no longer hold.
    if tool.session and earlier.session not in ("", tool.session()):
        return _MADE

    # Only a notice that this model has read counts, and only if the call has not run since.
    seen = [r for r in state.receipts if r.step != ELSEWHERE and r.outcome != "skipped"]
    place = next((n for n in reversed(range(len(seen))) if is_same(seen[n].call)), None)
    if place is not None and (last := seen[place]).outcome == "repeat" and last.step < state.steps:
        if last.step == state.steps - 1:
            # A program that is run again after an error does not mean to repeat anything.
            return _MADE if run.is_inner or not await _others_since(run, earlier.entry) else None
        if not any(receipt.took_effect for receipt in seen[place + 1 :]):
            return _MADE
    return _notice(call, earlier.observation, earlier.entry is None, run.is_inner)


def _notice(call: Call, earlier: Observation, is_imported: bool, is_inner: bool) -> Observed:
    returned = earlier._returned or (value_in(earlier.text),) if is_inner else ()
    how = "was tried before, and may have taken effect" if earlier.error else "was already made"
    how = "was asked for earlier in this conversation" if is_imported else how
    text = (
        f"This exact call {how}, so it was not made again. If it really must be made a second "
        f"time, ask for it again. Its result then was:\n{earlier.text}"
    )
    observation = replace(earlier, text=text, leads=(), _returned=returned)
    return Observed(call, observation, outcome="repeat")


async def _find(run: RunScope, call: Call, identity: str) -> _Earlier | None:
    """The latest identical call that may have taken effect."""
    for run_id, entry in await run.journal.calls(run.conversation_id, {call.key, identity}):
        is_this_call = run_id == run.id and entry.path.startswith(f"{run.path}/")
        if not is_this_call and (
            earlier := _outcome(entry, entries := await _entries(run, run_id))
        ):
            # A result for another world, such as another user, says nothing about this one.
            ours, theirs = run.started.world, started_of(entries).world
            return (
                _Earlier(entry, None, why=_MADE) if ours and theirs and ours != theirs else earlier
            )
    return None


async def _others_since(run: RunScope, first: Entry | None) -> bool:
    """Whether another call is known to have been made. One by a run beside this does not count."""
    for run_id, entry in await run.journal.calls(run.conversation_id):
        if entry == first:
            break
        assert isinstance(entry.event, Called)
        entries = await _entries(run, run_id)
        is_ours = run.id in (run_id, started_of(entries).parent) or entry.at < run.log.entries[0].at
        other = _outcome(entry, entries)
        if is_ours and not entry.event.nested and other and other.observation:
            return True
    return False


async def _entries(run: RunScope, run_id: str) -> Sequence[Entry]:
    return run.log.entries if run_id == run.id else await run.journal.read(run_id)


def _outcome(intent: Entry, entries: Sequence[Entry]) -> _Earlier | None:
    """None if this attempt is known to have done nothing."""
    scope, _, attempt = intent.path.rpartition("/try")
    events = {entry.path: entry.event for entry in entries if entry.path.startswith(scope)}
    match events.get(f"{intent.path}="), events.get(scope):
        case Decision(kind="not_happened"), _:
            return None
        case _, Observed(outcome="made", observation=observation, session=session):
            return _Earlier(intent, observation, session)
        case _, Observed() if f"{scope}/try{int(attempt) + 1}" not in events:
            return None
    return _Earlier(intent, None)
