"""Converting what a user's critic, check, judge, evaluator or grader returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from types import NoneType
from typing import Any

from bethink.core import threads
from bethink.core.messages import plain_value
from bethink.core.state import Verdict


@dataclass(frozen=True)
class Scorer:
    """What one kind of function may return. A forgotten `return` must not pass for a yes."""

    accepted: tuple[type, ...]
    description: str
    highest: float = 1
    may_assert: bool = False
    """A failed `assert` is a score of 0, and not an error."""

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return plain_value(await threads.call(function, *args))
        except AssertionError as error:
            if not self.may_assert:
                raise
            return str(error) or "an assertion failed"

    def verdict(self, given: object) -> Verdict | None:
        """Raises TypeError for what this kind of function may not return."""
        lowest = 0 if self.highest == 1 else -math.inf
        match given if isinstance(given, self.accepted) else ...:
            case Verdict() | None as verdict:
                return verdict
            case bool(passed):
                return Verdict() if passed else Verdict("retry", score=0)
            case str(feedback):
                return Verdict("retry", feedback, 0)
            case Real() as score if math.isfinite(score) and lowest <= float(score) <= self.highest:
                return Verdict(score=float(score))
        raise TypeError(f"it must return {self.description}, not {given!r:.80}")


CRITIC = Scorer((Verdict, NoneType), "a Verdict or None")
CHECK = Scorer((bool, str), "True, False or feedback")
JUDGE = Scorer((Real,), "a number from 0 to 1")
EVALUATOR = Scorer(
    (Real, str, Verdict), "True, False, feedback, a score or a Verdict", math.inf, may_assert=True
)
GRADER = Scorer(
    (Real, str, NoneType), "True, False, text, 0 to 1, a Grade or None", may_assert=True
)
