"""Whether a number follows from others: a sum, a difference, a multiple or a percentage.

With enough operands any number does. So a derivation counts only if the results of its kind are
too sparse for a made-up number to be likely to hit one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product

from bethink.judges.grounding.quantities import Quantity

_MAX_CHANCE = 0.1
_MAX_OPERANDS = 80
_MAX_TERMS = 12  # operands, for sums of three or more


def follows(wanted: Quantity, operands: Sequence[float], counts: Iterable[float]) -> bool:
    """`operands` has the likeliest first. `counts` may multiply one, such as a price."""
    value, tolerance = abs(wanted.value), wanted.tolerance
    places = max(value, 10 * tolerance) / (4 * tolerance)  # values within a quarter of it
    hits: set[int] = set()
    for results in _results(operands[:_MAX_OPERANDS], set(counts) - {0, 1}):
        near = [one for one in map(abs, results) if abs(one - value) <= value / 4 + tolerance]
        hits |= {round(one / (2 * tolerance)) for one in near}
        if len(hits) > max(_MAX_CHANCE * places, 1):
            return False
        if any(abs(one - value) <= tolerance * 1.0001 for one in near):
            return True
    return False


def _results(operands: Sequence[float], counts: set[float]) -> Iterator[Iterable[float]]:
    """The simplest kind first."""
    few = operands[:_MAX_TERMS]
    yield [sum(operands)] * (len(operands) > 1)
    yield (a * n for a, n in product(operands, counts))
    pairs = [one for a, b in combinations(operands, 2) for one in (a + b, a - b)]
    yield pairs
    yield (one * n for one, n in product(pairs, counts))
    for size in (3, 4, 5):
        yield map(sum, combinations(few, size))
    yield (sum(terms) - 2 * one for terms in combinations(few, 3) for one in terms)
    yield (a + b - c - d for (a, b), (c, d) in combinations(combinations(few, 2), 2))


def percentages(operands: Sequence[float]) -> Iterator[float]:
    """Each as a share of each other, and as a change from it."""
    for a, b in product(operands[:_MAX_TERMS], repeat=2):
        if b and a != b:
            yield from (100 * a / b, abs(100 * (a - b) / b))
