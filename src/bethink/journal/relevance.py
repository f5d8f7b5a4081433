"""When two memory entries are duplicates, and how relevant each is to a task."""

import re
import zlib
from collections.abc import Sequence

from bethink.core import words
from bethink.core.memory import Remembered
from bethink.core.messages import digest
from bethink.retrieval import Retriever, default_embedder
from bethink.retrieval.retriever import RELATED
from bethink.retrieval.terms import query_terms, terms

RECENT = 200
"""How many of the newest entries are compared with a task even if they share no word with it."""

_BY_WORDS = 30  # older entries that are compared by meaning too
_MAX_LENGTH = 4000  # characters of a text that are read
_MIN_OVERLAP = 0.15
_QUOTED = re.compile(r"(?<!\w)'(\w[^'\n]{0,99})'")
_ARTICLES = {"a", "an", "the"}


def tokens(name: str, world: str, text: str) -> list[str]:
    """Its distinct terms, hashed so that each memory and each world has an index of its own."""
    distinct = dict.fromkeys(query_terms(text[:_MAX_LENGTH]))
    return [f"{zlib.crc32(f'{name} {world} {term}'.encode()):08x}" for term in distinct]


def searchable(entry: Remembered) -> str:
    if entry.kind in ("note", "routine"):
        return ""
    return (entry.task if entry.kind == "example" else f"{entry.text} {entry.task}")[:_MAX_LENGTH]


def identity(entry: Remembered) -> str:
    """A digest of a lesson's text or an example's task, ignoring case, articles and punctuation."""
    text = entry.task if entry.kind == "example" else entry.text
    parts = re.findall(rf"-?\d+(?:[.,]\d+)*|[\w{words.MARKS}]+|[<>=+*/%$€£#]", text)
    # A capital "A" after the first word is a name, as in "grade A".
    kept = (p for n, p in enumerate(parts) if p.casefold() not in _ARTICLES or (n and p == "A"))
    return digest(entry.kind, [part.casefold() for part in kept] or text)


def rank(task: str, candidates: Sequence[Remembered], limit: int) -> list[Remembered]:
    """The relevant ones, best first, without duplicates. It blocks while it embeds texts."""
    task, entries = task[:_MAX_LENGTH], sorted(candidates, key=lambda entry: -entry.id)
    embedder = default_embedder()
    if embedder and len(entries) > RECENT:  # embedding takes milliseconds for each text
        older = Retriever(map(searchable, entries[RECENT:])).search(task, max(_BY_WORDS, limit))
        entries = entries[:RECENT] + [entries[RECENT + hit.index] for hit in older]
    hits = Retriever(map(_form, entries), embedder).search(task, len(entries))
    hits.sort(key=lambda hit: -hit.score * (0.75 + _success_rate(entries[hit.index]) / 2))
    asked, best = set(query_terms(task)), dict[str, Remembered]()
    for hit in hits:
        entry = entries[hit.index]
        if len(best) < limit and (
            hit.coverage >= _MIN_OVERLAP or hit.similarity >= RELATED or _is_within(entry, asked)
        ):
            best.setdefault(identity(entry) + entry.text, entry)
    return list(best.values())


def _form(entry: Remembered) -> str:
    """Without the values that its queries quote: a task of its kind beats one on its subject."""
    text = searchable(entry)
    for argument in (one for move in entry.moves for one in move.call.args.values()):
        for value in _QUOTED.findall(argument) if isinstance(argument, str) else ():
            text = re.sub(rf"\b{re.escape(value)}\b", "", text, flags=re.I)
    return text


def _success_rate(entry: Remembered) -> float:
    return (entry.helped + 1) / (entry.helped + entry.harmed + 2)


def _is_within(entry: Remembered, asked: set[str]) -> bool:
    """A short lesson covers little of a long task, so overlap is also measured the other way."""
    own = set(terms(searchable(entry)))
    return len(own & asked) >= _MIN_OVERLAP * max(len(own), 1)
