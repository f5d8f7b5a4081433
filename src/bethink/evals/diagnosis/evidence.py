"""What the rules may look at: the record of a failed conversation, and what was expected of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bethink.core.events import Called, Decision, Ended, Observed, Replied, Started
from bethink.core.grades import Diagnosis, Fault, Grade
from bethink.core.messages import Call, Json, Message, as_text
from bethink.core.state import Receipt
from bethink.evals import steps
from bethink.evals.turns import joined
from bethink.judges.actions.vocabulary import kinds_of_tool
from bethink.runtime.result import Result

_OUTAGE = re.compile(
    r"traceback|time(?:d )?out|connection ?(?:error|refused|reset)|rate.?limit|too many requests"
    r"|(?:service|temporarily) unavailable|internal server error|bad gateway"
    r"|no result was recorded",
    re.I,
)


def _may_write(called: Called) -> bool:
    """A search may have the effect `world` only because it notes which page is open."""
    is_lookup = called.effect == "world" and not kinds_of_tool(called.call.tool)
    return not (called.effect == "read" or is_lookup or called.nested)


@dataclass(frozen=True)
class Reference:
    expected: Json = None
    calls: Sequence[Call] | None = None
    """None if it is not known which calls were wanted."""
    grades: Mapping[str, Grade] = field(default_factory=dict)
    """From the required graders."""


@dataclass(frozen=True)
class Failure:
    """Steps are numbered through the whole conversation."""

    turns: Sequence[Result]
    reference: Reference

    @cached_property
    def result(self) -> Result:
        return joined(self.turns)

    @cached_property
    def made(self) -> list[Receipt]:
        """The calls, apart from those of trials that were tried again."""
        return [one for calls in self.made_by_turn for one in calls]

    @cached_property
    def made_by_turn(self) -> list[list[Receipt]]:
        numbered = (
            [self.result.steps[start + step.number - 1] for step in steps.trials(turn)[-1]]
            for start, turn in zip(self.starts, self.turns, strict=True)
        )
        return list(map(steps.receipts, numbered))

    @cached_property
    def starts(self) -> list[int]:
        """For each turn, how many steps came before it."""
        starts = [0]
        for turn in self.turns[:-1]:
            starts.append(starts[-1] + len(turn.steps))
        return starts

    @property
    def last(self) -> int:
        return len(self.result.steps)

    def has_failed(self, grader: str) -> bool:
        return grader in self.reference.grades and self.reference.grades[grader].score < 1

    def is_write(self, call: Call) -> bool:
        return call.tool in self._writing_tools

    def has_broken(self, receipt: Receipt) -> bool:
        """An imported run, or an MCP server, reports an outage only in the error's text."""
        seen = receipt.observation
        return id(seen) in self._raised or bool(seen.error and _OUTAGE.search(seen.text, 0, 300))

    @cached_property
    def _writing_tools(self) -> set[str]:
        called = (event for event in self.result.trace if isinstance(event, Called))
        return {one.call.tool for one in called if _may_write(one)}

    @cached_property
    def _raised(self) -> set[int]:
        return {
            id(e.observation) for e in self.result.trace if isinstance(e, Observed) and e.raised
        }

    def given_before(self, step: int) -> str | None:
        """All that the model was told before it took this step. None if turns are missing."""
        started = self.result.trace[:1]
        if not started or (isinstance(started[0], Started) and started[0].after):
            return None
        count, texts = 0, list[str]()
        for event in self.result.trace:
            if isinstance(event, Ended):
                texts.append(as_text(list(event.tools)))
            elif count < step:
                if any(one.images or one.files for one in _messages(event)):
                    return None  # the value may be in a picture
                texts += (one.text for one in _messages(event) if one.role != "assistant")
                count += isinstance(event, Replied) and event.step
        return "\n".join(texts).casefold()


def _messages(event: object) -> Iterator[Message]:
    match event:
        case Started():
            yield from (*event.history, event.message or Message("user", event.task))
        case Replied():
            yield from (one for one in event.prompt.added if isinstance(one, Message))
        case Observed():
            yield event.message
        case Decision():
            yield Message("user", f"{event.text} {event.args}")


def values_in(value: Json) -> Iterator[str]:
    """Each text and number, at any depth."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_in(item)
    else:
        is_whole = isinstance(value, float) and value.is_integer()
        yield as_text(int(value) if is_whole else value)


def blame(kind: Fault, receipt: Receipt, why: str = "") -> Diagnosis:
    return Diagnosis(kind, receipt.step, f"{why}{receipt.brief(240)}", receipt.call.tool)
