"""Selecting the runs to train on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bethink import Result, SetupError
from bethink.core import checks
from bethink.core.events import Status
from bethink.core.journal import Journal, Summary
from bethink.evals import Case, Graded, evaluation
from bethink.evals.graders import Grader
from bethink.evals.grading import apply_graders

Candidate = tuple[Summary, Graded | None]
"""A run, and its row if an eval has graded it."""


@dataclass(frozen=True)
class Criteria:
    statuses: Sequence[str] = ("done",)
    scores: Mapping[str, float] = field(default_factory=dict)
    """The minimum score for each grader. If empty, the run must have passed its eval."""
    graders: Mapping[str, Grader] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for status in self.statuses:
            checks.validate(Status, status=status)
        for name, minimum in self.scores.items():
            if not isinstance(minimum, int | float) or not 0 <= minimum <= 1:
                raise SetupError(f"the least score of {name} is from 0 to 1, not {minimum!r:.40}")

    def rejection(self, result: Result, row: Graded | None) -> str:
        """Why the run is rejected, or "" if it is accepted. A grader may block."""
        if result.status not in self.statuses:
            return f"ended as {result.status}"
        for name, minimum in self.scores.items():
            if not row or name not in row.grades:
                return f"had no score named {name}"
            if row.grades[name].score < minimum:
                return f"scored under {minimum:g} by {name}"
        if row and not row.passed and not self.scores and result.status == "done":
            return "failed in their eval"
        case = Case(result.task, row.expected if row else None)
        grades = apply_graders(self.graders, result, case)
        return next((f"failed {name}" for name, grade in grades.items() if grade.score < 1), "")


async def by_task(journal: Journal, ids: Sequence[str]) -> list[list[Candidate]]:
    """The runs named by run and eval ids, grouped by task. By default every top-level run."""
    runs = {run.id: run for run in reversed(await journal.runs())}
    names = [name for name, _ in await evaluation.headers(journal)]
    evals = {name: (await evaluation.read(journal, name)).items for name in names}
    rows = {row.run: row for items in evals.values() for row in items}

    def named(id: str) -> Iterator[str]:
        if id not in runs and id not in evals:
            raise SetupError(f"there is no run or eval {id!r} in {journal}")
        yield from (one for one in (id, *(row.run for row in evals.get(id, ()))) if one in runs)

    chosen = [one for id in ids for one in named(id)]
    groups: dict[str, list[Candidate]] = {}
    for id in dict.fromkeys(chosen if ids else (id for id in runs if not runs[id].parent)):
        groups.setdefault(runs[id].task, []).append((runs[id], rows.get(id)))
    return list(groups.values())
