"""Two evals side by side, paired by case."""

from dataclasses import dataclass, field, replace
from statistics import fmean

from bethink.core.errors import SetupError
from bethink.core.grades import Graded
from bethink.evals import intervals
from bethink.evals.evaluation import Evaluation
from bethink.evals.intervals import Estimate

Flip = tuple[Graded, Graded]
"""One case's run before, and its run after."""


@dataclass(frozen=True)
class Comparison:
    """Two evals, compared case by case."""

    before: Evaluation
    after: Evaluation
    """Both hold only the cases that they share."""
    change: Estimate
    """In the pass rate."""
    fixed: list[Flip] = field(repr=False)
    broken: list[Flip] = field(repr=False)
    unpaired: int
    """The cases that were left out."""


def compare(before: Evaluation, after: Evaluation) -> Comparison:
    """Cases are paired where they have the same id and the same task."""
    old, new = before._by_case, after._by_case
    shared = [case for case in old if case in new and old[case][0].digest == new[case][0].digest]
    if not shared:
        raise SetupError(f"evals {before.id!r} and {after.id!r} have no case in common")
    changes = {case: _rate(new[case]) - _rate(old[case]) for case in shared}
    fixed = [(_worst(old[case]), _best(new[case])) for case in shared if changes[case] > 0]
    broken = [(_best(old[case]), _worst(new[case])) for case in shared if changes[case] < 0]
    change = (
        intervals.difference(len(fixed), len(broken), len(shared))
        if {*changes.values()} <= {-1, 0, 1}
        else intervals.mean(list(changes.values()), -1, 1)
    )
    before, after = (
        replace(one, items=[row for row in one.items if row.case in changes])
        for one in (before, after)
    )
    return Comparison(before, after, change, fixed, broken, len({*old, *new}) - len(shared))


def _rate(rows: list[Graded]) -> float:
    return fmean(row.passed for row in rows)


def _best(rows: list[Graded]) -> Graded:
    return max(rows, key=lambda row: row.passed)


def _worst(rows: list[Graded]) -> Graded:
    return min(rows, key=lambda row: row.passed)
