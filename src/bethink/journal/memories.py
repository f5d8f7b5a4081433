"""Memories, in the same SQLite file as the runs."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from bethink.core.errors import SetupError
from bethink.core.memory import Remembered
from bethink.core.model import Move
from bethink.journal import relevance
from bethink.journal.database import Database

_RAREST = 8  # terms of a task that candidates are looked up by
_NEWEST = 30  # candidates from each look-up
_TASKS = 4000  # characters of the tasks that a lesson came from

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
_FIELDS = "text, task, kind, moves, run, helped, harmed, id, tokens"
_MOVES = TypeAdapter(tuple[Move, ...])


class SqliteMemories:
    def __init__(self, database: Database) -> None:
        self._database, self._is_ready = database, False

    async def names(self) -> dict[str, int]:
        return dict(self._read("SELECT name, count(*) FROM memories GROUP BY name"))

    async def entries(self, name: str) -> list[Remembered]:
        rows = self._read(f"SELECT {_FIELDS} FROM memories WHERE name = ? ORDER BY id", name)
        return [_entry(row) for row in rows]

    async def find(self, name: str, text: str, limit: int) -> list[Remembered]:
        """Ranking every match would take too long, so a few look-ups each give their newest."""
        tokens, size_token = relevance.tokens(name, text), _size_token(name)
        known = (
            "SELECT token, count FROM memory_counts WHERE token IN (SELECT value FROM json_each(?))"
        )
        counts = dict(self._read(known, json.dumps([*tokens, size_token])))
        size = counts.pop(size_token, 0)
        if not (rarest := sorted(counts, key=counts.__getitem__)[:_RAREST]):
            return []
        look_ups = {*rarest, *(" ".join(rarest[:count]) for count in (2, 3, 5, _RAREST))}
        matching = "SELECT rowid FROM memory_index(?) ORDER BY rowid DESC LIMIT ?"
        ids = {id for terms in look_ups for (id,) in self._read(matching, terms, _NEWEST)}
        wanted = f"SELECT {_FIELDS} FROM memories WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._read(f"{wanted} AND +name = ?", json.dumps([*ids]), name)
        asked = relevance.weights({token: counts.get(token, 0) for token in tokens}, size)
        scored = ((relevance.score(asked, r[-1].split(), e := _entry(r)), e) for r in rows)
        best = sorted(scored, key=lambda pair: (-pair[0], -pair[1].id))[:limit]
        return [entry for score, entry in best if score]

    async def add(self, name: str, entries: Sequence[Remembered]) -> list[int]:
        with self._writing() as db:
            return [_add(db, name, replace(entry, id=0)) for entry in entries]

    async def credit(self, name: str, run: str, ids: Sequence[int], helped: bool) -> None:
        with self._writing() as db:
            if db.execute(
                "INSERT OR IGNORE INTO memory_credits VALUES (?, ?)", [name, run]
            ).rowcount:
                for old in filter(None, (_take(db, name, "id", id) for id in ids)):
                    counts = old.helped + helped, old.harmed + (not helped)
                    _put(db, name, replace(old, helped=counts[0], harmed=counts[1]))

    async def edit(self, name: str, id: int, text: str) -> None:
        with self._writing() as db:
            _add(db, name, replace(_taken(db, name, id), text=text, helped=0, harmed=0))

    async def delete(self, name: str, ids: Sequence[int] | None) -> None:
        with self._writing() as db:
            if ids is None:
                ids = [id for (id,) in db.execute("SELECT id FROM memories WHERE name = ?", [name])]
                db.execute("DELETE FROM memory_credits WHERE name = ?", [name])
            for id in dict.fromkeys(ids):
                _taken(db, name, id)
        self._database.forget()

    def _read(self, query: str, *values: object) -> list[Any]:
        if not self._database.path.exists():
            return []
        with self._database.connection() as db:
            if not (self._is_ready or db.execute("PRAGMA table_info(memories)").fetchall()):
                return []
            return db.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """The tables are made by the first entry, so a store that has only runs needs none."""
        with self._database.writing() as db:
            for statement in () if self._is_ready else _SCHEMA.split(";"):
                db.execute(statement)
            yield db
        self._is_ready = True


def _add(db: sqlite3.Connection, name: str, new: Remembered) -> int:
    """A lesson is then recalled for both tasks. Of two examples, the shorter way is kept."""
    if old := _take(db, name, "identity", relevance.identity(new)):
        counts = {"helped": max(old.helped, new.helped), "harmed": max(old.harmed, new.harmed)}
        if old.retired and not (new.run or new.harmed):  # a person wants it back
            new = replace(new, id=old.id)
        elif new.kind == "lesson":
            tasks = old.task if new.task in old.task else f"{new.task}\n{old.task}".strip()
            new = replace(old, task=tasks[:_TASKS], **counts)  # type: ignore[arg-type]
        elif old.retired or len(new.moves) < len(old.moves):
            new = replace(new, id=old.id)
        else:
            new = replace(old, **counts)  # type: ignore[arg-type]
    return _put(db, name, new)


def _put(db: sqlite3.Connection, name: str, entry: Remembered) -> int:
    tokens = [] if entry.retired else relevance.tokens(name, relevance.about(entry))
    moves = _MOVES.dump_json(entry.moves, exclude_defaults=True).decode()
    values = (entry.text, entry.task, entry.kind, moves, entry.run, entry.helped, entry.harmed)
    [(id,)] = db.execute(
        f"INSERT INTO memories (name, identity, {_FIELDS}) VALUES (?{', ?' * 10}) RETURNING id",
        [name, relevance.identity(entry), *values, entry.id or None, " ".join(tokens)],
    )
    db.execute("INSERT INTO memory_index (rowid, tokens) VALUES (?, ?)", [id, " ".join(tokens)])
    _count(db, [*tokens, _size_token(name)], 1)
    return int(id)


def _take(db: sqlite3.Connection, name: str, column: str, value: object) -> Remembered | None:
    """Removes it, and gives it."""
    removal = f"DELETE FROM memories WHERE {column} = ? AND name = ? RETURNING {_FIELDS}"
    for row in db.execute(removal, [value, name]).fetchall():
        unindex = "INSERT INTO memory_index (memory_index, rowid, tokens) VALUES ('delete', ?, ?)"
        db.execute(unindex, row[-2:])
        _count(db, [*row[-1].split(), _size_token(name)], -1)
        return _entry(row)
    return None


def _taken(db: sqlite3.Connection, name: str, id: int) -> Remembered:
    if not (isinstance(id, int) and 0 < id < 2**63 and (entry := _take(db, name, "id", id))):
        raise SetupError(f"memory {name!r} has no entry {id!r:.40}")
    return entry


def _count(db: sqlite3.Connection, tokens: list[str], change: int) -> None:
    db.executemany(
        "INSERT INTO memory_counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2",
        ((token, change) for token in tokens),
    )
    if change < 0:
        db.executemany("DELETE FROM memory_counts WHERE token = ? AND count = 0", zip(tokens))


def _size_token(name: str) -> str:
    """Every entry of the memory counts toward it."""
    return f"all of {name}"


def _entry(row: Any) -> Remembered:
    text, task, kind, moves, run, helped, harmed, id, _ = row
    return Remembered(text, task, kind, _MOVES.validate_json(moves), run, helped, harmed, id)
