"""Reading runs back, and deleting them, with no agent."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bethink.core import chat_format, checks
from bethink.core.errors import SetupError, StoreError
from bethink.core.events import Ended, Entry, Status, worlds_in
from bethink.core.journal import EVAL_PREFIX, Journal, RunFilter, Summary, memories_of
from bethink.core.messages import Json, Message
from bethink.journal import Location, errors, is_postgres, open_journal
from bethink.memory import Memory
from bethink.runtime import transcript
from bethink.runtime.blocking import wait_for
from bethink.runtime.log import started_of
from bethink.runtime.result import Result, metadata_of, result_of

QUEUE = "task_queue"
"""The key in a run's metadata for the queue of the worker that ran it."""
COMMAND_LINE = "command_line"
"""The key for the flags of the command that began it."""

_MAX_LOOKUPS = 20


@dataclass(frozen=True)
class Copied:
    runs: int
    evals: int
    memories: int
    """The number of entries."""
    conflicts: list[str]
    """The runs and evals that were not copied, because the target has others with their ids."""


class Store:
    """The runs and memories in a store. `location` is what an Agent takes as `store`."""

    def __init__(self, location: Location = None) -> None:
        self._journal = open_journal(location)

    @property
    def journal(self) -> Journal:
        """The store's own interface, for a `Journal` of yours to wrap or borrow from."""
        return self._journal

    def runs(
        self,
        limit: int | None = None,
        *,
        status: str | Iterable[str] | None = None,
        since: datetime | float | None = None,
        until: datetime | float | None = None,
        metadata: Mapping[str, Json] | None = None,
        conversation: str | None = None,
        parent: str | None = None,
        before: str | None = None,
    ) -> list[Summary]:
        """The runs that meet all the given conditions, the newest first.

        Args:
            status: One status or several. A run that has not ended is "unfinished".
            since, until: The run started at or after `since`, and before `until`. A number is a
                Unix time.
            metadata: The run started with each of these keys and values, and maybe others.
            conversation: The id of the conversation's first run.
            parent: The id of the run that called these as specialists, or "" for top-level runs.
            before: For the next page, the id of the last run on this one.
        """
        checks.validate(checks.Count | None, limit=limit or None)
        statuses = (status,) if isinstance(status, str) else status and tuple(status)
        for one in statuses or ():
            checks.validate(Literal[Status, "unfinished"], status=one)
        for id in (conversation, None if parent == "" else parent, before):
            if id is not None:
                checked_id(id)
        where = RunFilter(
            statuses=None if statuses is None else tuple(statuses),
            since=_timestamp("since", since),
            until=_timestamp("until", until),
            metadata=checks.json_object("metadata", metadata),
            conversation=conversation,
            parent=parent,
            before=before,
        )
        return wait_for(self._journal.runs(limit, where))

    def result(self, id: str) -> Result:
        """Reads a run back, whether or not it has ended."""
        return result_of(id, wait_for(recorded(self._journal, id)))

    def messages(self, id: str) -> list[dict[str, Json]]:
        """The conversation up to the end of this run, as OpenAI-style messages.

        It is whole, even where it was compacted. It has no instructions, which are the agent's.
        """
        return list(map(chat_format.write, wait_for(_messages(self._journal, id))))

    def memories(self) -> dict[str, int]:
        """Each memory's name, with its number of entries."""
        return wait_for(_memory_sizes(self._journal))

    def memory(self, name: str) -> Memory:
        """The memory of that name, to read and edit."""
        return Memory(memories_of(self._journal), name)

    def delete(self, *ids: str) -> None:
        """Deletes runs or evals, with their specialists' runs and saved variables: all, or none."""
        wait_for(self._delete(list(map(checked_id, ids))))

    def copy_to(self, location: Location) -> Copied:
        """Copies all runs, evals and memories. Doing it again adds only what is new."""
        return wait_for(_copy(self._journal, open_journal(location)))

    async def _delete(self, ids: list[str]) -> None:
        records, targets = dict(await self._journal.evals()), list[str]()
        for id in ids:
            if eval_record(id) in records and not await self._journal.read(id):
                targets += [eval_record(id), *await self._runs_of(id, records)]
            else:
                targets.append(id)
        targets += await _ids_inside(self._journal, targets)
        selected = dict.fromkeys(targets)
        for follow_up in await _linked(self._journal, "after", list(selected)):
            if follow_up.after and follow_up.id not in selected:
                raise errors.continued(follow_up.after, follow_up.id)
        await _delete_with_variables(self._journal, list(selected))

    async def _runs_of(self, name: str, records: Iterable[str]) -> list[str]:
        """An eval named "a/b" is no part of one named "a"."""
        own = eval_record(f"{name}/")
        others = tuple(f"{record}/" for record in records if record.startswith(own))
        ids = ((run.id, eval_record(run.id)) for run in await self._journal.runs())
        return [
            id for id, marked in ids if marked.startswith(own) and not marked.startswith(others)
        ]


def resumes_by_command(result: Result) -> bool:
    """`bethink resume` can find its agent. Any other run goes on from its own program."""
    return not {COMMAND_LINE, QUEUE}.isdisjoint(metadata_of(result))


