"""Inflections and compounds in Latin-script languages other than English.

A short query does not reveal its language, so no stemmer can be chosen for it. Instead each of
its terms is matched against the terms that the indexed texts really hold.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

_ENDINGS = ("", *"a e i n o s u y x as em en er es et om os ow ach ami ern ene nen".split())  # noqa: SIM905
_MIN_PART = 4  # letters in a stem, and in each part of a compound
_MAX_COMPOUNDS = 12  # for each stem, so that a common one does not swamp the query


class Vocabulary:
    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = {term for term in terms if _is_latin_word(term)}
        self._forward = sorted(self._terms)
        self._backward = sorted(term[::-1] for term in self._terms)

    def variants(self, term: str) -> set[str]:
        """Other forms of the term, the compounds that hold it, and its own parts."""
        if not (self._terms and _is_latin_word(term)):
            return set()
        forms = set(_forms(term))
        found = forms & self._terms
        for stem in _stems(term):
            found.update(_longer(self._forward, stem))
        for form in forms:
            found.update(word[::-1] for word in _longer(self._backward, form[::-1]))
        for cut in range(_MIN_PART, len(term) - _MIN_PART + 1):
            found |= self._terms.intersection([*_forms(term[:cut]), *_forms(term[cut:])])
        return found - {term}


def _is_latin_word(term: str) -> bool:
    return _MIN_PART <= len(term) <= 64 and term.isalpha() and max(term) < "\u0250"


def _stems(word: str) -> set[str]:
    stems = (word.removesuffix(ending) for ending in _ENDINGS)
    return {stem for stem in stems if len(stem) >= _MIN_PART}


def _forms(word: str) -> Iterator[str]:
    return (stem + ending for stem in _stems(word) for ending in _ENDINGS)


def _longer(ordered: list[str], start: str) -> Iterator[str]:
    """The words that are `start` followed by another part."""
    following = (ordered[at] for at in range(bisect_left(ordered, start), len(ordered)))
    matching = takewhile(lambda word: word.startswith(start), following)
    return islice((w for w in matching if len(w) >= len(start) + _MIN_PART), _MAX_COMPOUNDS)
