"""Journaling the results of the user's code, which may look at the real world."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from bethink.core import threads
from bethink.core.events import Event, Guarded, Judged, Recorded
from bethink.core.messages import Json, digest, encodable, storable
from bethink.core.state import State, Verdict
from bethink.core.stop import StopRun
from bethink.core.text import ends
from bethink.runtime.execution import describe_error
from bethink.runtime.scope import RunScope, describe

T = TypeVar("T")

_MAX_FEEDBACK = 2000  # characters


async def value(
    run: RunScope, name: str, function: Callable[..., Any], args: Sequence[Json]
) -> Json:
    async def call() -> Json:
        return storable(await threads.call(function, *args))

    async def perform(scope: RunScope) -> Recorded:
        return Recorded(name, await _called(scope, call, f"{name} failed"))

    def stands(event: Event) -> bool:
        return isinstance(event, Recorded) and event.name == name

    difference = partial(_difference, name)
    return (await run.once(digest(name, args), perform, difference, stands=stands)).value


async def verdict(
    run: RunScope, name: str, state: State, judge: Callable[[], Awaitable[Verdict]]
) -> Verdict:
    async def perform(scope: RunScope) -> Judged:
        given = await _called(scope, judge, f"the {name} could not judge")
        return Judged(replace(given, feedback=encodable(ends(given.feedback, _MAX_FEEDBACK))))

    request = digest(name, state.history.digest, *state.thoughts)
    difference = partial(_difference, f"the {name}")
    return (await run.once(request, perform, difference, stands=_is(Judged))).verdict


async def interruption(run: RunScope, name: str, state: State, stop: StopRun) -> None:
    async def perform(scope: RunScope) -> Guarded:
        if not scope.log.recall(f"{scope.path}!"):
            raise stop
        return Guarded(name, "resumed, with as many tries again")

    await run.once(state.history.digest, perform, lambda _: stop.reason, stands=_is(Guarded))


async def _called(run: RunScope, function: Callable[[], Awaitable[T]], failure: str) -> T:
    async with run.budget.in_time():
        try:
            return await function()
        except Exception as error:
            reason = f"{failure}: {describe_error(error)}"
            raise StopRun("failed", reason, cause="callback_error") from error


def _is(kind: type) -> Callable[[Event], bool]:
    return lambda event: isinstance(event, kind)


def _difference(what: str, found: Event | None) -> str:
    return f"{what} is now asked where the journal has {describe(found)}"
