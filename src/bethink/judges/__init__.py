"""Judges: each rates states, and says whether the work should go on."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from bethink.context import RunContext
from bethink.core.state import State, Verdict

Judge = Callable[[Sequence[State], RunContext], Awaitable[Sequence[Verdict]]]


def by_rule(rate: Callable[[State], Verdict]) -> Judge:
    """From a pure function, which can simply be run again on a resume."""

    async def judge(states: Sequence[State], ctx: RunContext) -> list[Verdict]:
        return [rate(state) for state in states]

    return judge


def each(rate: Callable[[State, RunContext], Awaitable[Verdict]]) -> Judge:
    """From a function that has effects. The states are rated at once."""
    return lambda states, ctx: ctx.parallel(partial(rate, state) for state in states)
