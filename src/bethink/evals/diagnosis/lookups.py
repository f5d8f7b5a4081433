"""Rules for a task with an expected answer, which ask whether any call showed that answer."""

from bethink.core.grades import Diagnosis
from bethink.core.state import Receipt
from bethink.core.text import shorten
from bethink.evals import steps
from bethink.evals.answers import affirms, alternatives, holds
from bethink.evals.diagnosis.evidence import Failure, blame
from bethink.judges.grounding import is_miss

_VERDICTS = {"yes", "no", "true", "false", "supports", "refutes", "not enough info"}
_MAX_SEARCHED = 20_000  # characters of an observation; the model is shown no more


def missed_answer(failure: Failure) -> Diagnosis | None:
    result = failure.result
    fresh = (one for one in _wanted(failure) if not holds(result.task, one))
    if not (shown := next(filter(None, (_first_showing(failure, one) for one in fresh)), None)):
        return None
    answer = result.answer if result.status == "done" or result.cause == "episode_lost" else None
    if answer and (len(answer) > 100 or _first_showing(failure, answer)):
        why = f"the answer was in {shown.brief(160)}, and it chose something else"
        return Diagnosis("reasoning_error", failure.last, why)
    why = f"the answer was in {shown.brief(200)}"
    return Diagnosis("ignored_observation", min(shown.step + 1, failure.last), why)


def found_nothing(failure: Failure) -> Diagnosis | None:
    misses = steps.unrecovered(failure.made)
    if misses and len(misses) == len(failure.made):
        after = min(misses[0].step + 1, failure.last)
        why = f"no call worked after {misses[0].brief(240)}"
        return Diagnosis("failure_to_recover", after, why, misses[0].call.tool)
    return (
        blame("search_error", misses[0], "nothing was found from here on: ") if misses[1:] else None
    )


def answer_never_shown(failure: Failure) -> Diagnosis | None:
    wanted = _wanted(failure)
    lookups = [one for one in failure.made if not failure.is_write(one.call)]
    if not lookups or not wanted or any(_first_showing(failure, one) for one in wanted):
        return None
    if (answer := failure.result.answer) and (shown := _first_showing(failure, answer[:100])):
        why = f"no call had shown the answer, and it settled for {shown.brief(160)}"
        return Diagnosis("reasoning_error", failure.last, why)
    miss = next((one for one in lookups if is_miss(one.observation)), None)
    if not miss and not any(letter.isalpha() for one in wanted for letter in one):
        return None  # a number may have to be calculated, so no call need show it
    return blame("search_error", miss or lookups[-1], "no call showed the answer: ")


def wrong_conclusion(failure: Failure) -> Diagnosis | None:
    """A wrong answer with no call before it, or a wrong verdict, which no call could show."""
    answer, answers = failure.result.answer, alternatives(failure.reference.expected)
    if not answer or not answers or len(failure.turns) > 1 or _is_right(failure):
        return None
    if failure.made and any(one.casefold() not in _VERDICTS for one in answers):
        return None
    return Diagnosis("reasoning_error", failure.last, f"it answered {shorten(answer, 200)!r}")


def _is_right(failure: Failure) -> bool:
    if "answer" in failure.reference.grades:
        return not failure.has_failed("answer")
    answers = alternatives(failure.reference.expected)
    return any(affirms(failure.result.answer or "", one) for one in answers)


def _wanted(failure: Failure) -> list[str]:
    """The expected answers, if it gave none of them, that could be in an observation."""
    answers = [] if _is_right(failure) else alternatives(failure.reference.expected)
    return [one for one in answers if one.casefold() not in _VERDICTS]


def _first_showing(failure: Failure, text: str) -> Receipt | None:
    found = (one for one in failure.made if not is_miss(one.observation))
    return next((one for one in found if holds(one.observation.text[:_MAX_SEARCHED], text)), None)
