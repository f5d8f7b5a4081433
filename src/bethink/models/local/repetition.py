"""Noticing that a reply only repeats itself, as a small model's may do for minutes."""

from collections import Counter

_MIN_CYCLING = 300  # characters


def is_cycling(text: str) -> bool:
    """It ends in a long passage twice over, or in a short one many times."""
    earlier = text.rfind(text[-_MIN_CYCLING:], 0, len(text) - 1)
    period = len(text) - _MIN_CYCLING - earlier
    return earlier >= 0 and period > 0 and text[-period:] == text[-2 * period : -period]


def repeats_lines(code: str) -> bool:
    """It writes one function again and again, perhaps under other names."""
    lines = Counter(line.strip() for line in code.split("\n")[:-1])
    return any(count > 3 and len(line) > 25 for line, count in lines.items())
