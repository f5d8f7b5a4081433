"""When two entries of a memory are the same, and how much one bears on a task. By words alone."""

import math
import re
import zlib
from collections.abc import Iterable, Mapping

from bethink.core import words
from bethink.core.memory import Remembered
from bethink.core.messages import digest

_READ = 4000  # characters of a text
_LEAST = 0.15
_FILLER = {"a", "an", "the"}


def tokens(name: str, text: str) -> list[str]:
    """Its distinct terms, coded with the memory's name so that no other memory's counts apply."""
    terms = dict.fromkeys(words.terms(text[:_READ]))
    return [f"{zlib.crc32(f'{name} {term}'.encode()):08x}" for term in terms]


def about(entry: Remembered) -> str:
    return entry.task if entry.kind == "example" else f"{entry.text} {entry.task}"


def identity(entry: Remembered) -> str:
    """A lesson's wording but for case, articles and punctuation; an example's task likewise."""
    text = entry.task if entry.kind == "example" else entry.text
    parts = re.findall(rf"-?\d+(?:[.,]\d+)*|[\w{words.MARKS}]+|[<>=+*/%$€£#]", text)
    # A capital "A" after the first word is a name, as in "grade A".
    kept = (p for n, p in enumerate(parts) if p.casefold() not in _FILLER or (n and p == "A"))
    return digest(entry.kind, [part.casefold() for part in kept] or text)


def weights(counts: Mapping[str, int], size: int) -> dict[str, float]:
    """Rare terms weigh more. A new one, which may be a name, weighs as one seen once."""
    return {token: math.log(1 + size / max(count, 1)) for token, count in counts.items()}


def score(asked: Mapping[str, float], held: Iterable[str], entry: Remembered) -> float:
    """0 for an entry that is not worth recalling."""
    held = set(held)
    shared = held & asked.keys()
    of_the_task = sum(asked[token] for token in shared) / sum(asked.values())
    of_the_entry = len(shared) / max(len(held), 1)
    if max(of_the_task, of_the_entry) < _LEAST:
        return 0
    record = (entry.helped + 1) / (entry.helped + entry.harmed + 2)
    return (of_the_task + of_the_entry / 4) * (0.75 + record / 2)
