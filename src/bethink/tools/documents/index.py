"""A persistent full-text index of a folder's passages, which follows changes to the files."""

import difflib
import json
import math
import os
import sqlite3
import textwrap
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from bethink.core import words
from bethink.core.errors import SetupError, ToolError
from bethink.core.messages import digest, encodable
from bethink.tools.decoding import UnreadableError
from bethink.tools.documents.formats import Page, read_pages
from bethink.tools.folder import Folder, OutsideFolderError, PrivateFileError

FORMAT = 2  # part of the file's name: an index is only a cache, so a new format starts afresh
PASSAGE_LENGTH = 1000
_MAX_NAME_TERMS = 8
_IGNORED = {"node_modules", "__pycache__", "Thumbs.db", "desktop.ini"}

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, key, file, place, title, text, name, title_terms, text_terms
);
CREATE INDEX IF NOT EXISTS passages_by_key ON passages (key);
CREATE INDEX IF NOT EXISTS passages_by_file ON passages (file, title);
CREATE INDEX IF NOT EXISTS passages_by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    title_terms, text_terms, content = passages, content_rowid = id, tokenize = ascii
);
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab (words, row);
"""
_COLUMNS = "key, file, place, title, text, name, title_terms, text_terms"


@dataclass(frozen=True)
class Passage:
    key: str
    """A digest of the content, so it is stable when other passages change."""
    file: str
    place: str
    title: str
    text: str
    name: str
    title_terms: str
    text_terms: str

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each term occurs. One in the title counts twice."""
        return Counter(self.text_terms.split() + self.title_terms.split() * 2)


class Index:
    """Not thread-safe. Several processes may share its file."""

    def __init__(self, root: Path, cache: Path) -> None:
        self.root = root
        self._folder = Folder(root if root.is_dir() else root.parent)
        self.size = 0
        self.mean_length = 1.0
        self._skipped: dict[str, tuple[str, str]] = {}
        self._version: object = None
        self.idf = lru_cache(maxsize=100_000)(self._idf)
        self._match = lru_cache(maxsize=64)(self._best)  # each search asks about the same task
        path = cache / f"{digest(FORMAT, str(root))}.db"
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            for older in range(1, FORMAT):  # it may hold what is now passed over as private
                for stale in cache.glob(f"{digest(older, str(root))}.db*"):
                    stale.unlink(missing_ok=True)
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
        return {name: why for name, (_, why) in self._skipped.items()}

    def close(self) -> None:
        self._db.close()

    def refresh(self) -> float:
        """Read new and changed files, and drop deleted ones. Returns the scan's seconds."""
        started = time.monotonic()
        found = dict(self._files())
        looking = time.monotonic() - started
        known = dict(self._db.execute("SELECT path, stamp FROM files"))
        stamps = {name: stamp for name, (stamp, _) in found.items()}
        self._skipped = {n: skip for n, skip in self._skipped.items() if stamps.get(n) == skip[0]}
        for name in known.keys() - found.keys():
            self._replace(name, None, [])
        for name, (stamp, path) in found.items():
            if known.get(name) != stamp and name not in self._skipped:
                try:
                    self._replace(name, stamp, self._read(path))
                except UnreadableError as error:
                    self._skipped[name] = (stamp, str(error))
                    self._replace(name, None, [])
        self._update_statistics()
        return looking

    def matching(self, terms: Collection[str], limit: int) -> list[Passage]:
        """The best passages by BM25 for any of these terms."""
        # The commonest terms cost nearly all of a query's time and hardly change its result.
        rarest = sorted(terms, key=lambda term: (-self.idf(term), term))[:24]
        selective = [term for term in rarest if self.idf(term) > 2.5] or rarest
        return self._match(" OR ".join(f'"{term}"' for term in selective), limit) if terms else []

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
            starts = [f'title_terms: "{term[:3]}"*' for term in words.terms(query)[:8]]
            near = self._match(" OR ".join(starts), 500) if starts else []
        titles = {passage.title.lower(): passage.title for passage in near}
        return [titles[t] for t in difflib.get_close_matches(query.lower(), titles, 5, 0.45)]

    def _idf(self, term: str) -> float:
        row = self._db.execute("SELECT doc FROM vocabulary WHERE term = ?", [term]).fetchone()
        return math.log((self.size + 1) / ((row[0] if row else 0) + 0.5))

    def _best(self, query: str, limit: int) -> list[Passage]:
        best = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words, 3, 1) LIMIT ?"
        return self._select(f"WHERE id IN ({best})", query, limit)

    def _select(self, where: str, *values: object) -> list[Passage]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM passages {where}", values)
        return [Passage(*row) for row in rows]

    def _read(self, path: Path) -> list[Page]:
        try:
            target = self._folder.locate(str(path))
            if target.name != path.name and self._folder.holds_credentials(target):
                raise PrivateFileError(path.name)
            with self._folder.open(target) as file:
                return read_pages(file, path.name)
        except OutsideFolderError:
            raise UnreadableError("is a link that leads out of the folder") from None
        except PrivateFileError:
            raise UnreadableError("is a private key or a credential file") from None
        except ToolError:
            raise UnreadableError("is not an ordinary file") from None
        except OSError as error:
            raise UnreadableError(f"cannot be read: {error.strerror}") from None

    def _files(self) -> Iterator[tuple[str, tuple[str, Path]]]:
        single = self.root.is_file()
        for path in [self.root] if single else _walk(self.root):
            try:
                stat = path.stat()
                stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
                stamp += f" {digest(os.path.realpath(path))}" if path.is_symlink() else ""
            except OSError:
                stamp = "missing"  # a broken link: reading it says so
            name = path.name if single else path.relative_to(self.root).as_posix()
            yield encodable(name), (stamp, path)

    def _replace(self, file: str, stamp: str | None, pages: list[Page]) -> None:
        rows = [row for page in pages for row in _passages(file, page)]
        terms = "id, title_terms, text_terms FROM passages WHERE file = ?"
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            forget = "INSERT INTO words (words, rowid, title_terms, text_terms) SELECT 'delete',"
            db.execute(f"{forget} {terms}", [file])
            db.execute("DELETE FROM passages WHERE file = ?", [file])
            db.execute("DELETE FROM files WHERE path = ?", [file])
            db.executemany(f"INSERT INTO passages ({_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)", rows)
            db.execute(f"INSERT INTO words (rowid, title_terms, text_terms) SELECT {terms}", [file])
            if stamp:
                db.execute("INSERT INTO files VALUES (?, ?)", [file, stamp])

    def _update_statistics(self) -> None:
        version = (self._db.total_changes, self._db.execute("PRAGMA data_version").fetchone())
        if version != self._version:
            self._version = version
            query = "SELECT count(*), coalesce(avg(length(text_terms)), 0) + 1 FROM passages"
            self.size, self.mean_length = self._db.execute(query).fetchone()
            self.idf.cache_clear()
            self._match.cache_clear()


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
    db.executescript(_SCHEMA)
    return db


