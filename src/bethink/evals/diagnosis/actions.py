"""Rules that compare the calls that were made with those that were expected, or with the record."""

import re
from collections import Counter
from collections.abc import Sequence

from bethink.core.grades import Diagnosis
from bethink.core.messages import Call, as_text
from bethink.core.state import Receipt
from bethink.core.text import shorten
from bethink.evals.answers import holds
from bethink.evals.diagnosis.evidence import Failure, blame, values_in
from bethink.evals.patterns import difference, format_call, is_same, matches

_IDENTIFIER = re.compile(r"(?=.*\d{3})(?!\d{4}-\d\d-\d\d)[\w#-]{5,80}", re.ASCII)
_MAX_SEARCHED = 20_000  # characters of a message


def departure(failure: Failure) -> Diagnosis | None:
    """The first call that departs from the expected ones, or else the first that is missing."""
    if (expected := failure.reference.calls) is None:
        return None
    missing, extra = list(expected), [one for one in failure.made if not one.observation.error]
    for wanted in sorted(expected, key=lambda call: -len(call.args)):
        if found := next((one for one in extra if _is_call(wanted, one.call)), None):
            missing.remove(wanted)
            extra.remove(found)
    # A case allows further calls, so one is to blame only if the outcome was wrong.
    is_outcome_wrong = not failure.reference.grades or failure.has_failed("end_state")
    for one in extra:
        if failure.is_write(one.call):
            if wanted_here := _closest(missing, one.call):
                return _wrong_arguments(failure, one, wanted_here)
            if is_outcome_wrong and not any(_is_call(call, one.call) for call in expected):
                return blame("unexpected_call", one, "this was not among the expected calls: ")
    return _missing(failure, missing[0], extra) if missing else None


def _is_call(wanted: Call, call: Call) -> bool:
    return is_same(wanted.tool, call.tool) and not _differing(wanted, call)


def _differing(wanted: Call, call: Call) -> list[str]:
    """The names of the arguments that differ in more than the order of their items."""
    return [
        name
        for name, value in wanted.args.items()
        if not matches(Call(call.tool, {name: value}), call)
        and difference(value, given := call.args.get(name))
        and Counter(values_in(value)) != Counter(values_in(given))
    ]


def _closest(calls: Sequence[Call], call: Call) -> Call | None:
    alike = (one for one in calls if is_same(one.tool, call.tool))
    return min(alike, key=lambda one: len(_differing(one, call)), default=None)


def _wrong_arguments(failure: Failure, made: Receipt, wanted: Call) -> Diagnosis:
    name = _differing(wanted, made.call)[0]
    right, given = wanted.args[name], made.call.args.get(name)
    wrong = [value for value in values_in(given) if value not in set(values_in(right))]
    why = f"{made.call.tool}: {difference(right, given, name)}"
    if invented := _unseen(failure, made.step, wrong):
        why = f"{why}; nothing had shown {invented}"
        return Diagnosis("invented_value", made.step, why, made.call.tool)
    omitted = [value for value in values_in(right) if value not in set(values_in(given))]
    if (turn := _asked_for(failure, made.step, wrong, omitted)) is not None:
        why = f"{why}, but it is what the user gave in turn {turn + 1}"
        return Diagnosis("user_input", 0, why, made.call.tool, run=failure.turns[turn].id)
    return Diagnosis("wrong_arguments", made.step, why, made.call.tool)


def _asked_for(failure: Failure, step: int, wrong: list[str], right: list[str]) -> int | None:
    """The turn in which the user gave the wrong identifiers, unprompted, and never the right ones.

    The first message does not count, since what is expected was written with it in view.
    """

    def has(text: str, values: list[str]) -> bool:
        return any(holds(text[:_MAX_SEARCHED], value) for value in values)

    turns = [
        turn for start, turn in zip(failure.starts, failure.turns, strict=True) if start < step
    ]
    are_identifiers = wrong and all(map(_IDENTIFIER.fullmatch, wrong))
    if not are_identifiers or any(has(turn.task, right) for turn in turns):
        return None
    for index, turn in enumerate(turns):
        if all(has(turn.task, [value]) for value in wrong):
            return index or None
        if has(turn.answer or "", wrong):
            break
    return None


def _missing(failure: Failure, wanted: Call, extra: Sequence[Receipt]) -> Diagnosis | None:
    alike = [one for one in failure.made if is_same(wanted.tool, one.call.tool)]
    if failed := [one for one in alike if one.observation.error]:
        tried = next((one for one in failed if _is_call(wanted, one.call)), failed[0])
        is_right = tried.call.problem or _is_call(wanted, tried.call)
        return failed_call(failure, tried) if is_right else _wrong_arguments(failure, tried, wanted)
    if other := next((one for one in extra if one in alike), None):
        return _wrong_arguments(failure, other, wanted)
    if failure.result.status != "done":  # it did not choose to stop, so the cause is elsewhere
        return None
    why = f"it never called {shorten(format_call(wanted), 200)}"
    return Diagnosis("missing_call", _last_chance(failure, wanted), why, wanted.tool)


def _last_chance(failure: Failure, wanted: Call) -> int:
    """The answer of the last turn that dealt with one of the call's values, or else the last."""
    values = set(values_in(wanted.args))
    for start, turn, made in reversed(
        list(zip(failure.starts, failure.turns, failure.made_by_turn, strict=True))
    ):
        if any(values.intersection(values_in(one.call.args)) for one in made):
            return start + len(turn.steps)
    return failure.last


def failed_call(failure: Failure, made: Receipt) -> Diagnosis:
    if made.call.problem:
        return Diagnosis("unreadable_reply", made.step, shorten(made.call.problem, 300))
    if failure.has_broken(made):
        return blame("tool_fault", made)
    if invented := _unseen(failure, made.step, _texts_in(made.call)):
        return blame("invented_value", made, f"nothing had shown {invented}: ")
    return blame("failure_to_recover", made)


def unrecovered_error(failure: Failure) -> Diagnosis | None:
    """An error is not the cause if that tool worked later, or if a lookup found another way."""
    worked = {one.call.tool: one.step for one in failure.made if not one.observation.error}
    for one in (one for one in failure.made if one.observation.error):
        has_broken, is_write = failure.has_broken(one), failure.is_write(one.call)
        if is_write and not has_broken and failure.reference.calls is not None:
            continue  # it changed nothing, and `departure` deals with one that was expected
        later = worked.get(one.call.tool, 0)
        if one.call.problem or not (is_write or has_broken):
            later = max(worked.values(), default=0)
        if later < one.step:
            return failed_call(failure, one)
    return None


def invented_value(failure: Failure) -> Diagnosis | None:
    for one in failure.made:
        is_made = failure.is_write(one.call) and not one.observation.error
        if is_made and (invented := _unseen(failure, one.step, _texts_in(one.call))):
            return blame("invented_value", one, f"nothing had shown {invented}: ")
    return None


def _texts_in(call: Call) -> list[str]:
    """Not its numbers, which may have been calculated."""
    written = as_text(call.args)
    return [value for value in values_in(call.args) if f'"{value}"' in written]


def _unseen(failure: Failure, step: int, values: Sequence[str]) -> str | None:
    """The first that looks like an identifier, and is in nothing that the model had been told."""
    identifiers = [value for value in values if _IDENTIFIER.fullmatch(value)]
    if not identifiers or (given := failure.given_before(step)) is None:
        return None
    digits = ((value, re.findall(r"\d{3,}", value)) for value in identifiers)
    return next((value for value, runs in digits if not all(run in given for run in runs)), None)
