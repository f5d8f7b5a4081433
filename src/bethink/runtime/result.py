"""What a run came to, read from its entries."""

from bisect import bisect_right
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bethink.core.episode import episode_in
from bethink.core.errors import BethinkError
from bethink.core.events import (
    Cause,
    Claim,
    Committed,
    Ended,
    Entry,
    Event,
    Guarded,
    Node,
    Observed,
    Paused,
    Question,
    Replied,
    Resumed,
    Started,
    Status,
    Thought,
)
from bethink.core.messages import Call, Json
from bethink.core.model import Usage
from bethink.core.state import Receipt, State
from bethink.core.text import shorten
from bethink.core.tool import Observation, Source
from bethink.runtime.approvals import in_order, open_questions
from bethink.runtime.log import INNER

_PAID, _FREE = (Replied, Observed, Paused), Usage()


@dataclass(frozen=True)
class Turn:
    """One step: a reply of the model, and what came of it. Held calls are made in one more."""

    number: int
    reply: str
    thought: str
    calls: tuple[Call, ...]
    observations: tuple[Observation, ...]
    """One for each call, whole."""
    guards: tuple[Guarded, ...]
    usage: Usage
    seconds: float
    inner: tuple[Observed, ...] = ()
    """The calls that its tools made in turn, such as those of a program."""