def _walk(root: Path) -> Iterator[Path]:
    def wanted(names: list[str]) -> list[str]:
        return sorted(n for n in names if n[0] not in ".~" and n not in _IGNORED)

    for folder, folders, files in os.walk(root):
        folders[:] = wanted(folders)
        # A linked folder is never entered. One that leads out is given, to be reported.
        links = (Path(folder, name) for name in folders if Path(folder, name).is_symlink())
        yield from (link for link in links if not link.resolve().is_relative_to(root))
        paths = (Path(folder, name) for name in wanted(files))
        yield from (path for path in paths if path.is_file() or not path.exists())  # not a pipe


def _passages(file: str, page: Page) -> Iterator[tuple[str, ...]]:
    title = " ".join(encodable(page.title).split())[:200]
    name, title_terms = words.name(title), " ".join(words.terms(title))
    for text in _split(encodable(page.text)):
        key = digest(file, title, text)
        yield key, file, page.place, title, text, name, title_terms, " ".join(words.terms(text))


def _split(text: str) -> Iterator[str]:
    """Passages of whole sentences, a line each. One ends at a heading, or a paragraph if it can."""
    held: list[str] = []
    length = 0
    for paragraph in text.split("\n"):
        parts = [
            part
            for sentence in words.sentences(paragraph)
            for part in ([sentence] if len(sentence) < 600 else textwrap.wrap(sentence, 600))
        ]
        crowded = paragraph.startswith("#") or length + len(paragraph) > PASSAGE_LENGTH
        for number, part in enumerate(parts):
            if length + len(part) > PASSAGE_LENGTH or (number == 0 and crowded and length > 150):
                yield "\n".join(held)
                held, length = [], 0
            held.append(part)
            length += len(part) + 1
    if held:
        yield "\n".join(held)
