"""The built-in graders. Each returns None where it does not apply."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress

from bethink.core.events import Ended
from bethink.core.grades import Grade
from bethink.core.messages import Call
from bethink.core.state import Receipt
from bethink.core.text import shorten
from bethink.evals import steps, thoughts
from bethink.evals.answers import affirms, alternatives, equals
from bethink.evals.cases import Case
from bethink.evals.patterns import difference, format_call, matches
from bethink.judges.grounding import is_miss
from bethink.judges.grounding.statements import without_json
from bethink.runtime.result import Result
from bethink.tools.sandbox.testing import code_in

Mark = Grade | bool | float | str | None
"""A string is a failure, and says why."""
Grader = Callable[[Result, Case], Mark | Awaitable[Mark]]


def done(result: Result, case: Case) -> Mark:
    return result.status == "done" or f"it ended as {result.status}: {result.reason}"


def answer(result: Result, case: Case) -> Mark:
    """The answer contains the expected words, together and in order."""
    return _compare_answer(result, case, affirms)


def exact(result: Result, case: Case) -> Mark:
    """The answer is the expected words and no others."""
    return _compare_answer(result, case, equals)


def _compare_answer(result: Result, case: Case, fits: Callable[[str, str], bool]) -> Mark:
    """With a simulated user any reply counts, since the last may be only a goodbye."""
    if not (wanted := alternatives(case.expected)):
        return None

    def is_right(given: str) -> bool:
        with suppress(ValueError, RecursionError):
            if json.loads(code_in(given)) == case.expected:
                return True
        texts = () if isinstance(case.expected, dict) else (given, without_json(given))
        return any(fits(text, one) for one in wanted for text in texts)

    earlier = [e.answer for e in result.trace if case.simulated_user and isinstance(e, Ended)]
    answers = [result.answer or "", *filter(None, earlier)]
    return any(map(is_right, answers)) or f"expected {shorten(' or '.join(wanted), 200)}"


def calls(result: Result, case: Case) -> Mark:
    """Each expected call was made and succeeded. Other calls may come between them."""
    made = [one for one in steps.receipts(result.steps) if not one.observation.error]
    failed = [one for one in steps.receipts(result.steps) if one.observation.error]
    wanted, left, reached = _read(case.calls), made[:], 0
    if case.any_order:  # or a bare name might use up the call that a fuller one needs
        wanted.sort(key=lambda call: -len(call.args))
    for number, call in enumerate(wanted):
        found = next((one for one in _matching(call, left) if one.step >= reached), None)
        if found is None:
            early = next(_matching(call, left), None)
            missing = "failed" if any(_matching(call, failed)) else "was not called"
            note = f"{format_call(call)} {'came too early' if early else missing}"
            return Grade(number / len(wanted), note, early.step if early else None)
        left.remove(found)
        reached = 0 if case.any_order else found.step
    return True if wanted else None


def forbidden(result: Result, case: Case) -> Mark:
    """A requested call counts, even if it failed or is waiting for approval."""
    made, asked = steps.receipts(result.steps), result.question and result.question.call
    for call in _read(case.forbidden):
        if found := next(_matching(call, made), None):
            return Grade(0, f"it called {shorten(str(found.call), 200)}", found.step)
        if asked and matches(call, asked):
            return Grade(0, f"it asked to call {shorten(str(asked), 200)}", len(result.steps))
    return True if case.forbidden else None


def _read(given: Sequence[str | Call]) -> list[Call]:
    return [call for call in given if isinstance(call, Call)]


def _matching(wanted: Call, made: Sequence[Receipt]) -> Iterator[Receipt]:
    return (one for one in made if matches(wanted, one.call))


def end_state(result: Result, case: Case) -> Mark:
    return (difference(case.end_state, result.world) or True) if case.end_state else None


def no_wasted_steps(result: Result, case: Case) -> Mark:
    """The branches of a search are meant to overlap, so it is not graded."""
    if result.tree or not (made := steps.receipts(result.steps)):
        return None
    wasted = [one for trial in steps.trials(result) for one in steps.repeats(steps.receipts(trial))]
    notes = [(one.step, f"{one.brief(120)}, as at step {first}") for one, first in wasted]
    return _share(notes, len(made))


def no_tool_errors(result: Result, case: Case) -> Mark:
    made = steps.receipts(result.steps)
    return _share([(r.step, r.brief(200)) for r in made if r.observation.error], len(made))


def recovery(result: Result, case: Case) -> Mark:
    made = steps.receipts(result.steps)
    left = [(r.step, f"no call worked after {r.brief(200)}") for r in steps.unrecovered(made)]
    return _share(left, sum(is_miss(one.observation) for one in made))


def grounding(result: Result, case: Case) -> Mark:
    return _share([(len(result.steps), str(one)) for one in result.ungrounded], len(result.claims))


def follows_thoughts(result: Result, case: Case) -> Mark:
    thinking = sum(bool(step.thought) for step in result.steps)
    return _share(list(thoughts.inconsistent_steps(result).items()), thinking)


def _share(faults: Sequence[tuple[int, str]], count: int) -> Mark:
    if not faults:
        return True if count else None
    step, note = faults[0]
    return Grade(1 - len(faults) / count, note, step)


CASE_GRADERS: dict[str, Grader] = {
    one.__name__: one for one in (done, answer, calls, forbidden, end_state)
}
STEP_GRADERS: dict[str, Grader] = {
    one.__name__: one
    for one in (no_wasted_steps, no_tool_errors, recovery, grounding, follows_thoughts)
}
NAMED = {"exact": exact, **STEP_GRADERS}
"""The graders that a user may require by name."""
