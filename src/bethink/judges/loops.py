"""Noticing that the same actions keep giving the same observations."""

from collections.abc import Collection, Hashable, Sequence
from itertools import groupby, islice, takewhile

from bethink.core.state import State, Verdict

_LONGEST_CYCLE = 4  # steps
_MEMORY = 3 * _LONGEST_CYCLE + 1


def looping(state: State, polling: Collection[str] = ()) -> Verdict:
    """A nudge when a cycle has come round a second time, and a stop if a third does not end it."""
    steps = _recent_steps(state, polling) if state.latest else []
    for period in range(1, _LONGEST_CYCLE + 1):
        repeated = _repeated(steps, period)
        what = "the same step" if period == 1 else f"the same {period} steps"
        if repeated > 2 * period:
            return Verdict("stop", f"it kept taking {what}, with the same results", score=0)
        if repeated == period:
            return Verdict(
                "continue",
                f"You have taken {what} twice, with the same results, and more of that will not "
                "help. Try another tool or other arguments, or answer with what you know.",
                score=0.5,
            )
        if repeated > period:  # it has been nudged, and is also a cycle of every longer period
            break
    return Verdict()


def _recent_steps(state: State, polling: Collection[str]) -> list[Hashable]:
    """The newest first, back to the last poll: what is done between polls is waiting."""
    since_poll = takewhile(lambda r: r.call.tool not in polling, reversed(state.receipts))
    by_step = islice(groupby(since_poll, lambda receipt: receipt.step), _MEMORY)
    return [frozenset((r.call.key, r.observation.text) for r in step) for _, step in by_step]


def _repeated(steps: Sequence[Hashable], period: int) -> int:
    """How many of the newest steps are each the same as the one `period` before."""
    pairs = zip(steps, steps[period:], strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
