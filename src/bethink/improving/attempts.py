"""Graded runs of training cases, and the worked examples that they give."""

from dataclasses import dataclass, replace

from bethink.core.events import worlds_in
from bethink.core.memory import UNKNOWN_WORLD, Remembered, learnt_in
from bethink.core.model import Move
from bethink.core.text import ends, shorten
from bethink.evals import Case, Graded, steps
from bethink.evals.answers import alternatives, holds
from bethink.evals.patterns import format_call, parse_calls
from bethink.evals.turns import joined
from bethink.runtime.result import Result
from bethink.store import Store

_MAX_MOVES, _MAX_TEXT, _OBSERVATION = 12, 2000, 200


@dataclass(frozen=True)
class Attempt:
    case: Case
    row: Graded
    result: Result
    """Of all its turns."""

    @classmethod
    def read(cls, store: Store, case: Case, row: Graded) -> "Attempt":
        return cls(case, row, joined([store.result(id) for id in row.turns or [row.run]]))

    @property
    def world(self) -> str:
        """The only world that may see what its tools returned."""
        return learnt_in(worlds_in(self.result.trace))

    @property
    def feedback(self) -> str:
        """What was wanted, and what the graders found. It holds the answer key."""
        case, grades = self.case, self.row.grades
        lines = [f"The right answer: {ends(one, 1000)}" for one in alternatives(case.expected)[:1]]
        if calls := parse_calls(case.calls):
            lines.append(f"The right calls: {'; '.join(map(format_call, calls))}")
        faults = (grade.note for name, grade in grades.items() if name != "answer")
        lines += (f"Fault: {note}" for note in faults if note)
        return "\n".join(lines)


def stands_alone(case: Case) -> bool:
    """An example shows only a task, so that must be all that the agent was told."""
    return not (case.turns or case.simulated_user or case.history or case.files)


def with_feedback(failed: Attempt, needs_calls: bool) -> Case:
    """The case again, with the answer key. Shown its wrong answer too, a model tends to copy it."""
    how = "Start with a tool call, and go on until the results bear this out. " * needs_calls
    advice = f"An earlier try failed.\n{failed.feedback}\n{how}Do not mention this advice."
    return replace(failed.case, task=f"{failed.case.task}\n\n({advice})")


def is_earned(retry: Attempt, needs_calls: bool) -> bool:
    """Whether a run that knew the answer found it too, and did not merely repeat it."""
    made = [one for one in steps.receipts(retry.result.steps) if not one.observation.error]
    if not made or retry.case.expected is None:
        return bool(made) or not needs_calls
    for wanted in alternatives(retry.case.expected):
        parts = [part for part in wanted.split(", ") if not holds(retry.case.task, part)]
        # Once a result has shown a value, later calls may use it.
        for one in made:
            if any(holds(str(one.call), part) for part in parts):
                break
            parts = [part for part in parts if not holds(one.observation.text, part)]
        if not parts:
            return True
    return False


def example_of(passed: Attempt, *, with_thoughts: bool) -> Remembered | None:
    """Its calls that worked, in the last trial. A search gives none, having no single path."""
    case, result = passed.case, passed.result
    moves = tuple(
        Move(
            shorten(step.thought, _OBSERVATION) if with_thoughts and not place else "",
            call,
            shorten(seen.text, _OBSERVATION),
        )
        for step in steps.trials(result)[-1]
        for place, (call, seen) in enumerate(zip(step.calls, step.observations, strict=True))
        if not seen.error
    )
    answer = result.answer or ""
    is_short = len(moves) <= _MAX_MOVES and max(len(case.task), len(answer)) <= _MAX_TEXT
    if result.tree or passed.world == UNKNOWN_WORLD or not (answer and is_short):
        return None
    return Remembered(answer, case.task, "example", moves, result.id, world=passed.world)
