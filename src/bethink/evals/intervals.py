"""Means, each with its 95% interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def percent(self) -> str:
        return f"{self.value:.1%} ({self.low * 100:.1f} to {self.high * 100:.1f})"


def share(successes: float, count: int) -> Estimate:
    """Wilson's interval, which holds near 0 and 1 and for few cases."""
    value, pull = successes / count, _Z**2 / count
    centre = (value + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt(value * (1 - value) / count + pull / (4 * count)) / (1 + pull)
    return Estimate(value, max(centre - reach, 0), min(centre + reach, 1))


def mean(values: Sequence[float], low: float = 0, high: float = math.inf) -> Estimate:
    """By the normal approximation, kept between the least and the most that a value can be."""
    value = statistics.fmean(values)
    spread = statistics.stdev(values) if len(values) > 1 else abs(value)
    reach = _Z * spread / math.sqrt(len(values))
    return Estimate(value, max(value - reach, low), min(value + reach, high))


def difference(gains: int, losses: int, count: int) -> Estimate:
    """Between two shares of the same cases, from those that only the first or the second got.

    By Agresti and Min: half a case is added to each kind of pair, so that it never has no width.
    """
    padded = count + 2
    centre = (gains - losses) / padded
    reach = _Z * math.sqrt(gains + losses + 1 - (gains - losses) * centre) / padded
    return Estimate((gains - losses) / count, max(centre - reach, -1), min(centre + reach, 1))
