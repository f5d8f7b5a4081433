"""Judges made of the user's own functions. A resume reads their verdicts from the journal."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bethink.core import scoring
from bethink.core.state import State, Verdict
from bethink.judges import Judge, each

Critic = Callable[[State], Verdict | Awaitable[Verdict | None] | None]
Check = Callable[[str], bool | str | Awaitable[bool | str]]
Mark = bool | float | str | Verdict


def critic(function: Critic) -> Judge:
    return recorded("critic", partial(_verdict, scoring.CRITIC, function))


def check(function: Check) -> Judge:
    async def rate(state: State) -> Verdict:
        verdict = await _verdict(scoring.CHECK, function, state.answer)
        feedback = f"The answer did not pass its check. {verdict.feedback}".strip()
        return replace(verdict, feedback=feedback) if verdict.decision == "retry" else verdict

    return recorded("check", rate)


def score(function: Callable[[State], float | Awaitable[float]]) -> Judge:
    return recorded("judge", partial(_score, scoring.JUDGE, function))


def evaluator(function: Callable[[State], Mark | Awaitable[Mark]]) -> Judge:
    return recorded("evaluator", partial(_score, scoring.EVALUATOR, function))


def recorded(name: str, rate: Callable[[State], Awaitable[Verdict]]) -> Judge:
    return each(lambda state, ctx: ctx.record_verdict(name, state, partial(rate, state)))


async def _verdict(kind: scoring.Scorer, function: Callable[..., Any], given: object) -> Verdict:
    return kind.verdict(await kind.call(function, given)) or Verdict()


async def _score(kind: scoring.Scorer, function: Callable[..., Any], state: State) -> Verdict:
    """A refusal scores 0, if its score was left at the default."""
    verdict = await _verdict(kind, function, state)
    is_refused = verdict.decision != "continue" and verdict.score == 1
    return Verdict(feedback=verdict.feedback, score=0 if is_refused else verdict.score)
