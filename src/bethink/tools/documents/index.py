"""A persistent full-text index of a folder's passages, which follows changes to the files."""

import difflib
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from bethink.core.errors import SetupError
from bethink.core.messages import digest, encodable
from bethink.core.text import shorten
from bethink.retrieval import Embedder, retriever
from bethink.retrieval.terms import terms as terms_of
from bethink.retrieval.vocabulary import Vocabulary
from bethink.tools.decoding import UnreadableError
from bethink.tools.documents.formats import Page
from bethink.tools.documents.passages import Passage, passages
from bethink.tools.documents.scanning import Scanner

if TYPE_CHECKING:
    from bethink.tools.documents.vectors import Vectors

FORMAT = 2  # part of the file's name: an index is only a cache, so a new format starts afresh
_MAX_NAME_TERMS = 8

_FIELDS = [field.name for field in fields(Passage)]
_COLUMNS = ", ".join(_FIELDS)
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, unread TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, {_COLUMNS});
CREATE TABLE IF NOT EXISTS vectors (model, key, vector, PRIMARY KEY (model, key));
CREATE INDEX IF NOT EXISTS passages_by_key ON passages (key);
CREATE INDEX IF NOT EXISTS passages_by_file ON passages (file, title);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    title_terms, text_terms, content = passages, content_rowid = id, tokenize = ascii
);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (words, row);
"""


class Index:
    """Not thread-safe. Several processes may share its file."""

    def __init__(self, scanner: Scanner, cache: Path) -> None:
        self._scanner, root = scanner, str(scanner.root)
        self.size = 0
        self.mean_length = 1.0
        self._skipped: dict[str, tuple[str, str]] = {}
        self._version = (-1, -1)
        self._vocabulary = Vocabulary(())
        self._vectors: Vectors | None = None
        self.partly_read: dict[str, str] = {}
        self._count = lru_cache(maxsize=100_000)(self._query_count)
        self._match = lru_cache(maxsize=64)(self._best)  # each search asks about the same task
        path = cache / f"{digest(FORMAT, root, scanner.encoding)}.db"
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            for old in cache.glob(f"{digest(1, root)}.db*"):  # format 1 may hold credentials
                old.unlink(missing_ok=True)
            try:
                self._db = _connect(path)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:  # damaged
                path.unlink()
                self._db = _connect(path)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"cannot keep an index in {cache}: {error}") from error

    @property
    def skipped(self) -> dict[str, str]:
        return self.partly_read | {name: why for name, (_, why) in self._skipped.items()}

    def close(self) -> None:
        self._db.close()

    def refresh(self) -> float:
        """Read new and changed files, and drop deleted ones. Returns the scan's seconds."""
        started = time.monotonic()
        found = self._scanner.scan()
        seconds = time.monotonic() - started
        known = dict(self._db.execute("SELECT path, stamp FROM files"))
        stamps = {name: stamp for name, (stamp, _) in found.items()}
        self._skipped = {n: skip for n, skip in self._skipped.items() if stamps.get(n) == skip[0]}
        for name in known.keys() - found.keys():
            self._replace(name, None, [])
        for name, (stamp, path) in found.items():
            if known.get(name) != stamp and name not in self._skipped:
                try:
                    self._replace(name, stamp, self._scanner.read(path))
                except UnreadableError as error:
                    self._skipped[name] = (stamp, str(error))
                    self._replace(name, None, [])
        self._update_statistics()
        return seconds

    def embed_with(self, embedder: Embedder) -> None:
        """Call after each refresh, for `similarities` to have a result."""
        from bethink.tools.documents.vectors import Vectors

        if self._vectors is None:
            self._vectors = Vectors(self._db, embedder)
            self._version = (self._db.total_changes, self._version[1])

    def similarities(self, query: str) -> dict[str, float]:
        return self._vectors.similarities(query) if self._vectors else {}

    def forms(self, term: str) -> set[str]:
        """The terms that count as this one: its variants, and itself unless only they occur."""
        variants = self._vocabulary.variants(term)
        return variants if variants and not self._count(term) else {term, *variants}

    def matching(self, terms: Collection[str], limit: int) -> list[Passage]:
        """The best passages by BM25 for any of these terms."""
        # The commonest terms cost nearly all of a query's time and hardly change its result.
        present = (term for term in terms if self._count(term))
        rarest = sorted(present, key=lambda term: (-self.idf(term), term))[:24]
        selective = [term for term in rarest if self.idf(term) > 2.5] or rarest
        return self._match(" OR ".join(f'"{term}"' for term in selective), limit) if rarest else []

    def names_in(self, terms: list[str]) -> set[str]:
        """The page names that occur in these terms. The longest match wins."""
        spans = [
            (start, end, " ".join(terms[start:end]))
            for start in range(len(terms))
            for end in range(min(len(terms), start + _MAX_NAME_TERMS), start, -1)
        ]
        query = "SELECT DISTINCT name FROM passages WHERE name IN (SELECT value FROM json_each(?))"
        known = {row[0] for row in self._db.execute(query, [json.dumps([s[2] for s in spans])])}
        names, covered = set(), 0
        for _, end, name in spans:
            if name in known and end > covered:
                names.add(name)
                covered = end
        return names

    def named(self, name: str, limit: int = 10) -> list[Passage]:
        return self._select("WHERE name = ? ORDER BY id LIMIT ?", name, limit)

    def by_keys(self, keys: Collection[str]) -> list[Passage]:
        return self._select("WHERE key IN (SELECT value FROM json_each(?))", json.dumps([*keys]))

    def page(self, file: str, title: str) -> list[Passage]:
        return self._select("WHERE file = ? AND title = ? ORDER BY id", file, title)

    def similar_titles(self, query: str) -> list[str]:
        """Titles spelt much like the query."""
        if self.size <= 500:
            near = self._select("")
        else:
            starts = [f'title_terms: "{term[:3]}"*' for term in terms_of(query)[:8]]
            near = self._match(" OR ".join(starts), 500) if starts else []
        titles = {passage.title.lower(): passage.title for passage in near}
        return [titles[t] for t in difflib.get_close_matches(query.lower(), titles, 5, 0.45)]

    def idf(self, term: str) -> float:
        return retriever.idf(self._count(term), self.size)

    def _query_count(self, term: str) -> int:
        row = self._db.execute("SELECT doc FROM vocabulary WHERE term = ?", [term]).fetchone()
        return row[0] if row else 0

    def _best(self, query: str, limit: int) -> list[Passage]:
        best = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words, 3, 1) LIMIT ?"
        return self._select(f"WHERE id IN ({best})", query, limit)

    def _select(self, where: str, *values: object) -> list[Passage]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM passages {where}", values)
        return [Passage(*row) for row in rows]

    def _replace(self, file: str, stamp: str | None, pages: list[Page]) -> None:
        rows = [attrgetter(*_FIELDS)(one) for page in pages for one in passages(file, page)]
        terms = "id, title_terms, text_terms FROM passages WHERE file = ?"
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            forget = "INSERT INTO words (words, rowid, title_terms, text_terms) SELECT 'delete',"
            db.execute(f"{forget} {terms}", [file])
            db.execute("DELETE FROM passages WHERE file = ?", [file])
            db.execute("DELETE FROM files WHERE path = ?", [file])
            slots = ", ".join("?" * len(_FIELDS))
            db.executemany(f"INSERT INTO passages ({_COLUMNS}) VALUES ({slots})", rows)
            db.execute(f"INSERT INTO words (rowid, title_terms, text_terms) SELECT {terms}", [file])
            if stamp:
                db.execute("INSERT INTO files VALUES (?, ?, ?)", [file, stamp, _unread(pages)])

    def _update_statistics(self) -> None:
        version = (self._db.total_changes, self._db.execute("PRAGMA data_version").fetchone()[0])
        if version != self._version:
            self._version = version
            query = "SELECT count(*), coalesce(avg(length(text_terms)), 0) + 1 FROM passages"
            self.size, self.mean_length = self._db.execute(query).fetchone()
            self.partly_read = dict(
                self._db.execute("SELECT path, unread FROM files WHERE unread != ''")
            )
            others = self._db.execute(
                "SELECT title_terms || ' ' || text_terms FROM passages WHERE NOT is_english"
            )
            self._vocabulary = Vocabulary({term for (text,) in others for term in text.split()})
            self._vectors = None
            self._count.cache_clear()
            self._match.cache_clear()


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
    db.executescript(_SCHEMA)
    return db


def _unread(pages: list[Page]) -> str:
    places = defaultdict(list)
    for page in pages:
        if page.unread:
            places[page.unread].append(page.place)
    notes = (
        ": ".join(filter(None, (shorten(", ".join(at), 200), why))) for why, at in places.items()
    )
    return encodable(f"was read only in part ({'; '.join(notes)})") if places else ""
