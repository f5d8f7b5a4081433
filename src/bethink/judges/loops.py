"""Noticing that the same actions keep giving the same observations."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby, islice, takewhile
from types import MappingProxyType

from bethink.core.state import Receipt, State, Verdict
from bethink.core.tool import Tool
from bethink.judges.outcomes import has_failed, is_miss

Step = Sequence[Receipt]

_LONGEST_CYCLE = 12  # steps
_MEMORY = 3 * _LONGEST_CYCLE + 1
_SHORT = 300  # characters of a status or an acknowledgement
_REQUEST_ID = re.compile(
    r"(?:\b|_)(?:id|ref(?:erence)?|request|req|trace|ray|attempt)\W{1,4}[\w-]+"
    r"|(?<![\w:.-])(?=[\w:.-]{8})[\w:.-]*\d[\w:.-]*|\breq_\w+|\b[\d.]+ ?m?s\b",
    re.I,
)
_WAITS = re.compile(r"wait|sleep|poll", re.I)
_REPORTS_STATUS = re.compile(
    r"status|state(?!ment)|progress|ready|health|check_?(?:job|task)", re.I
)
_UNDER_WAY = re.compile(
    r"\b(?:(?:runn|pend|process|wait|start|build|deploy|provision|work|creat|initiali[sz]|load"
    r"|upload|render|prepar|index|train)ing|queued|scheduled|submitted|busy|in[ _-]progress"
    r"|still|yet|not[ _](?:yet|ready|done|finished|complete))\b|\A\d\d? ?%\Z"
    r"|(?:done|ready|finished|completed?)\W+false",
    re.I,
)
_OVER = re.compile(r"\b(?:done|finished|completed?|succeeded|failed|cancell?ed|delivered)\b", re.I)
_NO_CHANGE = re.compile(r"already|empty|unchanged|no change|\bno \w+ left|^none$|^false$", re.I)


def looping(state: State, tools: Mapping[str, Tool] = MappingProxyType({})) -> Verdict:
    """A nudge when a cycle has come round a second time, and a stop if a third does not end it."""
    steps = _recent_steps(state, tools) if _may_repeat(state) else []
    for period in range(1, min(_LONGEST_CYCLE, len(steps) // 2) + 1):
        if (repeated := _repeated(steps, period)) < period:
            continue
        cycle = [(r, tools.get(r.call.tool)) for step in steps[:period] for r in step]
        if any(_is_poll(*one) for one in cycle) or all(_makes_progress(*one) for one in cycle):
            break
        what = "the same step" if period == 1 else f"the same {period} steps"
        if repeated > 2 * period:
            return Verdict("stop", f"it kept taking {what}, with the same results", score=0)
        if repeated == period:
            return Verdict(
                "continue",
                f"You have taken {what} twice, with the same results, and more of that will not "
                "help. Try another tool or other arguments, or answer with what you know.",
                score=0.5,
            )
        break  # it has been nudged, and is also a cycle of every longer period
    return Verdict()


def _may_repeat(state: State) -> bool:
    """Most calls are new, and then there is no need to look for a cycle."""
    if not state.latest:
        return False
    last, others = state.receipts[-1], islice(reversed(state.receipts), 1, None)
    for one in others:
        if last.step - one.step > _MEMORY:
            break
        if one.call.loose_key == last.call.loose_key:
            return True
    return False


def _recent_steps(state: State, tools: Mapping[str, Tool]) -> list[Step]:
    """The newest first, back to the last call of a `polling` tool: the rest was waiting."""

    def is_work(receipt: Receipt) -> bool:
        return not ((tool := tools.get(receipt.call.tool)) and tool.polling)

    by_step = groupby(takewhile(is_work, reversed(state.receipts)), lambda receipt: receipt.step)
    return [list(step) for _, step in islice(by_step, _MEMORY)]


def _repeated(steps: Sequence[Step], period: int) -> int:
    """How many of the newest steps are each the same as the one `period` before."""
    pairs = zip(steps, steps[period:], strict=False)
    return sum(1 for _ in takewhile(lambda pair: _is_same(*pair), pairs))


def _is_same(one: Step, other: Step) -> bool:
    """The calls are compared first, since that is cheap and usually settles it."""
    if {r.call.loose_key for r in one} != {r.call.loose_key for r in other}:
        return False
    return set(map(_exchange, one)) == set(map(_exchange, other))


def _exchange(receipt: Receipt) -> tuple[str, str]:
    text = receipt.observation.text
    if has_failed(receipt.observation):
        text = _REQUEST_ID.sub("", text[:5000])
    return receipt.call.loose_key, "".join(text.casefold().split())


def _is_poll(receipt: Receipt, tool: Tool | None) -> bool:
    """A wait, or a read of something that is still under way."""
    text = receipt.observation.text[:_SHORT]
    if tool is None or receipt.outcome != "made" or has_failed(receipt.observation):
        return False
    if _WAITS.search(tool.name):
        return True
    if tool.effect != "read" or is_miss(receipt.observation):
        return False
    if _REPORTS_STATUS.search(f"{tool.name} {tool.description[:80]}"):
        return bool(_UNDER_WAY.search(text) or not _OVER.search(text))
    return len(text) < _SHORT and bool(_UNDER_WAY.search(text))


def _makes_progress(receipt: Receipt, tool: Tool | None) -> bool:
    """A repeatable action that only acknowledges the call: equal results say nothing of the world.

    The results of programs, pages and file edits do show the world, so those are not meant.
    """
    seen = receipt.observation
    if tool is None or tool.once is not False or tool.effect != "external":
        return False
    if tool._is_nested or tool.outside or tool.preview or len(seen.text) > _SHORT:
        return False
    if seen.text.startswith("The call succeeded, and its result is empty."):
        return True
    return not (has_failed(seen) or is_miss(seen) or _NO_CHANGE.search(seen.text))
