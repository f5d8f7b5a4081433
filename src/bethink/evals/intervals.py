"""Means, each with its 95% interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_Z = 1.96
_T = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float

    def percent(self) -> str:
        return f"{self.value:.1%} ({self.low * 100:.1f} to {self.high * 100:.1f})"


def share(successes: float, count: int) -> Estimate:
    """Wilson's interval, which holds near 0 and 1 and for few cases."""
    value, shrinkage = successes / count, _Z**2 / count
    centre = (value + shrinkage / 2) / (1 + shrinkage)
    margin = _Z * math.sqrt(value * (1 - value) / count + shrinkage / (4 * count)) / (1 + shrinkage)
    return Estimate(value, max(centre - margin, 0), min(centre + margin, 1))


def mean(values: Sequence[float], low: float = 0, high: float = math.inf) -> Estimate:
    """By Student's t, clamped to `low` and `high`."""
    value = statistics.fmean(values)
    deviation = statistics.stdev(values) if len(values) > 1 else abs(value)
    margin = _t(max(len(values) - 1, 1)) * deviation / math.sqrt(len(values))
    return Estimate(value, max(value - margin, low), min(value + margin, high))


def difference(gains: int, losses: int, count: int) -> Estimate:
    """Between two shares of the same cases, from those that only the first or the second got.

    By Agresti and Min: half a case is added to each kind of pair, so that it never has no width.
    With the normal quantile in place of Student's, three cases of three would pass for a gain.
    """
    padded = count + 2
    centre = (gains - losses) / padded
    margin = (
        _t(max(count - 1, 1)) * math.sqrt(gains + losses + 1 - (gains - losses) * centre) / padded
    )
    return Estimate((gains - losses) / count, max(centre - margin, -1), min(centre + margin, 1))


def chance_of(gains: int, losses: int) -> float:
    """The sign test: how often a change that does nothing would gain as many cases, or more."""
    flips = gains + losses
    return sum(math.comb(flips, count) for count in range(gains, flips + 1)) / (1 << flips)


def _t(freedom: int) -> float:
    """The 97.5th percentile of Student's t. Past the table, Fisher's series is within 0.001."""
    if freedom <= len(_T):
        return _T[freedom - 1]
    return _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3
