"""Suites, and grading one run into a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from bethink.agent import Agent
from bethink.core.errors import BethinkError
from bethink.core.events import Tried
from bethink.core.grades import Diagnosis, Grade, Graded
from bethink.core.messages import encodable
from bethink.core.scoring import GRADER
from bethink.core.text import shorten
from bethink.evals import diagnosis, steps
from bethink.evals.cases import Case
from bethink.evals.graders import STEP_GRADERS, Grader, forbidden
from bethink.evals.marking import Marker
from bethink.evals.patterns import parse_calls
from bethink.evals.turns import joined, locate
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result

Score = Callable[[str, Any], float]
"""From an answer and what was expected, to between 0 and 1."""


class GraderError(BethinkError):
    pass


@dataclass(frozen=True)
class Suite:
    """A benchmark of your own, for `evaluate`.

    Args:
        source: Its name in reports.
        required: The graders that a run must get 1 from, if they grade it.
        reported: Graders whose scores are only reported.
        agent_for: From the agent and a case, the agent to run that case with.
        oracle: Whether the answer key steers the agent. Reports then say so.
    """

    source: str
    cases: Sequence[Case]
    required: Mapping[str, Grader]
    reported: Mapping[str, Grader] = field(default_factory=dict)
    agent_for: Callable[[Agent, Any], Agent] = lambda agent, case: agent
    oracle: bool = False
    _diagnoser: Marker | None = None

    @classmethod
    def scored(cls, source: str, cases: Sequence[Case], scores: Mapping[str, Score]) -> "Suite":
        """Each score is a function of the answer and `expected`. The first decides what passes."""
        first, *others = ((name, _answer_grader(score)) for name, score in scores.items())
        return cls(source, cases, dict([first]), dict(others))


def _answer_grader(score: Score) -> Grader:
    return lambda result, case: score(result.answer or "", case.expected)


def grade_run(
    suite: Suite,
    case: Case,
    turns: Sequence[Result],
    specialist_runs: Sequence[Result],
    row: Graded,
) -> Graded:
    """Blocks, as a grader may. Raises GraderError."""
    result, own = joined(turns), {**suite.required, **suite.reported}
    grades = apply_graders(
        {**own, **{n: g for n, g in STEP_GRADERS.items() if n not in own}}, result, case
    )
    for theirs in (apply_graders({"forbidden": forbidden}, one, case) for one in specialist_runs):
        if not _passes(theirs):
            grades["forbidden"] = Grade(0, f"in a specialist, {theirs['forbidden'].note}")
    required = {name: grades[name] for name in suite.required if name in grades}
    passed = _passes(required)
    is_right = passed or ("answer" in grades and _passes({"answer": grades["answer"]}))
    of_steps = {n: grades[n] for n in ("calls", "forbidden", *STEP_GRADERS) if n in grades}
    early = [apply_graders(own, one, case) for one in steps.results_by_trial(result)]
    has_trials = any(isinstance(event, Tried) for event in result.trace)
    by_trial = [_passes({n: one[n] for n in suite.required if n in one}) for one in early]
    if has_trials:
        first = early[0] if early else grades
        grades |= {f"{name}_first_trial": first[name] for name in own if name in first}
    return replace(
        row,
        passed=passed,
        grades={name: _located(grade, turns) for name, grade in grades.items()},
        flagged=is_right and not _passes(of_steps),
        diagnosis=None if passed else _diagnosis(suite, case, turns, required),
        by_trial=(*by_trial, passed) if has_trials else (),
    )


def _located(grade: Grade, turns: Sequence[Result]) -> Grade:
    """A row's steps are those of its last turn, so an earlier one is named in the note."""
    if not grade.step:
        return grade
    index, step = locate(turns, grade.step)
    if index == len(turns) - 1:
        return replace(grade, step=step)
    return Grade(grade.score, f"turn {index + 1}, step {step}: {grade.note}")


def with_metrics(row: Graded, result: Result) -> Graded:
    """Adds the run's outcome and cost, which are kept even if grading fails."""
    twice = (
        min(before.usage.total_tokens, now.usage.input_tokens) - now.usage.cached_tokens
        for before, now in pairwise(result.steps)
    )
    return replace(
        row,
        status=result.status,
        answer=result.answer,
        usage=result.usage,
        seconds=result.seconds,
        steps=len(result.steps),
        nodes=len(result.tree),
        malformed_calls=sum(bool(call.problem) for step in result.steps for call in step.calls),
        read_twice=sum(max(tokens, 0) for tokens in twice),
    )


def _passes(grades: Mapping[str, Grade]) -> bool:
    return all(grade.score == 1 for grade in grades.values())


def _diagnosis(
    suite: Suite, case: Case, turns: Sequence[Result], grades: Mapping[str, Grade]
) -> Diagnosis:
    reference = diagnosis.Reference(case.expected, parse_calls(case.calls) or None, grades)
    found = diagnosis.by_rules(turns, reference)
    return suite._diagnoser.diagnose(turns, case.expected, found) if suite._diagnoser else found


def apply_graders(graders: Mapping[str, Grader], result: Result, case: Case) -> dict[str, Grade]:
    grades: dict[str, Grade] = {}
    for name, grader in graders.items():
        try:
            grade = _as_grade(wait_for(GRADER.call(grader, result, case)))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise GraderError(f"the grader {name} raised {cause}") from error
        grades |= {name: grade} if grade else {}
    return grades


def _as_grade(mark: object) -> Grade | None:
    given = mark if isinstance(mark, Grade) else Grade(0)
    if not (verdict := GRADER.verdict(mark.score if isinstance(mark, Grade) else mark)):
        return None
    note = encodable(shorten(verdict.feedback or str(given.note), 500))
    return Grade(float(verdict.score), note, given.step)
