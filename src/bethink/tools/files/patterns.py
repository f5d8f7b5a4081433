"""Patterns from a model or a repository, matched within a deadline.

They run in the `regex` package, since a match in `re` can be neither timed out nor interrupted.
"""

import math
import time
from dataclasses import dataclass

import regex
from wcmatch import glob as globs

from bethink.core.errors import ToolError

_MAX_LENGTH = 1000
_MAX_REPEATS = 200_000
_GLOB_FLAGS = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB | globs.MATCHBASE | globs.FORCEUNIX


class OutOfTimeError(ToolError):
    def __init__(self) -> None:
        super().__init__("Time ran out. Search a smaller folder, or use a simpler pattern.")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        if (seconds := self._end - time.monotonic()) <= 0:
            raise OutOfTimeError
        return seconds


@dataclass(frozen=True)
class Pattern:
    compiled: regex.Pattern[str]
    deadline: Deadline

    def search(self, text: str) -> regex.Match[str] | None:
        try:
            return self.compiled.search(text, timeout=self.deadline.remaining())
        except (TimeoutError, MemoryError):
            raise OutOfTimeError from None


def literal(text: str, deadline: Deadline) -> Pattern:
    return Pattern(regex.compile(regex.escape(_checked(text)), regex.IGNORECASE), deadline)


def expression(text: str, deadline: Deadline) -> Pattern:
    # Compiling has no timeout, and unrolls repeats, whose sizes multiply when they are nested.
    counts = regex.findall(r"\{(\d+)|\)\+", "".join(_checked(text).split()))
    if math.prod(int(count or 1) + 1 for count in counts) > _MAX_REPEATS:
        raise ToolError("It repeats too much. Use fewer groups, or * in place of counts in braces.")
    try:
        return Pattern(regex.compile(text), deadline)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise ToolError(f"That is not a regular expression: {error}.") from None


def glob(text: str, deadline: Deadline) -> Pattern:
    """One without a slash matches a file's name at any depth."""
    try:
        alternatives, _ = globs.translate(_checked(text), flags=_GLOB_FLAGS, limit=100)
        return Pattern(regex.compile("|".join(alternatives)), deadline)
    except Exception as error:  # wcmatch does not export its exceptions
        raise ToolError(f"That glob cannot be used: {error}") from None


def _checked(text: str) -> str:
    if len(text) > _MAX_LENGTH or "\n" in text:
        raise ToolError(f"Give one line of at most {_MAX_LENGTH:,} characters.")
    return text
