"""From what a user names as a search's judge, to a Judge."""

from collections.abc import Awaitable, Callable

from bethink.core.errors import SetupError
from bethink.core.state import State
from bethink.judges import Judge, callbacks
from bethink.judges.rating import Describe, Value, Vote, by_value, by_vote

Rater = Value | Vote | Callable[[State], float | Awaitable[float]]


def check_rater(rater: object) -> None:
    if isinstance(rater, type):
        raise SetupError(f"a judge is a Value(), a Vote() or a function, not {rater!r:.80}")


def judge_of(rater: Rater, describe: Describe) -> Judge:
    match rater:
        case Value():
            return by_value(rater, describe)
        case Vote():
            return by_vote(rater, describe)
    return callbacks.score(rater)
