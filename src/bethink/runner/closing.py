"""Ending a run that has stopped partway, and telling the next turn what it did."""

import time
from collections.abc import Sequence
from dataclasses import replace

from bethink.core.events import Cause, Decision, Ended, Entry
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Message
from bethink.core.text import shorten
from bethink.runtime import approvals, conversation, transcript
from bethink.runtime.log import calls_in, started_of
from bethink.store import runs_inside

_REASONS = {"cancelled": "it was cancelled", "superseded": "the user sent another message"}
_MAX_RESULT = 20_000  # characters


def is_open(entries: Sequence[Entry]) -> bool:
    """It would go on if it were resumed, and nobody has been given an answer."""
    last = entries[-1].event
    if not isinstance(last, Ended):
        return True
    return last.status in ("waiting", "in_doubt") or last.cause == "cancelled"


async def close(journal: Journal, run_id: str, write: Writer, cause: Cause) -> None:
    """End it as failed, with its specialists' runs. What waits for a decision is denied."""
    for inner, entries in (await runs_inside(journal, [run_id])).items():
        if is_open(entries):
            async with journal.drive(inner) as write_inner:
                await _close(journal, inner, write_inner, cause)
    await _close(journal, run_id, write, cause)


async def _close(journal: Journal, run_id: str, write: Writer, cause: Cause) -> None:
    entries, reason, now = await journal.read(run_id), _REASONS[cause], time.time()
    last = entries[-1].event
    if not is_open(entries) or (isinstance(last, Ended) and last.cause == cause):
        return
    ended = Ended("failed", reason=reason, cause=cause)
    if isinstance(last, Ended):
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
    await write(*lapsed, Entry(ended, now), durable=True)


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
