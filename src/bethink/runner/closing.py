"""Ending a run that has stopped partway, and telling the next turn what it did."""

import time
from collections.abc import Sequence
from dataclasses import replace

from bethink.core.events import Cause, Decision, Ended, Entry, Replied
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Message
from bethink.core.text import shorten
from bethink.runtime import approvals, conversation, transcript
from bethink.runtime.driving import driving
from bethink.runtime.log import calls_in, started_of
from bethink.store import runs_inside

_REASONS = {"cancelled": "it was cancelled", "superseded": "the user sent another message"}
_MAX_RESULT = 20_000  # characters


def is_open(entries: Sequence[Entry]) -> bool:
    """A resume would go on with it."""
    last = entries[-1].event
    return not (isinstance(last, Ended) and (last.status == "done" or last.superseded))


async def close(journal: Journal, run_id: str, write: Writer, cause: Cause) -> None:
    """End it, with its specialists' runs. What waits for a decision lapses."""
    await close_specialists(journal, run_id, cause)
    await _close(journal, run_id, write, cause)


async def close_specialists(journal: Journal, run_id: str, cause: Cause) -> None:
    for inner, entries in (await runs_inside(journal, [run_id])).items():
        if is_open(entries):
            async with driving(journal, inner) as write:
                await _close(journal, inner, write, cause)


async def _close(journal: Journal, run_id: str, write: Writer, cause: Cause) -> None:
    entries, reason, now = await journal.read(run_id), _REASONS[cause], time.time()
    last, ended = entries[-1].event, Ended("failed", reason=reason, cause=cause)
    if isinstance(last, Ended) and last.status not in ("waiting", "in_doubt"):
        if not is_open(entries) or cause == "cancelled":
            return
        ended = await _without_refused_files(journal, run_id, entries, last)
    elif isinstance(last, Ended):
        ended = replace(ended, history=last.history, world=last.world, tools=last.tools)
    else:
        before = await conversation.load(journal, run_id, entries[0])
        log = await conversation.open_log(journal, entries, before)
        state = before.first_state(started_of(entries), None)
        state = transcript.replayed_onto(state, entries, _MAX_RESULT)
        ended = replace(ended, history=log.link(state.history), world=dict(state.world))
    lapsed = [
        Entry(Decision("lapse", f"Nobody decided before {reason}."), now, f"{path}=")
        for path, question in approvals.open_questions(entries).items()
        if question.kind != "in_doubt"
    ]
    ended = replace(ended, superseded=cause == "superseded")
    await write(*lapsed, Entry(ended, now), durable=True)


async def _without_refused_files(
    journal: Journal, run_id: str, entries: list[Entry], ended: Ended
) -> Ended:
    """A file that the provider refuses would fail every later turn too."""
    message = started_of(entries).message
    was_answered = any(isinstance(entry.event, Replied) for entry in entries)
    if ended.cause != "request_refused" or was_answered or not (message and ended.history):
        return ended
    before = await conversation.load(journal, run_id, entries[0])
    log = await conversation.open_log(journal, entries, before)
    bare = Message("user", f"{message.text}\n(Its images and PDFs were refused, and are left out.)")
    history = log.history(ended.history).map(lambda one: bare if one == message else one)
    return replace(ended, history=log.link(history)) if message.images or message.files else ended


async def report(journal: Journal, run_id: str, entries: Sequence[Entry]) -> tuple[Message, ...]:
    """What the next turn's model is told about a turn that was not done."""
    ended = entries[-1].event
    assert isinstance(ended, Ended)
    if ended.status == "done":
        return ()
    made, not_made, unknown = list[str](), list[str](), list[str]()
    for own in (entries, *(await runs_inside(journal, [run_id])).values()):
        made += (receipt.brief(300) for receipt in calls_in(own) if receipt.took_effect)
        for pending in approvals.unfinished_calls(own):
            listed = unknown if pending.is_in_doubt else not_made
            listed += [] if pending.is_nested else [shorten(str(pending.call), 300)]
    sections = {
        "These calls were made:": made,
        "These were NOT made, and any request for approval has lapsed:": not_made,
        "These were started, and whether they took effect is unknown:": unknown,
        "The user was shown this as the best answer so far:": [ended.answer]
        if ended.answer
        else [],
        "You had asked the user:": approvals.lapsed_questions(entries),
    }
    lines = [f"Your work on the last message did not finish: {shorten(ended.reason, 300)}."]
    for heading, items in sections.items():
        lines += [heading, *items] if items else []
    return (Message("note", "\n".join(lines)),)
