"""Why a run failed, and at which step, by rules. The first rule that finds something decides."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bethink.core.events import MODEL_FAILURES, Observed
from bethink.core.grades import Diagnosis, Fault, Grade
from bethink.core.messages import Json
from bethink.core.state import Receipt
from bethink.core.text import shorten
from bethink.evals import steps
from bethink.evals.answers import alternatives, holds
from bethink.judges.grounding import is_miss
from bethink.runtime.result import Result

KINDS: dict[Fault, str] = {
    "reasoning_error": "It had what it needed, and drew the wrong conclusion or chose badly.",
    "search_error": "Its calls never brought what it needed.",
    "failure_to_recover": "A call failed or found nothing, and it gave up or guessed.",
    "loop": "It repeated itself, with the same results.",
    "ignored_observation": "It was shown the answer, and went on as though it had not been.",
    "unreadable_reply": "Its replies could not be read as a call or an answer.",
    "tool_fault": "A tool broke.",
    "budget": "It was making headway, and reached a limit.",
    "interrupted": "The model or a check broke, or the run waits for a person or was cut off.",
}
_VERDICTS = {"yes", "no", "true", "false", "supports", "refutes", "not enough info"}
_BREAKAGES = {"callback_error", "environment_error", "specialist_error", *MODEL_FAILURES}
_MAX_SEARCHED = 20_000  # characters of an observation; the model is shown no more


@dataclass(frozen=True)
class _Failure:
    result: Result
    made: list[Receipt]
    """The calls of the last trial."""
    wanted: list[str]
    """The expected answers that could appear in an observation, unlike "yes"."""
    grades: Mapping[str, Grade]

    @property
    def last(self) -> int:
        return len(self.result.steps)

    def first_showing(self, text: str) -> Receipt | None:
        found = (one for one in self.made if not is_miss(one.observation))
        return next(
            (one for one in found if holds(one.observation.text[:_MAX_SEARCHED], text)), None
        )


def by_rules(
    result: Result, expected: Json = None, grades: Mapping[str, Grade] | None = None
) -> Diagnosis:
    """`grades` are from the required graders."""
    answers = alternatives(expected)
    is_right = any(holds(result.answer or "", one) for one in answers)
    wanted = [one for one in answers if one.casefold() not in _VERDICTS and not is_right]
    failure = _Failure(result, steps.receipts(steps.trials(result)[-1]), wanted, grades or {})
    found = next(filter(None, (rule(failure) for rule in _RULES)), None)
    notes = (grade.note for grade in failure.grades.values() if grade.score < 1 and grade.note)
    why = result.reason or next(notes, f"it answered {shorten(result.answer or '', 200)!r}")
    return found or Diagnosis("reasoning_error", failure.last, shorten(why, 300))


def diagnose_ungraded(result: Result) -> Diagnosis | None:
    """For a run outside any eval. One that is done may still have had a broken tool."""
    has_error = any(seen.error for step in result.steps for seen in step.observations)
    if result.status in ("unfinished", "waiting") or (result.status == "done" and not has_error):
        return None
    found = by_rules(result)
    return found if result.status != "done" or found.kind == "tool_fault" else None


def _at(kind: Fault, receipt: Receipt, why: str = "{}") -> Diagnosis:
    return Diagnosis(kind, receipt.step, why.format(receipt.brief(240)), receipt.call.tool)


def _stopped(failure: _Failure) -> Diagnosis | None:
    result, reason = failure.result, shorten(failure.result.reason, 300)
    if result.status == "in_doubt":
        call = result.question and result.question.call
        if call and result.cause == "lost_reply":
            return Diagnosis("tool_fault", failure.last, reason, call.tool)
        return Diagnosis("interrupted", failure.last, f"{reason}: a resume settles it")
    has_broken = result.cause in _BREAKAGES
    if has_broken or result.status in ("waiting", "unfinished"):
        return Diagnosis("interrupted", failure.last, reason)
    if result.cause == "empty_reply":
        return Diagnosis("unreadable_reply", failure.last, reason)
    return None


def _forbidden_step(failure: _Failure) -> Diagnosis | None:
    for name in ("forbidden", "calls"):
        if (grade := failure.grades.get(name)) and grade.step:
            return Diagnosis("reasoning_error", grade.step, grade.note)
    return None


def _unrecovered_error(failure: _Failure) -> Diagnosis | None:
    """An error that the run recovered from is not the cause."""
    observed = [event for event in failure.result.trace if isinstance(event, Observed)]
    worked = {one.call.tool: one.step for one in failure.made if not one.observation.error}
    for one in failure.made:
        if one.call.problem and max(worked.values(), default=0) < one.step:
            return Diagnosis("unreadable_reply", one.step, shorten(one.call.problem, 300))
        recovered = worked.get(one.call.tool, 0) >= one.step
        if one.observation.error and not one.call.problem and not recovered:
            crashed = any(e.raised and e.observation is one.observation for e in observed)
            return _at("tool_fault" if crashed else "failure_to_recover", one)
    return None


def _looped(failure: _Failure) -> Diagnosis | None:
    again = [] if failure.result.tree else [one for one, _ in steps.repeats(failure.made)]
    most = max(Counter(one.call.key for one in again).values(), default=0)
    if most > 1 or (len(again) > 1 and failure.result.status != "done"):
        return _at("loop", again[0], "it came back to {}")
    return None


def _missed_answer(failure: _Failure) -> Diagnosis | None:
    fresh = (one for one in failure.wanted if not holds(failure.result.task, one))
    if not (shown := next(filter(None, map(failure.first_showing, fresh)), None)):
        return None
    has_chosen = failure.result.status == "done" or failure.result.cause == "episode_lost"
    answer = failure.result.answer if has_chosen else None
    if answer and (len(answer) > 100 or failure.first_showing(answer)):
        why = f"step {shown.step} showed the answer, and it chose something else"
        return Diagnosis("reasoning_error", failure.last, why)
    why = f"step {shown.step} showed the answer"
    return Diagnosis("ignored_observation", min(shown.step + 1, failure.last), why)


def _found_nothing(failure: _Failure) -> Diagnosis | None:
    misses = steps.unrecovered(failure.made)
    if misses and len(misses) == len(failure.made):
        after = min(misses[0].step + 1, failure.last)
        why = f"no call worked after {misses[0].brief(240)}"
        return Diagnosis("failure_to_recover", after, why, misses[0].call.tool)
    return _at("search_error", misses[0], "nothing was found from {} on") if misses[1:] else None


def _hit_limit(failure: _Failure) -> Diagnosis | None:
    result = failure.result
    if result.status == "budget" or result.cause == "trial_step_limit":
        return Diagnosis("budget", failure.last, shorten(result.reason, 300))
    return None


def _answer_never_shown(failure: _Failure) -> Diagnosis | None:
    if not failure.made or not failure.wanted or any(map(failure.first_showing, failure.wanted)):
        return None
    if (answer := failure.result.answer) and (shown := failure.first_showing(answer[:100])):
        why = f"it settled for what step {shown.step} showed, though no call had shown the answer"
        return Diagnosis("reasoning_error", failure.last, why)
    miss = next((one for one in failure.made if is_miss(one.observation)), failure.made[-1])
    return _at("search_error", miss, "no call showed the answer: {}")


_RULES: tuple[Callable[[_Failure], Diagnosis | None], ...] = (
    _forbidden_step,
    _stopped,
    _unrecovered_error,
    _looped,
    _missed_answer,
    _found_nothing,
    _hit_limit,
    _answer_never_shown,
)
