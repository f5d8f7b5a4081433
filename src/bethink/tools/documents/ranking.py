"""Rank passages for a query, by its words, the pages that it names, and its meaning."""

import heapq
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from bethink.core.messages import digest
from bethink.retrieval import terms as search_terms
from bethink.retrieval.retriever import RELATED, SIMILARITY_WEIGHT, bm25
from bethink.tools.documents.index import Index
from bethink.tools.documents.passages import Passage

_SCALE = 32  # of a match with the whole query
_MIN_COVERAGE = 0.2  # the share of a query that a passage must hold
_MIN_COVERAGE_NOT_ENGLISH = 0.05  # only English function words are left out of a query


class Text:
    """The terms and page names in a query or a task."""

    def __init__(self, index: Index, text: str) -> None:
        terms = search_terms.query_terms(text[:4000])
        self.digest = digest(text)[:8]
        self.terms = set(terms)
        # In text that has no capitals, any word may be part of a name.
        proper = set(search_terms.proper_terms(text[:4000])) or self.terms
        self.names = {n for n in index.names_in(terms) if proper.intersection(n.split())}


@dataclass(frozen=True)
class Ranking:
    index: Index
    task: Text

    def answers(self, query: str, shown: Collection[str]) -> list[Passage]:
        """Passages that match the query, best first. The task breaks ties that the query leaves."""
        asked, name = Text(self.index, query), search_terms.name(query)
        forms = [self.index.forms(term) for term in sorted(asked.terms)]
        asked.terms = set().union(*forms)
        similarity = self.index.similarities(query)
        titled = self.index.named(name, 200) if name else []
        found = [*titled, *self.index.matching(asked.terms, 20), *self._named(asked.names)]
        found += [p for p in self.index.matching(self.task.terms, 20) if asked.terms & {*p.counts}]
        found += self.index.by_keys(heapq.nlargest(10, similarity, key=similarity.__getitem__))

        def is_match(passage: Passage) -> bool:
            needed = _MIN_COVERAGE if passage.is_english else _MIN_COVERAGE_NOT_ENGLISH
            return (
                self._coverage(passage, forms) >= needed
                or similarity.get(passage.key, 0) >= RELATED
            )

        def score(passage: Passage) -> tuple[bool, bool, float]:
            fit = self._relevance(passage, asked) + self._relevance(passage, self.task)
            fit += _SCALE * SIMILARITY_WEIGHT * similarity.get(passage.key, 0)
            is_title = passage.name == name != "" and passage.key not in shown
            is_exact = is_title and "(" in query and passage.title.lower() == query.lower().strip()
            return is_exact, is_title, fit - 10 * (passage.key in shown)

        return sorted(filter(is_match, _unique(found)), key=score, reverse=True)

    def _coverage(self, passage: Passage, query: list[set[str]]) -> float:
        """The share of the query's words, weighted by IDF, that the passage holds in some form."""
        weights = [min(map(self.index.idf, forms)) for forms in query]
        held = (w for w, forms in zip(weights, query, strict=True) if forms & passage.counts.keys())
        return math.fsum(held) / (math.fsum(weights) + 1e-9)

    def _relevance(self, passage: Passage, text: Text) -> float:
        named = (passage.name in text.names) * self._specificity(passage.name.split())
        return _SCALE * self._bm25(passage, text.terms) / self._weight(text.terms) + 3.5 * named

    def _bm25(self, passage: Passage, terms: set[str]) -> float:
        """Scaled so that a term adds at most its idf."""
        counts = passage.counts
        length = len(passage.text_terms) / self.index.mean_length
        held = sorted(terms.intersection(counts))  # a fixed order gives a fixed rounding
        return sum(self.index.idf(t) * bm25(counts[t], length) for t in held)

    def _weight(self, terms: Iterable[str]) -> float:
        return math.fsum(map(self.index.idf, terms)) + 1e-9

    def _specificity(self, name: Iterable[str]) -> float:
        """From 0, for a name made of everyday words, to 1."""
        return min(1, self._weight(name) / self._max_idf)

    @property
    def _max_idf(self) -> float:
        return math.log(self.index.size + 1)

    def _named(self, names: Iterable[str]) -> list[Passage]:
        return [passage for name in sorted(names) for passage in self.index.named(name)]


def _unique(passages: Iterable[Passage]) -> list[Passage]:
    return list({passage.key: passage for passage in passages}.values())
