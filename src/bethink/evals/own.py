"""The suite for a user's own cases."""

from collections.abc import Iterable, Mapping

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.evals.cases import Case
from bethink.evals.graders import NAMED, OF_THE_CASE, Grader
from bethink.evals.grading import Suite
from bethink.evals.marking import Marker

Graders = Iterable[str | Grader] | Mapping[str, Grader]

_TAKEN = {*OF_THE_CASE, "rubric", "pass_rate", "id", "run", "status", "items", "n", "usage"}


def suite(source: str, cases: list[Case], graders: Graders, marker: Marker) -> Suite:
    required = {**OF_THE_CASE, "rubric": marker.rubric}
    given = [graders] if isinstance(graders, str) or callable(graders) else graders
    for name, grader in given.items() if isinstance(given, Mapping) else map(_with_name, given):
        if not callable(grader):
            raise SetupError(f"a grader is a name or a function, not {grader!r:.80}")
        if name in required or name in _TAKEN:
            raise SetupError(f"the name {name!r} is taken: give that grader another")
        required[name] = grader
    return Suite(source, cases, required)


def _with_name(grader: str | Grader) -> tuple[str, Grader]:
    if isinstance(grader, str):
        checks.one_of("grader", grader, NAMED)
        return grader, NAMED[grader]
    return getattr(grader, "__name__", type(grader).__name__).strip("<>"), grader
