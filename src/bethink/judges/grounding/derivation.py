"""Finding the numbers of an answer that the model worked out from grounded ones."""

from collections.abc import Iterable, Mapping
from itertools import islice, permutations

from bethink.core.messages import History
from bethink.judges.grounding import arithmetic
from bethink.judges.grounding.sources import Sources
from bethink.judges.grounding.statements import Statement, statements

Steps = Mapping[Statement, tuple[int, ...]]

_MAX_TRIED = 30  # numbers of one answer
_MAX_SOURCES = 30
_MAX_DATES = 6  # with more, many a number of days lies between two of them
_MAX_REPLIES, _MAX_AMOUNTS = 4, 60  # earlier replies, and their amounts, that may be operands


def derived(steps: Steps, sources: Sources, history: History) -> Steps:
    """Each such number, with the steps of the answer's other numbers."""
    numbers = {one: at for one, at in steps.items() if one.quantities}
    if not (missing := [one for one, at in numbers.items() if not at][:_MAX_TRIED]):
        return {}
    operands = _Operands(numbers, sources)
    earlier = {one: sources.steps_for(one) for one in _earlier_amounts(history)}
    operands.earlier += (one for one, at in earlier.items() if at)
    for said in reversed([one for one, at in earlier.items() if not at]):
        if operands.steps_for(said):
            operands.earlier.append(said)
    for said in missing * 2:  # a total may come before the subtotals that it adds up
        numbers[said] = numbers[said] or operands.steps_for(said)
    return numbers


def _earlier_amounts(history: History) -> list[Statement]:
    replies = (m.text for m in islice(reversed(history), 1, 40) if m.role == "assistant" and m.text)
    stated = (one for text in islice(replies, _MAX_REPLIES) for one in statements(text))
    return [one for one in stated if one.is_money and one.quantities][:_MAX_AMOUNTS]


class _Operands:
    def __init__(self, numbers: Steps, sources: Sources) -> None:
        self.earlier: list[Statement] = []
        self._numbers = numbers
        self._latest = list(islice(sources.newest_first(), _MAX_SOURCES))
        self._totals = [total for one in self._latest for total in one.totals]
        self._seen = [n for one in self._latest for n in one.numbers if n < 1e6]
        self._counts: set[float] = {n for one in self._latest for n in one.counts if n < 7}
        self._counts |= {n for n in _values(numbers) if n in range(2, 10)}

    def steps_for(self, said: Statement) -> tuple[int, ...]:
        grounded = [one for one, at in self._numbers.items() if at]
        stated = [one for one in grounded if one.is_money or not said.is_money]
        rates = [n / 100 for n in _values(one for one in grounded if one.is_percentage)]
        if not self._follows(said, _values(stated), rates):
            return ()
        steps = {step for one in stated for step in self._numbers[one]}
        return tuple(sorted(steps)) or (self._latest[0].step,)

    def _follows(self, said: Statement, stated: list[float], rates: list[float]) -> bool:
        """The nearest operands are tried first, since few of them make a chance hit unlikely."""
        wanted = said.quantities[0]
        if said.after.startswith((" day", " night", "-day", "-night")):
            days = {day for one in self._latest for day in one.days}
            pairs = permutations(days, 2) if len(days) <= _MAX_DATES else ()
            if any(a - b == wanted.value for a, b in pairs):
                return True
        if said.is_percentage:
            shares = arithmetic.percentages(stated or self._latest[0].numbers[:4])
            return any(abs(one - abs(wanted.value)) <= wanted.tolerance for one in shares)
        factors = [*self._counts, *(f for rate in rates for f in (rate, 1 + rate, 1 - rate))]
        lately = [*stated, *_values(self.earlier)]
        seen = [n for n in self._seen if n % 1 or not wanted.value % 1]
        wider = (lately, [*stated, *self._totals], [*lately, *self._totals, *seen])
        pools = dict.fromkeys([tuple(stated), *(tuple(dict.fromkeys(pool)) for pool in wider)])
        return any(arithmetic.follows(wanted, pool, factors) for pool in pools)


def _values(numbers: Iterable[Statement]) -> list[float]:
    return [one.quantities[0].value for one in numbers]
