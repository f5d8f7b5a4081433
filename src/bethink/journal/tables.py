"""What the code shared by SQLite and PostgreSQL needs of each."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Tables(Protocol):
    """A connection, for one piece of work. Queries have `?` for each value."""

    def rows(self, query: str, *values: object) -> list[Any]: ...

    def many(self, query: str, rows: Iterable[Sequence[object]]) -> None: ...

    def format(self) -> int:
        """An older format is read as it is, and upgraded by the first write."""

    def has_memories(self) -> bool:
        """Format 1 creates the tables of memories only when it needs them."""

    def newest(self, tokens: Sequence[str], limit: int) -> list[int]:
        """The ids of memory entries that have all of these tokens."""

    def index(self, id: int, tokens: str) -> None: ...

    def unindex(self, id: int, tokens: str) -> None: ...


class Backend(Protocol):
    async def read(self, work: Callable[[Tables], list[T]]) -> list[T]:
        """Gives nothing if the store does not exist yet."""

    async def write(self, work: Callable[[Tables], T]) -> T:
        """In a transaction, with no other writer of memories."""

    def purge(self) -> None:
        """Remove any copy of deleted rows that the database keeps."""
