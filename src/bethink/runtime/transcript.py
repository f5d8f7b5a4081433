"""A run's calls as plain messages, whatever strategy made them and however far it came."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bethink.core.events import Entry, Observed, Thought
from bethink.core.messages import Call, Message, RawCall, digest
from bethink.core.state import ELSEWHERE, State
from bethink.core.text import ends, estimate_tokens
from bethink.runtime.approvals import in_order, unfinished_calls
from bethink.runtime.log import INNER, calls_in
from bethink.runtime.result import by_step


def messages(entries: Sequence[Entry]) -> Iterator[Message]:
    """For each step that made calls, the calls and then their results."""
    ids = set[str]()
    for step in by_step(entries):
        calls, results = [], []
        for entry in sorted(step, key=lambda entry: in_order(entry.path)):
            if (
                isinstance(seen := entry.event, Observed)
                and seen.call.tool
                and INNER not in entry.path
            ):
                id = seen.call.id
                ids.add(id := f"call_{digest(entry.at, entry.path)}" if not id or id in ids else id)
                calls.append(_raw(id, seen.call))
                results.append(replace(seen.message, call_id=id))
        if calls:
            thoughts = (entry.event.text for entry in step if isinstance(entry.event, Thought))
            yield Message("assistant", "\n".join(thoughts), tuple(calls))
            yield from results


def hidden_effects(
    entries: Sequence[Entry], specialists: Iterable[Sequence[Entry]]
) -> list[Message]:
    """The external calls that `messages` leaves out: inner ones, and those with no outcome."""
    inner, unknown = [entry for entry in entries if INNER in entry.path], "Its outcome is unknown."
    outcomes = [(one.call, unknown) for one in unfinished_calls(entries) if one.is_in_doubt]
    for part in (inner, *specialists):
        outcomes += ((r.call, r.observation.text) for r in calls_in(part) if r.took_effect)
        if part is not inner:
            outcomes += ((one.call, unknown) for one in unfinished_calls(part) if one.is_in_doubt)
    ids = [f"call_{digest(entries[0].at, number)}" for number in range(len(outcomes))]
    calls = tuple(_raw(id, call) for id, (call, _) in zip(ids, outcomes, strict=True))
    results = (
        Message("tool", text, call_id=id) for id, (_, text) in zip(ids, outcomes, strict=True)
    )
    return [Message("assistant", "", calls), *results] if calls else []


def _raw(id: str, call: Call) -> RawCall:
    return RawCall(id, call.tool.replace(".", "_"), json.dumps(call.args))


def replayed_onto(state: State, entries: Sequence[Entry], limit: int | None) -> State:
    """A run's first state, with the calls in these entries. `limit` is on each result's length."""
    world, receipts = dict(state.world), [replace(r, step=ELSEWHERE) for r in calls_in(entries)]
    for seen in (entry.event for entry in entries if isinstance(entry.event, Observed)):
        world = {
            key: value for key, value in (world | seen.world).items() if key not in seen.removed
        }
    added = [replace(m, text=ends(m.text, limit)) if limit else m for m in messages(entries)]
    tokens = state.tokens + sum(estimate_tokens(message.text) for message in added)
    return replace(state.add(*added), world=world, receipts=tuple(receipts), tokens=tokens)
