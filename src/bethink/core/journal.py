"""The interface of a store."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from bethink.core.events import Entry, Status
from bethink.core.grades import Evaluating
from bethink.core.memory import Memories


@dataclass(frozen=True)
class Summary:
    id: str
    task: str
    model: str
    started: float
    status: Status | Literal["unfinished"]
    strategy: str
    answer: str | None
    """Its start."""
    reason: str
    parent: str | None


class Writer(Protocol):
    async def __call__(self, *entries: Entry, durable: bool = False) -> None:
        """Append all of them or none. What is `durable` survives a power cut."""


class Journal(Protocol):
    @property
    def location(self) -> str:
        """It may hold a password, which `str` leaves out."""

    @property
    def takes_over(self) -> bool:
        """It drives a run even if another process, which is thought dead, still seems to."""

    @property
    def memories(self) -> Memories: ...

    def drive(self, run_id: str) -> AbstractAsyncContextManager[Writer]:
        """Become the one writer of a run, new or not."""

    async def read(self, run_id: str) -> list[Entry]:
        """Empty for a run that does not exist."""

    async def runs(self, limit: int | None = None) -> list[Summary]:
        """The newest first."""

    async def evals(self) -> list[tuple[str, Evaluating]]:
        """The id of each one's record, with its latest header. The newest first."""

    async def delete(self, run_ids: list[str]) -> None: ...
