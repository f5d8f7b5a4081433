"""The embeddings of an index's passages, kept in the index's file."""

import sqlite3

import numpy as np

from bethink.retrieval import Embedder
from bethink.tools.documents import lines

_BATCH = 64  # passages for each commit, so an interrupted run keeps most of its work


class Vectors:
    """A snapshot. Making one embeds the passages that are new, and drops those that are gone."""

    def __init__(self, db: sqlite3.Connection, embedder: Embedder) -> None:
        self._embedder, model = embedder, [embedder.name]
        db.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")
        missing = db.execute(
            "SELECT DISTINCT key, title, text FROM passages"
            " WHERE key NOT IN (SELECT key FROM vectors WHERE model = ?)",
            model,
        ).fetchall()
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            texts = [f"{title}. " + lines.join(text.split("\n")) for _, title, text in batch]
            made = zip(batch, embedder.embed(texts), strict=True)
            new = [(*model, key, vector.tobytes()) for (key, *_), vector in made]
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", new)
        rows = db.execute(
            "SELECT key, vector FROM vectors WHERE model = ? ORDER BY key", model
        ).fetchall()
        self._keys = [key for key, _ in rows]
        self._flat = np.frombuffer(b"".join(vector for _, vector in rows), np.float32)

    def similarities(self, query: str) -> dict[str, float]:
        """The cosine similarity of the query to each passage, by key."""
        if not (self._keys and self._embedder.supports(query)):
            return {}
        scores = self._flat.reshape(len(self._keys), -1) @ self._embedder.embed([query])[0]
        return dict(zip(self._keys, scores.tolist(), strict=True))
