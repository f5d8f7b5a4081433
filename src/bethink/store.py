"""Reading runs back, and deleting them, with no agent."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Entry
from bethink.core.journal import Journal, Summary
from bethink.journal import is_postgres, open_journal
from bethink.memory import Memory
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result, result_of

QUEUE = "task_queue"
"""In a run's metadata: that of the worker which drove it."""


@dataclass(frozen=True)
class Copied:
    runs: int
    evals: int
    memories: int
    """Their entries."""
    conflicts: list[str]
    """The runs and evals that were left, since the other store has different ones by their ids."""


class Store:
    """The runs and memories at a location, which is given as an Agent's `store` is."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self._journal = open_journal(location)

    def runs(self, limit: int | None = None) -> list[Summary]:
        """The newest first."""
        return wait_for(self._journal.runs(limit))

    def result(self, id: str) -> Result:
        return result_of(id, wait_for(recorded(self._journal, id)))

    def memories(self) -> dict[str, int]:
        """Their names, each with how many entries it has."""
        return wait_for(self._journal.memories.names())

    def memory(self, name: str) -> Memory:
        return Memory(self._journal.memories, name)

    def delete(self, *ids: str) -> None:
        """Runs or evals, with the runs inside them: all of them, or none."""
        wait_for(self._delete(list(map(checked_id, ids))))

    def copy_to(self, location: str | os.PathLike[str]) -> Copied:
        """All the runs, evals and memories. Doing it again adds only what is new."""
        return wait_for(_copy(self._journal, open_journal(location)))

    async def _delete(self, ids: list[str]) -> None:
        records, doomed = dict(await self._journal.evals()), list[str]()
        for id in ids:
            if eval_record(id) in records and not await self._journal.read(id):
                doomed += [eval_record(id), *await self._runs_of(id, records)]
            else:
                doomed.append(id)
        doomed += await runs_inside(self._journal, doomed)
        await self._journal.delete(list(dict.fromkeys(doomed)))

    async def _runs_of(self, name: str, records: Iterable[str]) -> list[str]:
        """An eval named "a/b" is no part of one named "a"."""
        own = eval_record(f"{name}/")
        others = tuple(f"{record}/" for record in records if record.startswith(own))
        ids = ((run.id, eval_record(run.id)) for run in await self._journal.runs())
        return [
            id for id, marked in ids if marked.startswith(own) and not marked.startswith(others)
        ]


async def _copy(source: Journal, target: Journal) -> Copied:
    runs, evals = [run.id for run in await source.runs()], [id for id, _ in await source.evals()]
    memories = await source.memories.names()
    if not (runs or evals or memories):
        raise SetupError(f"{source} holds nothing to copy")
    left = [id for id in (*runs[::-1], *evals[::-1]) if not await _copy_run(id, source, target)]
    for name in memories:
        await target.memories.add(name, await source.memories.entries(name))
    copied = len({*runs} - {*left}), len({*evals} - {*left}), sum(memories.values())
    return Copied(*copied, [id.removeprefix(eval_record("")) for id in left])


async def _copy_run(id: str, source: Journal, target: Journal) -> bool:
    """False if the two have parted ways. Either may simply have gone further."""
    entries, known = await source.read(id), await target.read(id)
    if known[: len(entries)] == entries:
        return True
    async with target.drive(id) as write:
        known = await target.read(id)
        if (is_the_same := entries[: len(known)] == known) and entries[len(known) :]:
            await write(*entries[len(known) :], durable=True)
    return is_the_same


async def runs_inside(journal: Journal, run_ids: list[str]) -> dict[str, list[Entry]]:
    """Those of their specialists, at any depth."""
    stems, outer = tuple(map(stem_of, run_ids)), set(run_ids)
    inside: dict[str, list[Entry]] = {}
    for run in reversed(await journal.runs()):
        is_theirs = run.id not in outer and (run.parent in outer or run.parent in inside)
        if is_theirs and run.id.startswith(stems):  # a fork of one has the same parent
            inside[run.id] = await journal.read(run.id)
    return inside


def eval_record(name: str) -> str:
    """The id under which an eval is journaled. No run can have it, since it is not printable."""
    return f"eval\t{name}"


def stem_of(run_id: str) -> str:
    """What the ids of a run's specialists begin with. It leaves room for their names."""
    return run_id[:120]


async def recorded(journal: Journal, run_id: str) -> list[Entry]:
    if entries := await journal.read(checked_id(run_id)):
        return entries
    queued = "; one that is queued appears when a worker begins it" * is_postgres(journal.location)
    raise SetupError(f"there is no run {run_id!r} in {journal}{queued}")


def checked_id(given: str) -> str:
    return checks.name("a run's id", given)
