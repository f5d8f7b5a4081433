"""Memories, in SQL that both kinds of store speak. Each brings its own index."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from bethink.core.errors import SetupError
from bethink.core.memory import Remembered
from bethink.core.model import Move
from bethink.journal import relevance
from bethink.journal.tables import Backend, Tables

T = TypeVar("T")

_RAREST = 8  # terms of a task that candidates are looked up by
_NEWEST = 30  # candidates from each look-up
_TASKS = 4000  # characters of the tasks that a lesson came from

_FIELDS = "text, task, kind, moves, run, helped, harmed, id, tokens"
_MOVES = TypeAdapter(tuple[Move, ...])


class SqlMemories:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def names(self) -> dict[str, int]:
        sizes = "SELECT name, count(*) FROM memories GROUP BY name"
        return dict(sorted(await self._read(lambda tables: tables.rows(sizes))))

    async def entries(self, name: str) -> list[Remembered]:
        every = f"SELECT {_FIELDS} FROM memories WHERE name = ? ORDER BY id"
        return list(map(_entry, await self._read(lambda tables: tables.rows(every, name))))

    async def find(self, name: str, text: str, limit: int) -> list[Remembered]:
        return (await self._read(partial(_bearing_on, text, name)))[:limit]

    async def add(self, name: str, entries: Sequence[Remembered]) -> list[int]:
        new = [replace(entry, id=0) for entry in entries]
        return await self._backend.write(lambda tables: [_add(tables, name, one) for one in new])

    async def credit(self, name: str, run: str, ids: Sequence[int], helped: bool) -> None:
        def count(tables: Tables) -> None:
            once = "INSERT INTO memory_credits VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING run"
            if tables.rows(once, name, run):
                for old in filter(None, (_take(tables, name, "id", id) for id in ids)):
                    counts = old.helped + helped, old.harmed + (not helped)
                    _put(tables, name, replace(old, helped=counts[0], harmed=counts[1]))

        await self._backend.write(count)

    async def edit(self, name: str, id: int, text: str) -> None:
        def rewrite(tables: Tables) -> None:
            _add(tables, name, replace(_taken(tables, name, id), text=text, helped=0, harmed=0))

        await self._backend.write(rewrite)

    async def delete(self, name: str, ids: Sequence[int] | None) -> None:
        def remove(tables: Tables) -> None:
            doomed = ids
            if doomed is None:
                doomed = [
                    id for (id,) in tables.rows("SELECT id FROM memories WHERE name = ?", name)
                ]
                tables.rows("DELETE FROM memory_credits WHERE name = ?", name)
            for id in dict.fromkeys(doomed):
                _taken(tables, name, id)

        await self._backend.write(remove)
        self._backend.purge()

    async def _read(self, work: Callable[[Tables], list[T]]) -> list[T]:
        return await self._backend.read(
            lambda tables: work(tables) if tables.has_memories() else []
        )


def _bearing_on(text: str, name: str, tables: Tables) -> list[Remembered]:
    """Ranking every match would take too long, so a few look-ups each give their newest."""
    tokens, size_token = relevance.tokens(name, text), _size_token(name)
    known = "SELECT token, count FROM memory_counts WHERE token IN"
    counts = dict(_among(tables, known, [*tokens, size_token]))
    size = counts.pop(size_token, 0)
    rarest = tuple(sorted(counts, key=lambda token: (counts[token], token))[:_RAREST])
    look_ups = {*zip(rarest), *(rarest[:count] for count in (2, 3, 5, _RAREST) if rarest)}
    ids = {id for terms in look_ups for id in tables.newest(terms, _NEWEST)}
    rows = _among(tables, f"SELECT name, {_FIELDS} FROM memories WHERE id IN", ids)
    asked = relevance.weights({token: counts.get(token, 0) for token in tokens}, size)
    own = ((row[-1].split(), _entry(row)) for owner, *row in rows if owner == name)
    scored = ((relevance.score(asked, held, entry), entry) for held, entry in own)
    return [entry for score, entry in sorted(scored, key=lambda p: (-p[0], -p[1].id)) if score]


def _among(tables: Tables, query: str, values: Collection[object]) -> list[Any]:
    return tables.rows(f"{query} ({', '.join('?' * len(values))})", *values) if values else []


def _add(tables: Tables, name: str, new: Remembered) -> int:
    """A lesson is then recalled for both tasks. Of two examples, the shorter way is kept."""
    if old := _take(tables, name, "identity", relevance.identity(new)):
        merged = replace(
            old, helped=max(old.helped, new.helped), harmed=max(old.harmed, new.harmed)
        )
        if old.retired and not (new.run or new.harmed):  # a person wants it back
            new = replace(new, id=old.id)
        elif new.kind == "lesson":
            tasks = old.task if new.task in old.task else f"{new.task}\n{old.task}".strip()
            new = replace(merged, task=tasks[:_TASKS])
        elif old.retired or len(new.moves) < len(old.moves):
            new = replace(new, id=old.id)
        else:
            new = merged
    return _put(tables, name, new)


def _put(tables: Tables, name: str, entry: Remembered) -> int:
    tokens = [] if entry.retired else relevance.tokens(name, relevance.about(entry))
    row = vars(entry) | {
        "name": name,
        "identity": relevance.identity(entry),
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
    _count(tables, {*tokens, _size_token(name)}, 1)
    return int(id)


def _take(tables: Tables, name: str, column: str, value: object) -> Remembered | None:
    """Removes it, and gives it."""
    removal = f"DELETE FROM memories WHERE {column} = ? AND name = ? RETURNING {_FIELDS}"
    for row in tables.rows(removal, value, name):
        tables.unindex(*row[-2:])
        _count(tables, {*row[-1].split(), _size_token(name)}, -1)
        return _entry(row)
    return None


def _taken(tables: Tables, name: str, id: int) -> Remembered:
    if not (isinstance(id, int) and 0 < id < 2**63 and (entry := _take(tables, name, "id", id))):
        raise SetupError(f"memory {name!r} has no entry {id!r:.40}")
    return entry


def _count(tables: Tables, tokens: set[str], change: int) -> None:
    tables.rows(
        f"INSERT INTO memory_counts VALUES {', '.join([f'(?, {change})'] * len(tokens))} "
        "ON CONFLICT (token) DO UPDATE SET count = memory_counts.count + excluded.count",
        *tokens,
    )
    if change < 0:
        _among(tables, "DELETE FROM memory_counts WHERE count = 0 AND token IN", tokens)


def _size_token(name: str) -> str:
    """Every entry of the memory counts toward it."""
    return f"all of {name}"


def _entry(row: Any) -> Remembered:
    text, task, kind, moves, run, helped, harmed, id, _ = row
    return Remembered(text, task, kind, _MOVES.validate_json(moves), run, helped, harmed, id)
