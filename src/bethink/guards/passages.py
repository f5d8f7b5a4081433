"""Finding the parts of a long text that bear on a question, in time linear in the text."""

import math
import re
from collections import Counter
from itertools import islice

from bethink.core import words
from bethink.core.text import shared_start

Span = tuple[int, int]

_CELL = 120  # characters; words in two neighbouring cells count as being together
_MOST_TERMS = 48
_MOST_HITS = 100_000  # of one term; a term with more says nothing about where to look


def bearing_on(question: str, text: str, room: int) -> list[Span]:
    """The best spans, best first, of at most `room` characters in all."""
    scores = _scores(question, text)
    width = min(4 * _CELL, room)
    spans: list[Span] = []
    best = max(scores.values(), default=0)
    for cell in sorted(scores, key=lambda cell: (-scores[cell], cell)):
        if (len(spans) + 1) * width > room or scores[cell] < best / 4:
            break
        start = max(0, (cell + 1) * _CELL - width // 2)
        if all(abs(start - other) >= width // 2 for other, _ in spans):
            spans.append((start, min(start + width, len(text))))
    return spans


def show(text: str, spans: list[Span]) -> str:
    """In the text's own order, with each gap marked."""
    parts, at = [], 0
    for start, end in sorted(spans):
        if start > at:
            parts.append("\n[…]\n")
        parts.append(text[max(start, at) : end])
        at = max(at, end)
    return "".join(parts).strip("\n") + ("\n[…]" if at < len(text) else "")


def _scores(question: str, text: str) -> dict[int, float]:
    """For each pair of cells, the rarity of the question's terms that it holds."""
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    scores: dict[int, float] = Counter()  # type: ignore[assignment]
    for stem in _stems(question):
        starts = [hit.start() for hit in islice(re.finditer(re.escape(stem), lower), _MOST_HITS)]
        if len(starts) == _MOST_HITS:
            continue
        cells = {at // _CELL for at in starts if not (at and "a" <= lower[at - 1] <= "z")}
        rarity = math.log((len(text) / _CELL + 2) / (len(cells) + 1))
        for cell in cells | {cell - 1 for cell in cells}:
            scores[cell] += rarity
    return scores


def _stems(question: str) -> list[str]:
    """The start of each word, which its other forms share."""
    stems = (
        word[: shared_start(word, term)] if word.isascii() else word
        for word in words.split(question.lower())
        for term in words.terms(word)
    )
    return [stem for stem in dict.fromkeys(stems) if stem][:_MOST_TERMS]
