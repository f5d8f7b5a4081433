"""What is kept from one run for the next."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from bethink.core import episode
from bethink.core.messages import Json, digest
from bethink.core.model import Example, Move

Kind = Literal["lesson", "example", "note", "routine"]

EVERY_WORLD = ""
UNKNOWN_WORLD = "unknown"
"""No run has it, so an entry with it is never recalled."""
BRANCH = "bethink.branch"
"""A key in `world`. It differs between the branches of a served chat that was edited, so a call
that was made on one is neither repeated nor taken as done on another: a person is asked."""

_ROUTINE_MIN_USES = 3
_ROUTINE_MAX_COUNT = 20  # its counts are halved past this, so that recent use decides


@dataclass(frozen=True)
class Remembered:
    """A lesson from a failure, a success as an example, a note for every task, or a routine."""

    text: str
    """The lesson or note, the example's answer, or the routine's rule."""
    task: str = ""
    kind: Kind = "lesson"
    moves: tuple[Move, ...] = field(default=(), repr=False)
    run: str = ""
    """The id of the run that it came from."""
    helped: int = 0
    """How many tries succeeded with it, and under `harmed` how many failed."""
    harmed: int = 0
    id: int = 0
    world: str = EVERY_WORLD
    """A digest of the only world whose runs recall it. Empty if every run does."""

    @property
    def retired(self) -> bool:
        """It is kept, but no longer recalled.

        Where most runs fail, they fail whatever is recalled. Lessons are then plentiful and
        successes scarce, so an example takes more failures to retire.
        """
        if self.kind == "routine":
            return self.harmed >= _ROUTINE_MIN_USES and self.harmed > self.helped
        failures = 3 if self.kind == "lesson" else 10
        return self.harmed >= failures and self.harmed > (failures - 1) * self.helped

    @property
    def in_use(self) -> bool:
        """It may be recalled. A new routine is not, until it has been seen a few times."""
        return not self.retired and (self.kind != "routine" or self.helped >= _ROUTINE_MIN_USES)

    def credited(self, helped: bool) -> "Remembered":
        """A routine's reads count as harm until they are used, so each use takes one back."""
        good, bad = self.helped + helped, self.harmed + (not helped)
        if self.kind == "routine":
            bad = max(bad - helped, 0)
            if good + bad > _ROUTINE_MAX_COUNT:
                good, bad = good // 2, bad // 2
        return replace(self, helped=good, harmed=bad)


def as_example(entry: Remembered) -> Example:
    return Example(entry.task, entry.moves, entry.text)


def world_key(world: Mapping[str, Json]) -> str:
    return digest(_without_tool_state(world))


def learnt_in(worlds: Iterable[Mapping[str, Json]]) -> str:
    """The world of a new entry, from all that its conversation was given and its tools set.

    An entry may quote whatever the tools showed. So after a sign-in it belongs to that user's
    world, even if they have signed out since, and after a switch of user it belongs to no one.
    """
    merged, changed = dict[str, Json](), set[str]()
    for world in worlds:
        changed.update(key for key, value in world.items() if merged.get(key, value) != value)
        merged |= world
    identity = _without_tool_state(merged)
    return UNKNOWN_WORLD if changed & identity.keys() else digest(identity)


def _without_tool_state(world: Mapping[str, Json]) -> dict[str, Json]:
    """Episodes, page cursors, variables, a served chat's branch and `scratch` identify no one."""
    has_episode = episode.episode_in(world) is not None
    return {
        key: value
        for key, value in world.items()
        if not (has_episode and key.split("/")[0] == episode.KEY)
        and not (key in ("documents", "wikipedia") and isinstance(value, dict) and "page" in value)
        and not key.startswith(("documents.shown.", "sandbox.variables."))
        and key not in ("scratch", BRANCH)
    }


class Memories(Protocol):
    """A store's memories. Each has a name, and is independent of the others."""

    async def names(self) -> dict[str, int]:
        """With how many entries each has."""

    async def entries(self, name: str, kind: Kind | None = None) -> list[Remembered]:
        """All of them, or those of one kind. The oldest first."""

    async def find(
        self, name: str, text: str, limit: int, world: str | None = None
    ) -> list[Remembered]:
        """Those that a run in this world (None: in any) may recall, the most relevant first."""

    async def add(self, name: str, entries: Sequence[Remembered]) -> list[int]:
        """Gives their ids. A duplicate is merged, so adding the same again changes nothing."""

    async def credit(self, name: str, run: str, used: Sequence[Remembered], helped: bool) -> None:
        """Replaces each with its `credited` form, once for a run.

        Each is found by what it says, since the run may have read it in a store with other ids.
        """

    async def edit(self, name: str, id: int, text: str) -> None:
        """Its counts start again."""

    async def delete(self, name: str, ids: Sequence[int] | None) -> None:
        """All of them or none. None stands for the whole memory."""
