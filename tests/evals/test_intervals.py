import math
import statistics

import pytest

from bethink.evals import intervals


@pytest.mark.parametrize(
    ("count", "t"), [(2, 12.706), (5, 2.776), (10, 2.262), (11, 2.228), (31, 2.042), (1001, 1.962)]
)
def test_a_mean_has_students_interval(count, t):
    values = range(count)
    found = intervals.mean(values, -math.inf)
    error = statistics.stdev(values) / math.sqrt(count)
    assert (found.high - found.value) / error == pytest.approx(t, abs=0.001)
    assert found.value - found.low == pytest.approx(found.high - found.value)


@pytest.mark.parametrize(
    ("gains", "losses", "chance"), [(0, 0, 1), (5, 0, 1 / 32), (7, 1, 9 / 256), (0, 3, 1)]
)
def test_the_sign_test_is_exact(gains, losses, chance):
    assert intervals.chance_of(gains, losses) == chance


def test_a_few_paired_cases_do_not_show_a_gain():
    assert intervals.difference(3, 0, 3).low < 0 < intervals.difference(6, 0, 6).low
