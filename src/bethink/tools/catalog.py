"""Finds the tools that suit a request among many."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from bethink.core.tool import Tool
from bethink.retrieval import Embedder, Retriever

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")
_MAX_QUERY = 4000  # characters


def search(tools: Sequence[Tool], query: str, limit: int, embedder: Embedder | None) -> list[Tool]:
    """Tools that the query names come first, and then the best matches. It blocks."""
    if len(query) > _MAX_QUERY:  # a request is usually before or after a pasted document
        query = f"{query[: _MAX_QUERY // 2]} {query[-_MAX_QUERY // 2 :]}"
    words = {word.strip(".-") for word in re.findall(r"[\w.-]+", query)}
    # A name such as "search" is an ordinary word, unless it is the whole query.
    named = [
        t for t in tools if t.name in words and (len(words) == 1 or _WORD_BREAK.search(t.name))
    ]
    hits = _retriever(tuple(map(search_text, tools)), embedder).search(query, limit)
    return list(dict.fromkeys([*named, *(tools[hit.index] for hit in hits)]))[:limit]


def search_text(tool: Tool) -> str:
    return f"{_WORD_BREAK.sub(' ', tool.name)}: {tool.description}"


def definition(tool: Tool) -> str:
    return json.dumps(tool.definition, ensure_ascii=False)


@lru_cache(maxsize=8)
def _retriever(texts: tuple[str, ...], embedder: Embedder | None) -> Retriever:
    return Retriever(texts, embedder)
