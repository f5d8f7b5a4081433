"""The tables of memories in SQLite, with a full-text index."""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bethink.journal.memories import MemoryTables
from bethink.journal.sqlite.database import Database

T = TypeVar("T")

_SCHEMA = """
CREATE TABLE IF NOT EXISTS memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, identity TEXT NOT NULL,
    text TEXT NOT NULL, task TEXT NOT NULL, kind TEXT NOT NULL, moves TEXT NOT NULL,
    run TEXT NOT NULL, helped INTEGER NOT NULL, harmed INTEGER NOT NULL, tokens TEXT NOT NULL,
    UNIQUE (name, identity)
);
CREATE TABLE IF NOT EXISTS memory_credits (name, run, PRIMARY KEY (name, run)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS memory_counts (token PRIMARY KEY, count) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS memory_index USING fts5 (
    tokens, content = '', detail = none, columnsize = 0, tokenize = ascii
)"""


class SqliteBackend:
    """The tables are made by the first entry, so a store that has only runs needs none."""

    def __init__(self, database: Database) -> None:
        self._database, self._is_ready = database, False

    async def read(self, work: Callable[[MemoryTables], list[T]]) -> list[T]:
        def if_any(db: sqlite3.Connection) -> list[T]:
            has_tables = self._is_ready or db.execute("PRAGMA table_info(memories)").fetchall()
            return work(_Tables(db)) if has_tables else []

        return self._database.read(if_any)

    async def write(self, work: Callable[[MemoryTables], T]) -> T:
        with self._database.transaction() as db:
            for statement in () if self._is_ready else _SCHEMA.split(";"):
                db.execute(statement)
            result = work(_Tables(db))
        self._is_ready = True
        return result

    def forget(self) -> None:
        self._database.purge()


@dataclass(frozen=True)
class _Tables:
    db: sqlite3.Connection

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.db.execute(query, values).fetchall()

    def newest(self, tokens: Sequence[str], limit: int) -> list[int]:
        matching = "SELECT rowid FROM memory_index(?) ORDER BY rowid DESC LIMIT ?"
        return [id for (id,) in self.rows(matching, " ".join(tokens), limit)]

    def index(self, id: int, tokens: str) -> None:
        self.rows("INSERT INTO memory_index (rowid, tokens) VALUES (?, ?)", id, tokens)

    def unindex(self, id: int, tokens: str) -> None:
        removal = "INSERT INTO memory_index (memory_index, rowid, tokens) VALUES ('delete', ?, ?)"
        self.rows(removal, id, tokens)
