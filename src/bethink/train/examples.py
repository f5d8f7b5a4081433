"""The three kinds of example that runs give: conversations, preferences, and a judge's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bethink.core.events import Searched, Tried
from bethink.core.messages import Message, digest
from bethink.core.text import shorten
from bethink.runtime.result import Result
from bethink.train.conversations import Conversation, Exchange, Part, Record


@dataclass(frozen=True)
class Attempt:
    """A run at a task."""

    result: Result
    record: Record
    passed: bool


def preferences(attempts: Sequence[Attempt]) -> Iterator[tuple[Conversation, Exchange]]:
    """Where another trial, branch or run parted from a way that passed: what each did there."""
    good: dict[str, dict[str, Conversation]] = {}
    for attempt in (attempt for attempt in attempts if attempt.passed):
        as_written = attempt.record.conversation(attempt.record.history)
        for way in (
            *_steps(attempt.record.final()),
            *_steps(as_written),
            *_chosen_thoughts(attempt),
        ):
            good.setdefault(_place(way.parts[:-1]), {}).setdefault(way.last.action, way)
    judged = (one for one in attempts if good and (one.passed or _fell_short(one.result)))
    for tried in (one for attempt in judged for one in attempt.record.tries()):
        *before, last = tried.parts
        better = good.get(_place(before), {})
        if better and isinstance(last, Exchange) and last.action not in better:
            yield next(iter(better.values())), last


def _fell_short(result: Result) -> bool:
    """And was not merely interrupted."""
    return result.status in ("done", "stuck") or result.best_effort


def _steps(conversation: Conversation) -> Iterator[Conversation]:
    for place, part in enumerate(conversation.parts, 1):
        if isinstance(part, Exchange) and part.taught:
            yield replace(conversation, parts=conversation.parts[:place]).through_last_lesson()


def _chosen_thoughts(attempt: Attempt) -> Iterator[Conversation]:
    """A tree of thoughts keeps them out of its conversation, and a node has only their start."""
    chosen = {node.text for node in attempt.result.tree if node.fate == "chosen" and node.id}
    for tried in attempt.record.tries() if chosen else ():
        last = tried.parts[-1]
        if isinstance(last, Exchange) and shorten(last.answer or "", 300) in chosen:
            yield tried


def _place(parts: Sequence[Part]) -> str:
    """Equal where the same was done and seen."""
    return digest(
        [(p.action, p.observations) if isinstance(p, Exchange) else p.text for p in parts]
    )


def labels(attempt: Attempt) -> Iterator[tuple[Conversation, bool]]:
    """What its judges should have said, each with whether that is their best label."""
    prompts, passed = attempt.record.asides(), attempt.passed
    for event in reversed(attempt.result.trace):
        if isinstance(event, Tried):
            passed = attempt.passed and event.passed
        for rating in event.ratings if isinstance(event, Searched) else ():
            known = {
                "solved": True,
                "dead_end": False,
                "given": passed,
                "on_the_way": passed or None,
            }
            if (is_good := known[rating.outcome]) is not None and rating.prompt in prompts:
                question, *_, case = prompts[rating.prompt]
                label = Exchange(answer=rating.best if is_good else rating.worst)
                yield Conversation((Message("system", question.text), case, label)), is_good
