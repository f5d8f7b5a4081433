"""An in-memory index of short texts, such as tool descriptions or memories."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bethink.retrieval.embeddings import Embedder
from bethink.retrieval.terms import is_english, query_terms, terms
from bethink.retrieval.vocabulary import Vocabulary

SIMILARITY_WEIGHT = 1.0
"""Of cosine similarity against `bm25`. Chosen with benchmarks/retrieval.py."""
RELATED = 0.3
"""The similarity below which the default model's matches are mostly chance."""
_VARIANT_WEIGHT = 0.7  # of another form of a query's word, against the word itself


def bm25(count: int, relative_length: float) -> float:
    """A term's weight in a text, from 0 to 1, before its IDF (k1 = 1.2, b = 0.5)."""
    return count / (count + 0.6 * (1 + relative_length))


def idf(matching: int, total: int) -> float:
    return math.log((total + 1) / (matching + 0.5))


@dataclass(frozen=True)
class Hit:
    index: int
    """The text's position in what the retriever was given."""
    score: float
    coverage: float
    """The share of the query's terms, weighted by IDF, that the text holds."""
    similarity: float
    """The cosine similarity of text and query; 0 without an embedder."""


class Retriever:
    """Ranks by BM25, plus similarity of meaning if given an embedder. Immutable and thread-safe."""

    def __init__(self, texts: Iterable[str], embedder: Embedder | None = None) -> None:
        texts = list(texts)
        counts = [Counter(terms(text)) for text in texts]
        mean_length = (sum(map(Counter.total, counts)) + 1) / (len(texts) + 1)
        self._size = len(texts)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for index, count in enumerate(counts):
            length = count.total() / mean_length
            for term, times in count.items():
                self._postings[term][index] = bm25(times, length)
        self._vocabulary = Vocabulary(
            term
            for text, count in zip(texts, counts, strict=True)
            if not is_english(text)
            for term in count
        )
        self._embedder = embedder
        self._vectors = embedder.embed(texts) if embedder and texts else None

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The best texts first; ties keep their order. Without an embedder each shares a word."""
        by_words, coverage = self._match(query)
        similarity: dict[int, float] = {}
        if self._embedder and self._vectors is not None and self._embedder.supports(query):
            similarity = dict(
                enumerate((self._vectors @ self._embedder.embed([query])[0]).tolist())
            )
        scores = {
            index: by_words.get(index, 0) + SIMILARITY_WEIGHT * similarity.get(index, 0)
            for index in similarity or by_words
        }
        best = heapq.nsmallest(limit, scores, key=lambda index: (-scores[index], index))
        return [Hit(i, scores[i], coverage.get(i, 0), similarity.get(i, 0)) for i in best]

    def _match(self, query: str) -> tuple[dict[int, float], dict[int, float]]:
        """Each text's BM25 score and coverage, as shares of the query's total IDF."""
        matches = [self._texts_with(term) for term in dict.fromkeys(query_terms(query))]
        total = sum(idf(len(texts), self._size) for texts in matches)
        scores: dict[int, float] = defaultdict(float)
        coverage: dict[int, float] = defaultdict(float)
        for texts in matches:
            share = idf(len(texts), self._size) / total
            for index, weight in texts.items():
                scores[index] += share * weight
                coverage[index] += share
        return scores, coverage

    def _texts_with(self, term: str) -> dict[int, float]:
        found = dict(self._postings.get(term, {}))
        for variant in self._vocabulary.variants(term):
            for index, weight in self._postings[variant].items():
                found[index] = max(found.get(index, 0), _VARIANT_WEIGHT * weight)
        return found
