"""Running an agent over cases. Each is a run in the journal, so an eval resumes as a run does."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

from bethink.agent import Agent
from bethink.core.errors import ModelError
from bethink.core.events import Tried
from bethink.core.model import Usage
from bethink.evals.intervals import Estimate, mean, share
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result, result_of
from bethink.strategies import tuned
from bethink.strategies.reflexion import Evaluator, Reflexion

Score = Callable[[str, str], float]
"""From an answer and the right one, to between 0 and 1."""

_OUTAGE = 3  # cases in a row for which the model gave no reply


@dataclass(frozen=True)
class Question:
    id: str
    task: str


Q = TypeVar("Q", bound=Question)


@dataclass(frozen=True)
class Case(Question):
    expected: str
    """Only the scores see it, and only after the run has ended, unless an oracle is asked for."""


C = TypeVar("C", bound=Case)


@dataclass(frozen=True)
class Outcome:
    case: Case
    result: Result
    scores: dict[str, float]


@dataclass(frozen=True)
class Figures:
    scores: dict[str, Estimate]
    seconds: Estimate
    steps: float
    malformed_calls: int
    evaluated_twice: float
    """The share of the prompt tokens evaluated that an earlier step of the run had in hand."""
    usage: Usage


def evaluate(
    agent: Agent,
    name: str,
    cases: Sequence[C],
    scores: dict[str, Score],
    evaluator: Callable[[C], Evaluator] | None = None,
) -> Iterator[Outcome]:
    """A run with trials is scored on its first as well, which is what one attempt would give."""

    def agent_for(case: C) -> Agent:
        if evaluator is None:
            return agent
        tailored, strategy = (
            copy(agent),
            tuned(agent._driver.strategy, "evaluator", evaluator(case)),
        )
        tailored._driver = replace(agent._driver, strategy=strategy)
        return tailored

    has_trials = isinstance(agent._driver.strategy, Reflexion)
    for case, result in zip(cases, run_each(name, cases, agent_for), strict=True):
        marks = _marks(scores, result.answer, case)
        if has_trials:
            first = next((e.answer for e in result.trace if isinstance(e, Tried)), result.answer)
            at_first = marks if first == result.answer else _marks(scores, first, case)
            marks |= {f"{score}_first_trial": mark for score, mark in at_first.items()}
        yield Outcome(case, result, marks)


def _marks(scores: dict[str, Score], answer: str | None, case: Case) -> dict[str, float]:
    return {name: rate(answer or "", case.expected) for name, rate in scores.items()}


def oracle(score: Score, case: Case) -> Evaluator:
    """It says whether the answer is right, and nothing of what the right one is."""
    return lambda state: score(state.answer or "", case.expected) == 1 or "The answer is wrong."


def run_each(name: str, cases: Sequence[Q], agent_for: Callable[[Q], Agent]) -> Iterator[Result]:
    unanswered = 0
    for case in cases:
        result = _once(agent_for(case), f"{name}/{case.id}", case.task)
        unanswered = (
            unanswered + 1 if result.status == "failed" and not result.usage.model_calls else 0
        )
        if unanswered == min(_OUTAGE, len(cases)):  # a score of 0 would say nothing of the agent
            raise ModelError(f"eval {name} stopped, and can be resumed: {result.reason}")
        yield result


def _once(agent: Agent, run_id: str, task: str) -> Result:
    """A run that used up its tries is not resumed: that would give it more than the others."""
    if entries := wait_for(agent._driver.journal.read(run_id)):
        result = result_of(run_id, entries)
        if result.task == task and result.status == "failed" and result.best_effort:
            return result
    return agent.run(task, id=run_id)


def figures(outcomes: Sequence[Outcome]) -> Figures:
    results = [outcome.result for outcome in outcomes]
    steps = [step for result in results for step in result.steps]
    usage = sum((result.usage for result in results), Usage())
    twice = sum(
        max(min(before.usage.total_tokens, now.usage.input_tokens) - now.usage.cached_tokens, 0)
        for result in results
        for before, now in pairwise(result.steps)
    )
    return Figures(
        {name: _estimate([o.scores[name] for o in outcomes]) for name in outcomes[0].scores},
        mean([outcome.result.seconds for outcome in outcomes]),
        len(steps) / len(results),
        sum(bool(call.problem) for step in steps for call in step.calls),
        twice / max(usage.input_tokens - usage.cached_tokens, 1),
        usage,
    )


def _estimate(scores: list[float]) -> Estimate:
    return share(sum(scores), len(scores)) if {*scores} <= {0, 1} else mean(scores, high=1)