@dataclass(frozen=True)
class Result:
    """How a run ended, with its answer, steps and usage. Look at `status` first."""

    id: str
    task: str
    status: Status | Literal["unfinished"]
    """Only a run that is read back while under way, or after a crash, is "unfinished"."""
    answer: str | None
    usage: Usage
    reason: str = ""
    """Why it is not done."""
    unresolved: str = field(default="", repr=False)
    """The step at which it stopped."""
    question: Question | None = field(default=None, repr=False)
    """What a person must decide for it to go on."""
    steps: list[Turn] = field(default_factory=list, repr=False)
    claims: tuple[Claim, ...] = field(default=(), repr=False)
    """What the answer states, each with the steps whose observations support it."""
    trace: tuple[Event, ...] = field(default=(), repr=False)
    output: Any = field(default=None, repr=False)
    """The answer as the agent's `output` type, once the run is done."""
    seconds: float = field(default=0.0, repr=False)
    """For which a model or a tool was at work."""
    reward: float | None = field(default=None, repr=False)
    """The sum of its episode's, for a run in an `Environment`."""
    world: dict[str, Json] = field(default_factory=dict, repr=False)
    """As the run left it. Empty while it is unfinished."""
    cause: Cause | str = ""
    """Why it is not done, as a code for programs."""

    @property
    def tree(self) -> tuple[Node, ...]:
        """The nodes of its searches as they ended, each after its parent."""
        nodes = {(e.search, e.id): e for e in self.trace if isinstance(e, Node)}
        return tuple(sorted(nodes.values(), key=place_of))

    @property
    def best_effort(self) -> bool:
        """There is an answer, but it is only the best that could be given on stopping."""
        return self.status != "done" and self.answer is not None

    @property
    def ungrounded(self) -> tuple[Claim, ...]:
        """The answer's claims that no observation supports."""
        return tuple(claim for claim in self.claims if not claim.steps)

    @property
    def sources(self) -> tuple[Source, ...]:
        """All that were read, in order."""
        seen = (observation for step in self.steps for observation in step.observations)
        return tuple(dict.fromkeys(source for one in seen for source in one.sources))

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of those that its tools made or changed."""
        seen = (observation for step in self.steps for observation in step.observations)
        return tuple(dict.fromkeys(path for one in seen for path in one.files))

    def raise_for_status(self) -> "Result":
        """Returns the result if it is `done`, and otherwise raises a `RunError`."""
        if self.status != "done":
            raise _ERRORS.get(self.status, RunError)(self)
        return self


class RunError(BethinkError):
    """A run is not done. `result` holds its work."""

    result: Result

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"run {self.result.id!r} ended as {self.result.status}: {self.result.reason}"


class StuckError(RunError):
    """The run kept repeating itself, or its search, plan or trials failed."""


class BudgetError(RunError):
    """The run reached a limit on steps, tokens, cost or time."""


class WaitingError(RunError):
    """The run waits for a person to decide `result.question`."""


class InDoubtError(RunError):
    """An external call may or may not have taken effect."""


class FailedError(RunError):
    """The run failed. `result.cause` says why."""


_ERRORS: dict[str, type[RunError]] = {
    "stuck": StuckError,
    "budget": BudgetError,
    "waiting": WaitingError,
    "in_doubt": InDoubtError,
    "failed": FailedError,
}


def result_of(run_id: str, entries: Sequence[Entry]) -> Result:
    steps = by_step(entries)
    trace = tuple(entry.event for step in steps for entry in step)
    started, last = trace[0], trace[-1]
    assert isinstance(started, Started)
    end = (
        last
        if isinstance(last, Ended)
        else Ended("failed", reason="it is running, or was cut off", cause="interrupted")
    )
    return Result(
        run_id,
        started.task,
        end.status if end is last else "unfinished",
        end.answer,
        spent(entries)[0],
        end.reason,
        end.unresolved,
        next(iter(open_questions(entries).values()), None),
        [_turn(number, step) for number, step in enumerate(steps[1:], 1)],
        end.claims,
        trace,
        seconds=_busy(entries),
        reward=episode.reward if (episode := episode_in(end.world)) else None,
        world=deepcopy(end.world),
        cause=end.cause,
    )


def metadata_of(result: Result) -> dict[str, Json]:
    """Of the agent that drove it last."""
    *_, last = (event for event in result.trace if isinstance(event, Started | Resumed))
    return last.metadata


def place_of(node: Node) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return in_order(node.search), in_order(node.id.replace(".", "/"))


def _busy(entries: Sequence[Entry]) -> float:
    """Time in which several were at work counts once."""
    timed = ((e.at, e.event.seconds) for e in entries if isinstance(e.event, Replied | Observed))
    total = reached = 0.0
    for start, end in sorted((at - seconds, at) for at, seconds in timed):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return round(total, 3)


def unresolved(state: State, entries: Sequence[Entry]) -> str:
    """The step at which a run stopped, for a person."""
    for question in open_questions(entries).values():
        return f"step {len(by_step(entries)) - 1}: {question.call or question.text}"
    if state.answer is not None:
        return f"step {state.steps}: the answer {shorten(state.answer, 200)!r}"
    after = "; ".join(receipt.brief(300) for receipt in state.latest[:5])
    return f"step {state.steps + 1}" + (after and f", after {after}")


def renumbered(receipts: Sequence[Receipt], entries: Sequence[Entry]) -> tuple[Receipt, ...]:
    """By the steps of the result, which has those of every branch and item."""
    numbers = {
        id(entry.event.observation): number
        for number, step in enumerate(by_step(entries))
        for entry in step
        if isinstance(entry.event, Observed)
    }
    return tuple(replace(r, step=numbers.get(id(r.observation), r.step)) for r in receipts)


def spent(entries: Sequence[Entry]) -> tuple[Usage, int]:
    """The usage and the steps, with those of nested agents."""
    usage, steps = Usage(), 0
    for entry in entries:
        if isinstance(event := entry.event, _PAID) and INNER not in entry.path:  # in the outer's
            steps += event.step if isinstance(event, Replied) else event.steps
            usage = usage + event.usage if event.usage != _FREE else usage
    return usage, steps


def by_step(entries: Sequence[Entry]) -> list[list[Entry]]:
    """What came before the first step, then each step from its reply on.

    They are in the order of the strategy's structure, so steps taken at once are not mixed up.
    """
    places, starts, furthest = [], [], in_order("")
    for entry in entries:
        place = in_order(entry.path) if entry.path[1:2].isdigit() else furthest
        furthest = place if place > furthest else furthest
        places.append(place)
        starts += [place] if begins_step(entry.event) else []
    starts.sort()
    steps: list[list[Entry]] = [[] for _ in range(len(starts) + 1)]
    for place, entry in zip(places, entries, strict=True):
        steps[bisect_right(starts, place)].append(entry)
    return steps


def begins_step(event: Event) -> bool:
    return isinstance(event, Committed) or (isinstance(event, Replied) and event.step)


def _turn(number: int, entries: list[Entry]) -> Turn:
    first = next(entry.event for entry in entries if begins_step(entry.event))
    reply, seconds = (
        (first.replies[0].text, first.seconds) if isinstance(first, Replied) else ("", 0)
    )
    thoughts, guards, observed, inner = [], [], list[Observed](), list[Observed]()
    for entry in sorted(entries, key=lambda entry: in_order(entry.path)):
        match event := entry.event:
            case Observed():
                (inner if INNER in entry.path else observed).append(event)
            case Thought():
                thoughts.append(event.text)
            case Guarded():
                guards.append(event)
    return Turn(
        number,
        reply,
        "\n".join(thoughts),
        tuple([event.call for event in observed]),
        tuple([event.observation for event in observed]),
        tuple(guards),
        spent(entries)[0],
        seconds + max([event.seconds for event in observed], default=0),
        tuple(inner),
    )
