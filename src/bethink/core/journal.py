"""The interface of a store."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeGuard

from bethink.core.errors import SetupError
from bethink.core.events import Called, Ended, Entry, Event, Started, Status
from bethink.core.grades import Evaluating
from bethink.core.memory import Memories
from bethink.core.messages import Json, digest

EVAL_PREFIX = "eval\t"
"""Begins the id of an eval's record. No run's id can, since a tab is not printable."""

ANSWER_LENGTH = 1000


@dataclass(frozen=True)
class Summary:
    """A run as `Store.runs` lists it."""

    id: str
    task: str
    model: str
    started: float
    status: Status | Literal["unfinished"]
    strategy: str
    answer: str | None
    """Its first 1,000 characters."""
    reason: str
    parent: str | None
    """The run that called this one as a specialist."""
    conversation: str
    """The id of the conversation's first run. Follow-ups, forks and specialists share it."""
    after: str | None
    """The run that this one follows up."""
    metadata: dict[str, Json] = field(hash=False)


def outcome_of(last: Event | None) -> dict[str, Json]:
    """The fields of a summary that depend on the run's last event."""
    if not isinstance(last, Ended):
        return {"status": "unfinished", "answer": None, "reason": ""}
    answer = last.answer and last.answer[:ANSWER_LENGTH]
    return {"status": last.status, "answer": answer, "reason": last.reason}


def summary_of(
    id: str, at: float, start: Started, outcome: dict[str, Json], conversation: str
) -> Summary:
    return Summary(
        id=id,
        task=start.task,
        model=start.model,
        started=at,
        strategy=start.strategy,
        parent=start.parent,
        conversation=conversation,
        after=start.after[0] if start.after else None,
        metadata=start.metadata,
        **outcome,
    )


def origin_of(start: Started) -> str:
    """The run that this one follows, forks or works for. Format 1 records only this link."""
    return start.after[0] if start.after else start.forked_from or start.parent or ""


def is_external_call(event: Event) -> TypeGuard[Called]:
    return isinstance(event, Called) and event.effect == "external"


def summarize(runs: Iterable[tuple[str, Entry, Event | None]]) -> list[Summary]:
    """From each run's id, first entry and last event. Both lists have the oldest first."""
    summaries: dict[str, Summary] = {}
    for id, first, last in runs:
        if isinstance(start := first.event, Started):
            origin = origin_of(start)
            derived = summaries[origin].conversation if origin in summaries else origin
            conversation = start.conversation or derived or id
            summaries[id] = summary_of(id, first.at, start, outcome_of(last), conversation)
    return list(summaries.values())


def tags_of(metadata: Mapping[str, Json]) -> set[str]:
    """A digest of each key with its value."""
    return {digest(key, value) for key, value in metadata.items()}


@dataclass(frozen=True)
class RunFilter:
    """The conditions of `Store.runs`, all of which must hold."""

    statuses: tuple[str, ...] | None = None
    since: float | None = None
    until: float | None = None
    metadata: Mapping[str, Json] = field(default_factory=dict)
    conversation: str | None = None
    parent: str | None = None
    """Empty for runs that have no parent."""
    after: str | None = None
    before: str | None = None
    """Only runs that were created before the run with this id."""

    def select(self, oldest_first: list[Summary], limit: int | None) -> list[Summary]:
        ids = [run.id for run in oldest_first]
        if self.before is not None and self.before not in ids:
            raise self.no_cursor()
        end = None if self.before is None else ids.index(self.before)
        return [run for run in reversed(oldest_first[:end]) if self._matches(run)][: limit or None]

    def no_cursor(self) -> SetupError:
        return SetupError(f"there is no run {self.before!r} to list runs before")

    def _matches(self, run: Summary) -> bool:
        return (
            (self.statuses is None or run.status in self.statuses)
            and (self.since is None or run.started >= self.since)
            and (self.until is None or run.started < self.until)
            and (not self.metadata or tags_of(self.metadata) <= tags_of(run.metadata))
            and self.conversation in (None, run.conversation)
            and self.parent in (None, run.parent or "")
            and self.after in (None, run.after)
        )


class Writer(Protocol):
    async def __call__(self, *entries: Entry, durable: bool = False) -> None:
        """Append all of them or none. With `durable`, return only when they are on disk."""


class Journal(ABC):
    """Where runs are stored: for each id, a list of entries that is only appended to.

    Implement the four abstract methods, and pass an instance as an Agent's `store`. They may be
    called from the event loops of several threads. The other methods are built on them and read
    every run, so a large store should override them with indexed queries.
    """

    location = ""
    """The path or URL of a built-in store. It may hold a password, which `str` leaves out."""
    takes_over = False
    """Whether `drive` takes a run from a process that is presumed dead."""
    memories: Memories | None = None
    """Needed for `Agent(memory=)`. It can be another store's: `Store(path).journal.memories`."""

    def __str__(self) -> str:
        return type(self).__name__

    @abstractmethod
    def drive(self, run_id: str) -> AbstractAsyncContextManager[Writer]:
        """Become the only writer of a run, new or not. Raise StoreError if it has one already."""

    @abstractmethod
    async def read(self, run_id: str) -> list[Entry]:
        """A new list of the run's entries, in order. Empty if there is no such run."""

    @abstractmethod
    async def ids(self) -> list[str]:
        """Every id that has been written to, the oldest first."""

    @abstractmethod
    async def delete(self, run_ids: list[str]) -> None:
        """Delete all of them, or raise StoreError and delete none if one is missing or in use."""

    async def runs(self, limit: int | None = None, where: RunFilter | None = None) -> list[Summary]:
        """The newest first."""
        ends = [
            (id, entries[0], entries[-1].event)
            for id in await self.ids()
            if (entries := await self.read(id))
        ]
        return (where or RunFilter()).select(summarize(ends), limit)

    async def conversation_of(self, run_id: str) -> str:
        """As in the run's summary. For a run that does not exist, its own id."""
        return next((run.conversation for run in await self.runs() if run.id == run_id), run_id)

    async def calls(
        self, conversation: str, keys: Collection[str] | None = None
    ) -> list[tuple[str, Entry]]:
        """The external calls begun in a conversation, each with its run's id. The newest first.

        With `keys`, only those whose `call.key` or `identity` is one of them.
        """
        found = [
            (run.id, entry)
            for run in reversed(await self.runs(where=RunFilter(conversation=conversation)))
            for entry in await self.read(run.id)
            if is_external_call(called := entry.event)
            and (keys is None or {called.call.key, called.identity or None} & {*keys})
        ]
        return sorted(found, key=lambda pair: pair[1].at)[::-1]

    async def evals(self) -> list[tuple[str, Evaluating]]:
        """The id of each eval's record, with its latest header. The newest first."""
        headers = {
            id: entry.event
            for id in reversed(await self.ids())
            if id.startswith(EVAL_PREFIX)
            for entry in await self.read(id)
            if isinstance(entry.event, Evaluating)
        }
        return list(headers.items())


def memories_of(journal: Journal) -> Memories:
    if journal.memories is None:
        raise SetupError(f"the store {journal} keeps no memories: set its `memories` attribute")
    return journal.memories
