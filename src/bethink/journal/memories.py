"""Memories, in SQL that SQLite and PostgreSQL share. Each has its own index of tokens."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from bethink.core.errors import SetupError
from bethink.core.memory import EVERY_WORLD, Kind, Remembered
from bethink.core.messages import digest
from bethink.core.model import Move
from bethink.core.threads import in_thread
from bethink.journal import format1, relevance
from bethink.journal.tables import Backend, Tables

T = TypeVar("T")

_RAREST = 8  # terms of a task that candidates are looked up by
_NEWEST = 30  # candidates from each look-up
_TASKS = 4000  # characters of the tasks that a lesson came from

_FORMAT_1_FIELDS = "text, task, kind, moves, run, helped, harmed, id"
_FIELDS = f"{_FORMAT_1_FIELDS}, world"
_MOVES = TypeAdapter(tuple[Move, ...])


class SqlMemories:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def names(self) -> dict[str, int]:
        sizes = "SELECT name, count(*) FROM memories GROUP BY name"
        return dict(sorted(await self._read(lambda tables: tables.rows(sizes))))

    async def entries(self, name: str, kind: Kind | None = None) -> list[Remembered]:
        return await self._read(partial(_entries, name, kind))

    async def find(
        self, name: str, text: str, limit: int, world: str | None = None
    ) -> list[Remembered]:
        found = await self._read(partial(_candidates, name, text, limit, world))
        usable = [
            entry
            for entry in found
            if relevance.searchable(entry) and not entry.retired
            if world is None or entry.world in (world, EVERY_WORLD)
        ]
        return await in_thread(relevance.rank, text, usable, limit) if usable else []

    async def add(self, name: str, entries: Sequence[Remembered]) -> list[int]:
        new = [replace(entry, id=0) for entry in entries]
        return await self._backend.write(lambda tables: [_add(tables, name, one) for one in new])

    async def credit(self, name: str, run: str, used: Sequence[Remembered], helped: bool) -> None:
        def count(tables: Tables) -> None:
            once = "INSERT INTO memory_credits VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING run"
            if tables.rows(once, name, run):
                found = (_pop(tables, name, "identity", _identity(one)) for one in used)
                for old in filter(None, found):
                    _put(tables, name, old.credited(helped))

        await self._backend.write(count)

    async def edit(self, name: str, id: int, text: str) -> None:
        def rewrite(tables: Tables) -> None:
            _add(
                tables,
                name,
                replace(_pop_existing(tables, name, id), text=text, helped=0, harmed=0),
            )

        await self._backend.write(rewrite)

    async def delete(self, name: str, ids: Sequence[int] | None) -> None:
        def remove(tables: Tables) -> None:
            targets = ids
            if targets is None:
                targets = [
                    id for (id,) in tables.rows("SELECT id FROM memories WHERE name = ?", name)
                ]
                tables.rows("DELETE FROM memory_credits WHERE name = ?", name)
            for id in dict.fromkeys(targets):
                _pop_existing(tables, name, id)

        await self._backend.write(remove)
        self._backend.purge()

    async def _read(self, work: Callable[[Tables], list[T]]) -> list[T]:
        return await self._backend.read(
            lambda tables: work(tables) if tables.has_memories() else []
        )


def upgrade_memories(tables: Tables) -> None:
    """Gives each entry of format 1 its world, and indexes it again. Ids stay as they are."""
    rows = tables.rows(f"SELECT name, tokens, {_FIELDS} FROM memories ORDER BY id")
    entries = format1.with_worlds(tables, [_entry(row[2:]) for row in rows])
    tables.rows("DELETE FROM memories")
    tables.rows("DELETE FROM memory_counts")
    for (name, tokens, *_), entry in zip(rows, entries, strict=True):
        tables.unindex(entry.id, tokens)
        _put(tables, name, entry)


def _entries(name: str, kind: Kind | None, tables: Tables) -> list[Remembered]:
    query = f"SELECT {{}} FROM memories WHERE name = ?{' AND kind = ?' if kind else ''} ORDER BY id"
    values = [name, kind] if kind else [name]
    if tables.format() == 1:
        rows = tables.rows(query.format(_FORMAT_1_FIELDS), *values)
        return format1.with_worlds(tables, list(map(_entry, rows)))
    return list(map(_entry, tables.rows(query.format(_FIELDS), *values)))


def _candidates(
    name: str, text: str, limit: int, world: str | None, tables: Tables
) -> list[Remembered]:
    if tables.format() == 1:
        return _entries(name, None, tables)
    worlds = {world or EVERY_WORLD, EVERY_WORLD}
    if world is None:
        every = tables.rows("SELECT DISTINCT world FROM memories WHERE name = ?", name)
        worlds = {one for (one,) in every}
    found = []
    for one in worlds:
        newest = "SELECT id FROM memories WHERE name = ? AND world = ? ORDER BY id DESC LIMIT ?"
        ids = {id for (id,) in tables.rows(newest, name, one, relevance.RECENT)}
        if len(ids) == relevance.RECENT:
            ids.update(_best_matches(relevance.tokens(name, one, text), limit, tables))
        rows = _among(tables, f"SELECT name, {_FIELDS} FROM memories WHERE id IN", ids)
        found += [_entry(row) for owner, *row in rows if owner == name]  # tokens may collide
    return found


def _best_matches(tokens: list[str], limit: int, tables: Tables) -> list[int]:
    """Ranking every match would take too long, so a few look-ups each give their newest."""
    counts = dict(_among(tables, "SELECT token, count FROM memory_counts WHERE token IN", tokens))
    rarest = tuple(sorted(counts, key=lambda token: (counts[token], token))[:_RAREST])
    look_ups = {*zip(rarest), *(rarest[:count] for count in (2, 3, 5, _RAREST) if rarest)}
    ids = {id for some in look_ups for id in tables.newest(some, _NEWEST)}
    weights = {
        id: sum(counts[token] ** -0.5 for token in counts.keys() & held.split())
        for id, held in _among(tables, "SELECT id, tokens FROM memories WHERE id IN", ids)
    }
    return sorted(weights, key=lambda id: (-weights[id], -id))[: max(limit, _NEWEST)]


def _among(tables: Tables, query: str, values: Collection[object]) -> list[Any]:
    return tables.rows(f"{query} ({', '.join('?' * len(values))})", *values) if values else []


def _add(tables: Tables, name: str, new: Remembered) -> int:
    """A duplicate lesson is recalled for both tasks. An example gives way to a shorter one only if
    their answers agree, or else a refusal, which makes no call, would replace any example."""
    if old := _pop(tables, name, "identity", _identity(new)):
        merged = replace(
            old, helped=max(old.helped, new.helped), harmed=max(old.harmed, new.harmed)
        )
        if old.retired and not (new.run or new.harmed):  # added again by hand
            new = replace(new, id=old.id)
        elif new.kind == "lesson":
            tasks = old.task if new.task in old.task else f"{new.task}\n{old.task}".strip()
            new = replace(merged, task=tasks[:_TASKS])
        elif old.retired or (new.text == old.text and len(new.moves) < len(old.moves)):
            new = replace(new, id=old.id)
        else:
            new = merged
    return _put(tables, name, new)


def _put(tables: Tables, name: str, entry: Remembered) -> int:
    tokens = relevance.tokens(
        name, entry.world, "" if entry.retired else relevance.searchable(entry)
    )
    row = vars(entry) | {
        "name": name,
        "identity": _identity(entry),
        "moves": _MOVES.dump_json(entry.moves, exclude_defaults=True).decode(),
        "tokens": " ".join(tokens),
    }
    if not entry.id:
        del row["id"]
    columns, marks = ", ".join(row), ", ".join("?" * len(row))
    [(id,)] = tables.rows(
        f"INSERT INTO memories ({columns}) VALUES ({marks}) RETURNING id", *row.values()
    )
    tables.index(id, row["tokens"])
    _count(tables, {*tokens}, 1)
    return int(id)


def _pop(tables: Tables, name: str, column: str, value: object) -> Remembered | None:
    """Removes the entry and returns it."""
    removal = f"DELETE FROM memories WHERE {column} = ? AND name = ? RETURNING tokens, {_FIELDS}"
    for tokens, *row in tables.rows(removal, value, name):
        entry = _entry(row)
        tables.unindex(entry.id, tokens)
        _count(tables, {*tokens.split()}, -1)
        return entry
    return None


def _pop_existing(tables: Tables, name: str, id: int) -> Remembered:
    if not (isinstance(id, int) and 0 < id < 2**63 and (entry := _pop(tables, name, "id", id))):
        raise SetupError(f"memory {name!r} has no entry {id!r:.40}")
    return entry


def _count(tables: Tables, tokens: set[str], change: int) -> None:
    if not tokens:
        return
    tables.rows(
        f"INSERT INTO memory_counts VALUES {', '.join([f'(?, {change})'] * len(tokens))} "
        "ON CONFLICT (token) DO UPDATE SET count = memory_counts.count + excluded.count",
        *tokens,
    )
    if change < 0:
        _among(tables, "DELETE FROM memory_counts WHERE count = 0 AND token IN", tokens)


def _identity(entry: Remembered) -> str:
    """Entries of different worlds are never merged."""
    return digest(relevance.identity(entry), entry.world)


def _entry(row: Sequence[Any]) -> Remembered:
    text, task, kind, moves, *rest = row
    return Remembered(text, task, kind, _MOVES.validate_json(moves), *rest)
