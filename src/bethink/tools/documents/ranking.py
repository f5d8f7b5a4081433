"""Rank passages for a query, and suggest which to read next.

A question of several hops is rarely answered by the passages that resemble it most. The next
passage is one that holds what the task asks and nothing shown so far does, and that is tied by
a name to what was shown. Each score is a weighted sum of such features, in log-odds.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bethink.core.messages import digest
from bethink.retrieval import terms as search_terms
from bethink.retrieval.retriever import RELATED, SIMILARITY_WEIGHT, bm25
from bethink.tools.documents.index import Index
from bethink.tools.documents.passages import Passage

# Fitted by benchmarks/fit_ranking.py. The order is that of `lead_features`.
LEAD_WEIGHTS = (6.1, 21.5, 6.1, 4.9, 2.5, 2.7, 0.9, 1.3, -0.4)
NO_LEAD = (4.8, 9.1)
"""The score of "nothing more is needed", after one passage and after several."""
_SCALE = 32  # from a share of the query to log-odds
_MIN_COVERAGE = 0.2  # the share of a query that a passage must hold
_MIN_COVERAGE_NOT_ENGLISH = 0.05  # only English function words are left out of a query


class Text:
    """The terms and page names in a query, a task or the passages shown."""

    def __init__(self, index: Index, text: str) -> None:
        terms = search_terms.query_terms(text[:4000])
        self.digest = digest(text)[:8]
        self.terms = set(terms)
        # In text that has no capitals, any word may be part of a name.
        self.proper = set(search_terms.proper_terms(text[:4000])) or self.terms
        self.names = {n for n in index.names_in(terms) if self.proper.intersection(n.split())}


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

    def leads(self, shown: Sequence[Passage]) -> list[tuple[Passage, float]]:
        """Unseen passages, best first, each with the probability that it is needed next."""
        scores = {
            passage: math.exp(
                sum(w * feature for w, feature in zip(LEAD_WEIGHTS, features, strict=True))
            )
            for passage, features in self.lead_features(shown).items()
        }
        total = sum(scores.values()) + math.exp(NO_LEAD[len(shown) > 1])
        return sorted(((p, score / total) for p, score in scores.items()), key=lambda x: -x[1])

    def partly_named_pages(self, shown: Sequence[Passage]) -> list[Passage]:
        """Pages that the task names only in part, as "Beethoven", where just one page fits."""
        seen = {term for passage in shown for term in passage.counts}
        found = []
        for term in sorted(self.task.proper - seen)[:8]:
            holders = [p for p in self.index.matching([term], 5) if term in p.name.split()]
            if len({passage.title for passage in holders}) == 1 and holders[0].name.endswith(term):
                found.append(holders[0])
        return found

    def lead_features(self, shown: Sequence[Passage]) -> dict[Passage, tuple[float, ...]]:
        task, seen = self.task, Text(self.index, "\n".join(p.text for p in shown))
        subjects = {term for passage in shown for term in passage.title_terms.split()}
        missing = task.terms - seen.terms - subjects
        new_names = seen.proper - task.terms - subjects
        found = [
            *self.index.matching(task.terms, 20),
            *self.index.matching(missing, 8),
            *self.index.matching(sorted(new_names, key=self._by_idf)[:16], 10),
            *self._named(task.names | seen.names),
        ]
        whole = self._weight(task.terms)

        def features(passage: Passage) -> tuple[float, ...]:
            name = set(passage.name.split())
            new = 0 if name <= task.terms else self._specificity(name)
            body = f" {passage.text_terms} "
            back = (self._specificity(p.name.split()) for p in shown if f" {p.name} " in body)
            return (
                self._bm25(passage, task.terms) / whole,
                self._bm25(passage, missing) / whole,
                self._bm25(passage, task.terms - subjects) / whole,
                (passage.name in task.names) * self._specificity(name),
                (passage.name in seen.names) * new,
                (self._weight(name & seen.proper) / self._weight(name)) ** 2 * new,
                max(back, default=0),
                min(1, self._bm25(passage, new_names) / (2 * self._max_idf)),
                any(passage.name == other.name for other in shown),
            )

        return {passage: features(passage) for passage in _unique(found) if passage not in shown}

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

    def _by_idf(self, term: str) -> tuple[float, str]:
        return -self.index.idf(term), term

    def _named(self, names: Iterable[str]) -> list[Passage]:
        return [passage for name in sorted(names) for passage in self.index.named(name)]


def _unique(passages: Iterable[Passage]) -> list[Passage]:
    return list({passage.key: passage for passage in passages}.values())
