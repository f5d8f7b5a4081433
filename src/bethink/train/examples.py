"""Preference pairs and judge labels, from runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bethink import Result
from bethink.core.events import Searched, Tried
from bethink.core.messages import Message, digest
from bethink.core.text import shorten
from bethink.train.conversations import Conversation, Exchange, Part, RunRecord


@dataclass(frozen=True)
class Attempt:
    result: Result
    record: RunRecord
    passed: bool


def preferences(attempts: Sequence[Attempt]) -> Iterator[tuple[Conversation, Exchange]]:
    """The better and worse reply wherever a trial, branch or run diverged from a passing one."""
    good: dict[str, dict[str, Conversation]] = {}
    for attempt in (attempt for attempt in attempts if attempt.passed):
        as_written = attempt.record.conversation(attempt.record.history)
        for prefix in (
            *_steps(attempt.record.final()),
            *_steps(as_written),
            *_chosen_thoughts(attempt),
        ):
            good.setdefault(_prefix_key(prefix.parts[:-1]), {}).setdefault(
                prefix.last.action, prefix
            )
    judged = (one for one in attempts if good and (one.passed or _failed(one.result)))
    for tried in (one for attempt in judged for one in attempt.record.all_steps()):
        *before, last = tried.parts
        better = good.get(_prefix_key(before), {})
        if better and isinstance(last, Exchange) and last.action not in better:
            yield next(iter(better.values())), last


def _failed(result: Result) -> bool:
    """As opposed to being interrupted."""
    return result.status in ("done", "stuck") or result.best_effort


def _steps(conversation: Conversation) -> Iterator[Conversation]:
    for index, part in enumerate(conversation.parts, 1):
        if isinstance(part, Exchange) and part.taught:
            yield replace(conversation, parts=conversation.parts[:index]).up_to_last_target()


def _chosen_thoughts(attempt: Attempt) -> Iterator[Conversation]:
    """A tree's thoughts are not in its conversation, and a node stores only their start."""
    chosen = {node.text for node in attempt.result.tree if node.fate == "chosen" and node.id}
    for tried in attempt.record.all_steps() if chosen else ():
        last = tried.parts[-1]
        if isinstance(last, Exchange) and shorten(last.answer or "", 300) in chosen:
            yield tried


def _prefix_key(parts: Sequence[Part]) -> str:
    """Equal for prefixes with the same calls and results."""
    return digest(
        [(p.action, p.observations) if isinstance(p, Exchange) else p.text for p in parts]
    )


def labels(attempt: Attempt) -> Iterator[tuple[Conversation, bool]]:
    """The right label for each judged state, and whether that label is the best one."""
    prompts, passed = attempt.record.judge_prompts(), attempt.passed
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
