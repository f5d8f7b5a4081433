"""Running an agent over cases. Each is a run in the journal, so an eval resumes as a run does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from bethink.agent import Agent
from bethink.core.errors import ModelError
from bethink.core.model import Usage
from bethink.evals.intervals import Estimate, mean, share
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result, result_of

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
    """Only the scores see it, and only after the run has ended."""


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
    agent: Agent, name: str, cases: Sequence[Case], scores: dict[str, Score]
) -> Iterator[Outcome]:
    for case, result in zip(cases, run_each(name, cases, lambda _: agent), strict=True):
        answer = result.answer or ""
        yield Outcome(case, result, {n: rate(answer, case.expected) for n, rate in scores.items()})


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
