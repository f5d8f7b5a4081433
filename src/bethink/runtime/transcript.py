"""A run's calls as plain messages, whatever strategy made them and however far it came."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bethink.core.events import Entry, Observed, Thought
from bethink.core.messages import Message, RawCall, digest
from bethink.core.state import Receipt, State
from bethink.core.text import ends, estimate_tokens
from bethink.runtime.approvals import in_order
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
                name, arguments = seen.call.tool.replace(".", "_"), json.dumps(seen.call.args)
                calls.append(RawCall(id, name, arguments))
                results.append(replace(seen.message, call_id=id))
        if calls:
            thoughts = (entry.event.text for entry in step if isinstance(entry.event, Thought))
            yield Message("assistant", "\n".join(thoughts), tuple(calls))
            yield from results


def replayed_onto(state: State, entries: Sequence[Entry], limit: int | None) -> State:
    """A run's first state, with the calls in these entries. `limit` is on each result's length."""
    world, receipts = dict(state.world), list[Receipt]()
    for number, step in enumerate(steps := by_step(entries)):
        receipts += (replace(receipt, step=number) for receipt in calls_in(step))
    for seen in (entry.event for entry in entries if isinstance(entry.event, Observed)):
        world = {
            key: value for key, value in (world | seen.world).items() if key not in seen.removed
        }
    added = [replace(m, text=ends(m.text, limit)) if limit else m for m in messages(entries)]
    tokens = state.tokens + sum(estimate_tokens(message.text) for message in added)
    return replace(
        state.add(*added),
        world=world,
        receipts=tuple(receipts),
        steps=len(steps) - 1,
        tokens=tokens,
    )
