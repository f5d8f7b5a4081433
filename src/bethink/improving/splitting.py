"""Dividing the cases into folds to learn from, and a part that is held out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bethink.core.errors import SetupError
from bethink.evals.cases import Case, digest_of
from bethink.improving.outcome import MIN_FIXED

FOLDS = 12
"""So many that a case is tried with nearly all the examples that a new task would have."""
_HELD_OUT = 4  # one case in so many

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class Split:
    training: list[Case]
    fold_of: dict[str, int]
    """By the id of a training case."""
    test: list[Case]

    def third_of(self, case_id: str) -> int:
        """Each set of notes is drawn from one third of the folds."""
        return self.fold_of[case_id] % 3


def split(cases: Sequence[Case], test: Sequence[Case] | None) -> Split:
    """By digest, so the order of the cases makes no difference and copies of one stay together."""
    for case in (case for case in (*cases, *(test or ())) if case._problem):
        log.warning("left out: %s", case._problem)
    cases = [case for case in cases if not case._problem]
    digests = sorted(set(map(digest_of, cases)))
    if test is None:
        held = {*digests[: len(digests) // _HELD_OUT]}
        test = [case for case in cases if digest_of(case) in held]
    else:
        test = [case for case in test if not case._problem]
        if held := {*digests} & {*map(digest_of, test)}:
            log.warning("%d of the cases are test cases too, and are not learnt from", len(held))
    folds = {one: n % FOLDS for n, one in enumerate(one for one in digests if one not in held)}
    if len(folds) < MIN_FIXED:
        raise SetupError(
            f"too few different cases are left to learn from: {len(folds)}. Telling a gain from "
            f"luck takes {MIN_FIXED} at the very least, and 40 or more are better"
        )
    training = [case for case in cases if digest_of(case) in folds]
    return Split(training, {case.id: folds[digest_of(case)] for case in training}, test)
