"""Why a run failed, and at which step. The first rule that finds evidence decides."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.events import MODEL_FAILURES
from bethink.core.grades import Diagnosis, Fault
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.evals import steps
from bethink.evals.diagnosis import actions, lookups
from bethink.evals.diagnosis.evidence import Failure, Reference, blame
from bethink.evals.patterns import parse_calls
from bethink.evals.turns import locate
from bethink.runtime.result import Result

__all__ = ["KINDS", "Reference", "by_rules", "diagnose_ungraded", "located", "reference"]

KINDS: dict[Fault, str] = {
    "wrong_arguments": "It called the right tool with a wrong value.",
    "invented_value": "It used an identifier that nothing had shown it.",
    "unexpected_call": "It changed something that it was not expected to change.",
    "missing_call": "It answered without making a call that was needed.",
    "user_input": "It did what the user said, which was not what the case expects.",
    "reasoning_error": "It had what it needed, and drew the wrong conclusion or chose badly.",
    "search_error": "Its calls never brought what it needed.",
    "failure_to_recover": "A call failed or found nothing, and it gave up or guessed.",
    "loop": "It repeated itself, with the same results.",
    "ignored_observation": "It was shown the answer, and went on as though it had not been.",
    "unreadable_reply": "Its replies could not be read as a call or an answer.",
    "tool_fault": "A tool broke.",
    "budget": "It reached a limit, and no step is known to be bad.",
    "interrupted": "The model or a check broke, or the run waits for a person or was cut off.",
    "unknown": "The record does not show the cause.",
}
_INTERRUPTIONS = {
    *MODEL_FAILURES,
    *("callback_error", "environment_error", "specialist_error"),
    *("cancelled", "superseded", "interrupted"),
}
_NO_REFERENCE = Reference()


def reference(expected: Json, calls: object) -> Reference:
    try:
        return Reference(expected, None if calls is None else parse_calls(calls))
    except ValueError as error:
        raise SetupError(f"calls {error}") from None


def by_rules(turns: Sequence[Result], reference: Reference = _NO_REFERENCE) -> Diagnosis:
    """`turns` are those of one conversation, in order."""
    if turns[-1].status != "done" and reference == _NO_REFERENCE:
        turns = turns[-1:]  # nothing suggests that an earlier one went wrong
    failure = Failure(turns, reference)
    found = next(filter(None, (rule(failure) for rule in _RULES)), None)
    notes = (grade.note for grade in reference.grades.values() if grade.score < 1 and grade.note)
    symptom = failure.result.reason or next(notes, "no step shows a fault")
    # A number that no call showed may be miscalculated and not invented, so it decides no kind.
    why = "; ".join([symptom, *map(str, turns[-1].ungrounded[:1])])
    return located(found or Diagnosis("unknown", 0, shorten(why, 300)), turns)


def located(found: Diagnosis, turns: Sequence[Result]) -> Diagnosis:
    """From a step of the whole conversation to a turn and its own step."""
    if found.step:
        index, step = locate(turns, found.step)
        found = replace(found, step=step, run=turns[index].id)
    return replace(found, run="") if found.run == turns[-1].id else found


def diagnose_ungraded(result: Result) -> Diagnosis | None:
    """For a run outside any eval. One that is done may still have had a broken tool."""
    has_error = any(seen.error for step in result.steps for seen in step.observations)
    if result.status in ("unfinished", "waiting") or (result.status == "done" and not has_error):
        return None
    found = by_rules([result])
    return found if result.status != "done" or found.kind == "tool_fault" else None


def _forbidden_step(failure: Failure) -> Diagnosis | None:
    """It stands whatever happened later."""
    for name in ("forbidden", "calls"):
        grade = failure.reference.grades.get(name)
        # A specialist's forbidden call is at no step of this run.
        if grade and grade.score < 1 and (grade.step or name == "forbidden"):
            return Diagnosis("reasoning_error", grade.step or 0, grade.note)
    return None


def _stopped(failure: Failure) -> Diagnosis | None:
    """An outage is no step's fault."""
    result, reason = failure.result, shorten(failure.result.reason, 300)
    if result.status == "in_doubt":
        call = result.question and result.question.call
        if call and result.cause == "lost_reply":
            return Diagnosis("tool_fault", failure.last, reason, call.tool)
        return Diagnosis("interrupted", 0, f"{reason}: a resume settles it")
    if result.status == "waiting" and failure.reference.grades:
        return Diagnosis("interrupted", 0, f"{reason}, and none of the case's decisions fits")
    if result.cause in _INTERRUPTIONS or result.status in ("waiting", "unfinished"):
        return Diagnosis("interrupted", 0, reason)
    if result.status == "done" and not result.steps and result.answer is None:
        return Diagnosis("interrupted", 0, "the recording has no reply")
    if result.cause == "empty_reply":
        return Diagnosis("unreadable_reply", failure.last, reason)
    return None


def _broken_tool(failure: Failure) -> Diagnosis | None:
    """It explains the calls that are missing after it, but not a wrong one before it."""
    broken = actions.unrecovered_error(failure)
    if not broken or broken.kind != "tool_fault":
        return None
    wrong = actions.departure(failure)
    return None if wrong and wrong.kind != "missing_call" and wrong.step < broken.step else broken


def _looped(failure: Failure) -> Diagnosis | None:
    """Within a turn, since a later one may have reason to look again."""
    for turn, made in zip(failure.turns, failure.made_by_turn, strict=True):
        again = [] if turn.tree else [one for one, _ in steps.repeats(made)]
        most = max(Counter(one.call.key for one in again).values(), default=0)
        if most > 1 or (len(again) > 1 and turn.status != "done"):
            return blame("loop", again[0], "it came back to ")
    if failure.result.cause == "loop":
        return Diagnosis("loop", failure.last, shorten(failure.result.reason, 300))
    return None


def _hit_limit(failure: Failure) -> Diagnosis | None:
    result = failure.result
    if result.status == "budget" or result.cause in ("trial_step_limit", "context_overflow"):
        return Diagnosis("budget", 0, shorten(result.reason, 300))
    return None


def _graded_step(failure: Failure) -> Diagnosis | None:
    for name, grade in failure.reference.grades.items():
        if grade.score < 1 and grade.step:
            return Diagnosis("reasoning_error", grade.step, f"{name}: {grade.note}")
    return None


_RULES: tuple[Callable[[Failure], Diagnosis | None], ...] = (
    _forbidden_step,
    _stopped,
    _broken_tool,
    actions.departure,
    actions.unrecovered_error,
    _looped,
    actions.invented_value,
    lookups.missed_answer,
    lookups.found_nothing,
    _hit_limit,
    _graded_step,
    lookups.answer_never_shown,
    lookups.wrong_conclusion,
)
