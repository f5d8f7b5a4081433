"""The Run: the one way from a strategy to anything that is not deterministic.

Each effect has a path, made from its place in the code's structure and never from timing. An
effect whose path is in the journal is not performed again. Resume and replay are only that.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

from bethink.core.errors import DivergenceError
from bethink.core.events import Event, Guarded, Halted, Observed, Replied, Started
from bethink.core.journal import Journal
from bethink.core.messages import digest
from bethink.core.model import Completion, DeltaCallback, Model, ModelInfo, Prompt, Request
from bethink.runtime.budget import Budget
from bethink.runtime.concurrency import ConcurrencyLimit
from bethink.runtime.conversation import Conversation
from bethink.runtime.log import Log
from bethink.runtime.stop import StopRun

T = TypeVar("T")
E = TypeVar("E", bound=Event)

Send = Callable[[Prompt], Awaitable[Completion]]
EmitNotice = Callable[[str, str], Awaitable[None]]


@dataclass(frozen=True)
class BoundModel:
    """A model, and the protocol that puts a request to it."""

    model: Model
    model_info: ModelInfo
    put: Callable[[Request, ModelInfo, Send, EmitNotice], Awaitable[Completion]]


@dataclass
class RunScope:
    id: str
    started: Started
    conversation_id: str
    conversation: Conversation
    journal: Journal
    log: Log
    budget: Budget
    speaker: BoundModel
    retries: int
    tool_timeout: float | None
    on_delta: DeltaCallback | None
    gate: ConcurrencyLimit
    path: str = ""
    holding: bool = False
    """The work here may be thrown away, so what would act on the real world is held."""
    draw: int = 0
    """Which of several tries at one thing this is. The first gets the likeliest replies."""
    taken: int = field(default=0, init=False)

    def next_path(self) -> str:
        self.taken += 1
        return f"{self.path}/{self.taken}"

    @contextmanager
    def within(self, path: str, **changes: Any) -> Iterator["RunScope"]:
        inner = replace(self, path=path, **changes)
        token = _current.set(inner)
        try:
            yield inner
        finally:
            _current.reset(token)

    async def once(
        self,
        request: str,
        perform: Callable[["RunScope"], Awaitable[E]],
        difference: Callable[[Event | None], str],
        *,
        durable: bool = False,
    ) -> E:
        """The recorded outcome of the request with this digest, or else a new one, recorded.

        `difference` says how the request differs from the one that an event answered.
        """
        path = self.next_path()
        entry = self.log.recall(path)
        if entry and entry.digest == request:
            return cast(E, entry.event)
        entry = entry or self.log.find_conflict(path)
        if not entry and self.log.replaying and (halted := self.log.recall(f"{path}!")):
            assert isinstance(halted.event, Halted)
            raise StopRun(halted.event.status, halted.event.reason)
        if entry or self.log.replaying:
            raise self.divergence(difference(entry.event if entry else None))
        try:
            with self.within(path) as inner:
                event = await perform(inner)
        except StopRun as halt:
            await self.log.mark(Halted(halt.status, halt.reason), f"{path}!")
            raise
        await self.log.write(event, path, request, durable=durable)
        return event

    async def gather(self, branches: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
        """Run them at once. All finish before any failure is raised, so none is left half done."""
        path = self.next_path()

        async def branch(number: int, function: Callable[[], Awaitable[T]]) -> T:
            with self.within(f"{path}/{number}"):
                return await function()

        functions = list(branches)
        if len(functions) == 1:
            return [await branch(1, functions[0])]
        started = (branch(number, function) for number, function in enumerate(functions, 1))
        outcomes = await asyncio.gather(*started, return_exceptions=True)
        failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, StopRun))
        return cast(list[T], outcomes)

    async def draws(self, count: int, attempt: Callable[[], Awaitable[T]]) -> list[T]:
        """So many tries at once."""

        async def drawn(number: int) -> T:
            with current().within(current().path, draw=self.draw * count + number):
                return await attempt()

        return await self.gather(partial(drawn, number) for number in range(count))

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
