"""The tables of a SQLite store, and the upgrade from each format to the next."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from bethink.journal import format1
from bethink.journal.memories import upgrade_memories

APPLICATION = int.from_bytes(b"BTHK")

_FORMAT_1 = f"""
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
    epoch INTEGER NOT NULL, follows TEXT
);
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY, run INTEGER NOT NULL, at REAL NOT NULL, path TEXT NOT NULL,
    digest TEXT NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL, checksum INTEGER NOT NULL
);
CREATE INDEX entries_by_run ON entries (run);
PRAGMA application_id = {APPLICATION}
"""
# Renaming `epoch` stops the writes of any older process that is still connected, which would
# leave the new columns wrong.
_FORMAT_2 = """
ALTER TABLE runs RENAME epoch TO lease;
ALTER TABLE runs ADD started REAL;
ALTER TABLE runs ADD parent TEXT;
ALTER TABLE runs ADD conversation TEXT;
ALTER TABLE runs ADD status TEXT;
ALTER TABLE runs ADD model TEXT;
ALTER TABLE runs ADD cause TEXT;
ALTER TABLE runs ADD failed_tools TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD outcome TEXT;
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_conversation ON runs (conversation);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_follows ON runs (follows) WHERE follows IS NOT NULL;
CREATE TABLE run_tags (tag TEXT, run INTEGER, PRIMARY KEY (tag, run)) WITHOUT ROWID;
CREATE INDEX tags_by_run ON run_tags (run);
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, conversation TEXT,
    key TEXT NOT NULL, identity TEXT
);
CREATE INDEX calls_by_key ON calls (conversation, key);
CREATE INDEX calls_by_identity ON calls (conversation, identity);
CREATE INDEX calls_by_run ON calls (run);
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
);
ALTER TABLE memories ADD world TEXT NOT NULL DEFAULT '';
CREATE INDEX memories_by_world ON memories (name, world);
CREATE INDEX memories_by_kind ON memories (name, kind);
PRAGMA user_version = 2
"""


@dataclass(frozen=True)
class SqliteTables:
    db: sqlite3.Connection

    def upgrade(self, version: int) -> None:
        """Call it in a transaction. An empty file has version 0."""
        if version < 1:
            self._script(_FORMAT_1)
        if version < 2:
            self._script(_FORMAT_2)
            format1.index_runs(self)
            upgrade_memories(self)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.db.execute(query, values).fetchall()

    def many(self, query: str, rows: Iterable[Sequence[object]]) -> None:
        self.db.executemany(query, rows)

    def format(self) -> int:
        return int(self.rows("PRAGMA user_version")[0][0])

    def has_memories(self) -> bool:
        return self.format() > 1 or bool(self.rows("PRAGMA table_info(memories)"))

    def newest(self, tokens: Sequence[str], limit: int) -> list[int]:
        matching = "SELECT rowid FROM memory_index(?) ORDER BY rowid DESC LIMIT ?"
        return [id for (id,) in self.rows(matching, " ".join(tokens), limit)]

    def index(self, id: int, tokens: str) -> None:
        self.rows("INSERT INTO memory_index (rowid, tokens) VALUES (?, ?)", id, tokens)

    def unindex(self, id: int, tokens: str) -> None:
        removal = "INSERT INTO memory_index (memory_index, rowid, tokens) VALUES ('delete', ?, ?)"
        self.rows(removal, id, tokens)

    def _script(self, statements: str) -> None:
        for statement in statements.split(";"):  # `executescript` would end the transaction
            self.db.execute(statement)
