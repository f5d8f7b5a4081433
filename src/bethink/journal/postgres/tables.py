"""The tables of memories in PostgreSQL, which keeps its own index of their terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bethink.journal.memories import MemoryTables
from bethink.journal.postgres.database import Connection, Database

T = TypeVar("T")

_WRITING = int.from_bytes(b"BTHM")  # an advisory lock


@dataclass(frozen=True)
class PostgresBackend:
    database: Database

    async def read(self, work: Callable[[MemoryTables], list[T]]) -> list[T]:
        return await self.database.run(lambda connection: work(_Tables(connection)))

    async def write(self, work: Callable[[MemoryTables], T]) -> T:
        def alone(connection: Connection) -> T:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITING])
                return work(_Tables(connection))

        return await self.database.run(alone)

    def forget(self) -> None:
        """That is for the server's own vacuum."""


@dataclass(frozen=True)
class _Tables:
    connection: Connection

    def rows(self, query: str, *values: object) -> list[Any]:
        sent = [*map(_escaped, values)]
        cursor = self.connection.execute(query.replace("?", "%s"), sent, prepare=False)
        return [tuple(map(_restored, row)) for row in cursor] if cursor.description else []

    def newest(self, tokens: Sequence[str], limit: int) -> list[int]:
        matching = "SELECT id FROM memories WHERE terms @> ?::text[] ORDER BY id DESC LIMIT ?"
        return [id for (id,) in self.rows(matching, list(tokens), limit)]

    def index(self, id: int, tokens: str) -> None:
        pass

    def unindex(self, id: int, tokens: str) -> None:
        pass


def _escaped(value: object) -> object:
    """PostgreSQL's text cannot hold a NUL, and an observation may."""
    return value.replace("\1", "\1\2").replace("\0", "\1\3") if isinstance(value, str) else value


def _restored(value: object) -> object:
    return value.replace("\1\3", "\0").replace("\1\2", "\1") if isinstance(value, str) else value
