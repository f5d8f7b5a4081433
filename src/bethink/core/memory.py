"""What is kept from one run for the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from bethink.core.model import Example, Move


@dataclass(frozen=True)
class Remembered:
    """A lesson from a failure, or a success to show as an example."""

    text: str
    """The lesson, or the example's answer."""
    task: str = ""
    kind: Literal["lesson", "example"] = "lesson"
    moves: tuple[Move, ...] = field(default=(), repr=False)
    run: str = ""
    """The one that it came from."""
    helped: int = 0
    """How many tries succeeded with it, and under `harmed` how many failed."""
    harmed: int = 0
    id: int = 0

    @property
    def retired(self) -> bool:
        """It is kept, but no longer recalled.

        Where most runs fail, they fail whatever is recalled. Lessons are then plentiful and
        successes scarce, so an example takes more failures to retire.
        """
        failures = 3 if self.kind == "lesson" else 10
        return self.harmed >= failures and self.harmed > (failures - 1) * self.helped


def as_example(entry: Remembered) -> Example:
    return Example(entry.task, entry.moves, entry.text)


class Memories(Protocol):
    """A store's memories. Each has a name, and nothing in one bears on another."""

    async def names(self) -> dict[str, int]:
        """With how many entries each has."""

    async def entries(self, name: str) -> list[Remembered]:
        """The oldest first."""

    async def find(self, name: str, text: str, limit: int) -> list[Remembered]:
        """Those that bear on the text and are not retired, the most relevant first."""

    async def add(self, name: str, entries: Sequence[Remembered]) -> list[int]:
        """Gives their ids. A duplicate is merged, so adding the same again changes nothing."""

    async def credit(self, name: str, run: str, ids: Sequence[int], helped: bool) -> None:
        """Counts once for a run."""

    async def edit(self, name: str, id: int, text: str) -> None:
        """Its counts start again."""

    async def delete(self, name: str, ids: Sequence[int] | None) -> None:
        """All of them or none. None stands for the whole memory."""
