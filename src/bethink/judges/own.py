"""Judges made of the user's own code: a rule, a check, a search's score, an evaluator."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from numbers import Real

from bethink.core import threads
from bethink.core.events import Event, Judged
from bethink.core.messages import digest, encodable, plain_value
from bethink.core.state import Judge, State, Verdict
from bethink.core.text import ends
from bethink.judges import each
from bethink.runtime.scope import RunScope, current, describe
from bethink.runtime.stop import StopRun

Rule = Callable[[State], Verdict | Awaitable[Verdict | None] | None]
Check = Callable[[str], bool | str | Awaitable[bool | str]]
Mark = bool | float | str | Verdict

_LONGEST_FEEDBACK = 2000  # characters


def rule(function: Rule) -> Judge:
    async def rate(state: State) -> Verdict:
        verdict = await threads.call(function, state)
        if not isinstance(verdict, Verdict | None):
            raise TypeError(f"it must return a Verdict or None, not {verdict!r:.80}")
        return verdict or Verdict()

    return recorded("critic", rate)


def check(function: Check) -> Judge:
    async def rate(state: State) -> Verdict:
        outcome = plain_value(await threads.call(function, state.answer))
        if not isinstance(outcome, bool | str):  # a forgotten `return` must not pass for a yes
            raise TypeError(f"it must return True, False or feedback, not {outcome!r:.80}")
        if outcome is True:
            return Verdict()
        return Verdict("retry", f"The answer did not pass its check. {outcome or ''}".strip(), 0)

    return recorded("check", rate)


def score(function: Callable[[State], float | Awaitable[float]]) -> Judge:
    async def rate(state: State) -> Verdict:
        given = await threads.call(function, state)
        if not (isinstance(given, Real) and 0 <= float(given) <= 1):
            raise TypeError(f"it must return a number from 0 to 1, not {given!r:.80}")
        return Verdict(score=float(given))

    return recorded("judge", rate)


def evaluator(function: Callable[[State], Mark | Awaitable[Mark]]) -> Judge:
    async def rate(state: State) -> Verdict:
        try:
            given = plain_value(await threads.call(function, state))
        except AssertionError as error:
            given = str(error) or False
        match given:
            case Verdict(decision="continue") as verdict:
                return verdict
            case Verdict() as verdict:  # refused, whatever score was left in it by default
                score = 0 if verdict.score == 1 else verdict.score
                return Verdict(feedback=verdict.feedback, score=score)
            case str(feedback):
                return Verdict(feedback=feedback, score=0)
            case mark if isinstance(mark, Real) and math.isfinite(mark):
                return Verdict(score=float(mark))
            case other:
                kinds = "True, False, feedback, a score or a Verdict"
                raise TypeError(f"it must return {kinds}, not {other!r:.80}")

    return recorded("evaluator", rate)


def recorded(name: str, rate: Callable[[State], Awaitable[Verdict]]) -> Judge:
    """The user's code may look at the real world, so a resume reads its verdict back."""

    def difference(found: Event | None) -> str:
        return f"the {name} is now asked where the journal has {describe(found)}"

    async def once(state: State) -> Verdict:
        async def perform(run: RunScope) -> Judged:
            async with run.budget.in_time():
                try:
                    verdict = await rate(state)
                except Exception as error:
                    cause = encodable(f"{type(error).__name__}: {error}")
                    raise StopRun("failed", f"the {name} could not judge: {cause}") from error
            feedback = encodable(ends(verdict.feedback, _LONGEST_FEEDBACK))
            return Judged(replace(verdict, feedback=feedback))

        request = digest(name, state.history.digest, *state.thoughts)
        return (await current().once(request, perform, difference)).verdict

    return each(once)