async def _delete_with_variables(journal: Journal, run_ids: list[str]) -> None:
    """The sandbox's variables go too, but for those that a remaining turn or fork still uses."""
    from bethink.tools.sandbox import snapshots  # the sandbox is slow to import

    async def used_by(run_id: str) -> set[str]:
        with suppress(StoreError):  # a damaged run can still be deleted
            return snapshots.names_in(worlds_in(one.event for one in await journal.read(run_id)))
        return set()

    names, conversations = set[str](), set[str]()
    for run_id in run_ids if snapshots.are_saved() else ():
        if used := await used_by(run_id):
            names |= used
            conversations.add(await journal.conversation_of(run_id))
    await journal.delete(run_ids)
    for conversation in conversations:
        for run in await journal.runs(where=RunFilter(conversation=conversation)):
            names -= await used_by(run.id)
    snapshots.delete(names)


def _timestamp(name: str, time: datetime | float | None) -> float | None:
    checks.validate(datetime | int | float | None, **{name: time})
    return time.timestamp() if isinstance(time, datetime) else time


async def _memory_sizes(journal: Journal) -> dict[str, int]:
    return await journal.memories.names() if journal.memories else {}


async def _messages(journal: Journal, run_id: str) -> list[Message]:
    turns: list[list[Message]] = []
    after: tuple[str, int | None] | None = run_id, None
    while after:
        entries = (await recorded(journal, after[0]))[: after[1]]
        started, last = started_of(entries), entries[-1].event
        specialists = await runs_inside(journal, [after[0]])
        answer = last.answer if isinstance(last, Ended) else None
        turns.append(
            [
                *(message for message in started.history if message.role != "note"),
                started.message or Message("user", started.task),
                *transcript.messages(entries),
                *transcript.hidden_effects(entries, specialists.values()),
                *([] if answer is None else [Message("assistant", answer)]),
            ]
        )
        after = started.after
    return [message for turn in reversed(turns) for message in turn]


async def _copy(source: Journal, target: Journal) -> Copied:
    runs, evals = [run.id for run in await source.runs()], [id for id, _ in await source.evals()]
    memories = await _memory_sizes(source)
    if not (runs or evals or memories):
        raise SetupError(f"{source} holds nothing to copy")
    left = [id for id in (*runs[::-1], *evals[::-1]) if not await _copy_run(id, source, target)]
    for name in memories:
        await memories_of(target).add(name, await memories_of(source).entries(name))
    copied = len({*runs} - {*left}), len({*evals} - {*left}), sum(memories.values())
    return Copied(*copied, [id.removeprefix(eval_record("")) for id in left])


async def _copy_run(id: str, source: Journal, target: Journal) -> bool:
    """False if they conflict, which they do not if one merely has more entries."""
    entries, known = await source.read(id), await target.read(id)
    if known[: len(entries)] == entries:
        return True
    async with target.drive(id) as write:
        known = await target.read(id)
        if (is_consistent := entries[: len(known)] == known) and entries[len(known) :]:
            await write(*entries[len(known) :], durable=True)
    return is_consistent


async def runs_inside(journal: Journal, run_ids: list[str]) -> dict[str, list[Entry]]:
    """The runs of their specialists, at any depth, each after its parent."""
    inside = await _ids_inside(journal, run_ids)
    return {id: await journal.read(id) for id in inside}


async def _ids_inside(journal: Journal, run_ids: list[str]) -> list[str]:
    found, known, level = list[str](), set(run_ids), run_ids
    while level:
        children = await _linked(journal, "parent", level)
        # A fork of a specialist's run has the same parent, but an id of its own.
        level = [r.id for r in children if r.id.startswith(stem_of(r.parent or ""))]
        found += (level := [id for id in level if id not in known])
        known.update(level)
    return found


async def _linked(
    journal: Journal, link: Literal["parent", "after"], run_ids: list[str]
) -> list[Summary]:
    """The runs whose `link` is one of these, the oldest first."""
    if len(run_ids) > _MAX_LOOKUPS:  # without an index, each look-up would read every run
        wanted = set(run_ids)
        return [run for run in reversed(await journal.runs()) if getattr(run, link) in wanted]
    filters = [RunFilter(parent=id) if link == "parent" else RunFilter(after=id) for id in run_ids]
    return [run for where in filters for run in reversed(await journal.runs(where=where))]


def eval_record(name: str) -> str:
    """The id under which an eval is journaled."""
    return EVAL_PREFIX + name


def stem_of(run_id: str) -> str:
    """The prefix of the ids of a run's specialists, cut to leave room for their names."""
    return run_id[:120]


async def recorded(journal: Journal, run_id: str) -> list[Entry]:
    if entries := await journal.read(checked_id(run_id)):
        return entries
    queued = "; one that is queued appears when a worker begins it" * is_postgres(journal.location)
    raise SetupError(f"there is no run {run_id!r} in {journal}{queued}")


def checked_id(given: str) -> str:
    return checks.name("a run's id", given)
