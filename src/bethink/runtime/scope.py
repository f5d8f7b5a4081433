"""A scope of a run: the one way to anything that is not deterministic.

Each effect has a path, made from its place in the code's structure and never from timing. An
effect whose path is in the journal is not performed again. Resume and replay are only that.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from bethink.core.errors import DivergenceError, SetupError
from bethink.core.events import Event, Guarded, Halted, Nested, Observed, Replied, Started
from bethink.core.journal import Journal
from bethink.core.messages import Call, digest
from bethink.core.model import Completion, DeltaCallback, Model, ModelInfo, Prompt, Request
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.tool import Tool
from bethink.runtime.budget import Budget
from bethink.runtime.concurrency import ConcurrencyLimit
from bethink.runtime.contents import Contents
from bethink.runtime.conversation import Conversation
from bethink.runtime.log import Log

T = TypeVar("T")
E = TypeVar("E", bound=Event)

Send = Callable[[Prompt], Awaitable[Completion]]
Notify = Callable[[str, str], Awaitable[None]]


@dataclass(frozen=True)
class BoundModel:
    """A model that is ready for one run, and how a request is put to it."""

    model: Model
    info: ModelInfo
    put: Callable[[Request, ModelInfo, Send, Notify], Awaitable[Completion]]
    fallback: "BoundModel | None" = None
    failures: list[str] = field(default_factory=list)
    """Once it has failed, the rest of the run goes straight to its fallback."""


@dataclass
class RunScope:
    id: str
    started: Started
    conversation_id: str
    conversation: Conversation
    journal: Journal
    log: Log
    budget: Budget
    retries: int
    tool_timeout: float | None
    on_delta: DeltaCallback | None
    concurrency: ConcurrencyLimit
    deps: Any
    stream: Callable[[Nested], None] | None
    """Takes the events of its specialists."""
    contents: Contents
    path: str = ""
    speculative: bool = False
    """The work here may be thrown away, so calls that act on the real world are held."""
    attempt: int = 0
    """Which of several tries at one thing this is. The first gets the likeliest replies."""
    is_inner: bool = False
    """The calls here are made by a tool, and not by the model."""
    execute: Callable[["RunScope", State, Call, tuple[Tool, ...]], Awaitable[State]] = field(
        init=False
    )
    """Makes such a call, with the run's guards."""
    taken: int = 0
    """How many paths have been numbered in this scope."""
    _is_busy: bool = False

    def next_path(self) -> str:
        if self._is_busy:
            raise SetupError(
                "two effects were started at once on one RunContext, so their order in the "
                "journal would depend on timing: use ctx.parallel"
            )
        self.taken += 1
        return f"{self.path}/{self.taken}"

    def at(self, path: str, **changes: Any) -> "RunScope":
        """A scope at this path, with a numbering of its own."""
        scope = object.__new__(RunScope)  # several times quicker than `replace`
        scope.__dict__ = {**vars(self), "path": path, "taken": 0, "_is_busy": False, **changes}
        return scope

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Make it the `current` one, for the tools and agents that run inside it."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    async def once(
        self,
        request: str,
        perform: Callable[["RunScope"], Awaitable[E]],
        difference: Callable[[Event | None], str],
        *,
        durable: bool = False,
        stands: Callable[[Event], bool] = lambda event: False,
    ) -> E:
        """The recorded outcome of the request with this digest, or else a new one, recorded.

        `difference` says how the request differs from the one that an event answered. On a resume
        under changed code, a recorded outcome is used all the same if it `stands`.
        """
        path = self.next_path()
        entry = self.log.recall(path)
        if entry and entry.digest == request:
            return cast(E, entry.event)
        if entry and not self.log.is_strict and stands(entry.event):
            self._note_change(difference, entry.event)
            return cast(E, entry.event)
        entry = entry or self.log.find_conflict(path)
        if not entry and self.log.replaying and (halted := self.log.recall(f"{path}!")):
            assert isinstance(halted.event, Halted)
            raise StopRun(halted.event.status, halted.event.reason, cause=halted.event.cause)
        if not entry and self.log.replaying and self.log.was_cut_short:
            raise StopRun("failed", "the journal ends here")
        if entry or self.log.replaying:
            raise self.divergence(difference(entry.event if entry else None))
        inner, self._is_busy = self.at(path), True
        token = _current.set(inner)
        try:
            event = await perform(inner)
        except StopRun as stop:
            await self.log.mark(Halted(stop.status, stop.reason, stop.cause), f"{path}!")
            raise
        finally:
            self._is_busy = False
            _current.reset(token)
        await self.log.write(event, path, request, durable=durable)
        return event

    def _note_change(self, difference: Callable[[Event | None], str], recorded: Event) -> None:
        if not self.log.recall("/changed"):
            text = f"the code has changed, and the run goes on under it: {difference(recorded)}"
            self.log.stage(Guarded("changed", text), "/changed")

    async def gather(self, branches: Iterable[Callable[["RunScope"], Awaitable[T]]]) -> list[T]:
        """Run them at once. All finish before any failure is raised, so none is left half done."""
        path = self.next_path()
        started = [branch(self.at(f"{path}/{n}")) for n, branch in enumerate(branches, 1)]
        self._is_busy = True
        try:
            if len(started) == 1:
                return [await started[0]]
            outcomes = await asyncio.gather(*started, return_exceptions=True)
        finally:
            self._is_busy = False
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise min(failures, key=lambda failure: isinstance(failure, StopRun))
        return cast(list[T], outcomes)

    async def mark(self, event: Event) -> None:
        """Journal something that nothing depends on. It takes no number, so it moves no path."""
        await self.log.mark(event, f"{self.path}/{self.taken}:{digest(repr(event))[:8]}")

    async def emit_notice(self, guard: str, text: str) -> None:
        await self.mark(Guarded(guard, text))

    def divergence(self, how: str) -> DivergenceError:
        reached = (e.event for e in self.log.entries if e.path in self.log.recalled)
        steps = sum(isinstance(event, Replied) and event.step for event in reached)
        return DivergenceError(f"run {self.id!r} diverges from its journal at step {steps}: {how}")


_current: ContextVar[RunScope] = ContextVar("run")
_shared: ContextVar[Budget | None] = ContextVar("budget", default=None)


def current() -> RunScope:
    return _current.get()


def enclosing_budget() -> Budget | None:
    """That of the run whose tool is calling, or else one that many runs share."""
    run = _current.get(None)
    return run.budget if run else _shared.get()


@contextmanager
def spending_from(budget: Budget) -> Iterator[None]:
    """Every run that begins inside this is under that budget, as well as its own."""
    token = _shared.set(budget)
    try:
        yield
    finally:
        _shared.reset(token)


def describe(event: Event | None) -> str:
    """What the journal holds at a path, for a person."""
    match event:
        case Replied():
            return "a model call"
        case Observed():
            return f"the call {event.call}"
    return "another verdict" if event else "nothing more"
