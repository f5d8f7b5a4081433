"""Judges: each rates states, and says whether the work should go on."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bethink.core.state import Judge, State, Verdict
from bethink.runtime.scope import current


def by_rule(rate: Callable[[State], Verdict]) -> Judge:
    """From a pure function, which can simply be run again on a resume."""

    async def judge(states: Sequence[State]) -> list[Verdict]:
        return [rate(state) for state in states]

    return judge


def each(rate: Callable[[State], Awaitable[Verdict]]) -> Judge:
    """From a function that has effects. The states are rated at once."""

    async def judge(states: Sequence[State]) -> list[Verdict]:
        return await current().gather(partial(rate, state) for state in states)

    return judge
