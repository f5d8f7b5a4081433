"""Reading runs, in SQL that SQLite and PostgreSQL share, and the columns that index them."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

from bethink.core.events import Ended, Entry, Event, Started
from bethink.core.grades import Evaluating
from bethink.core.journal import (
    EVAL_PREFIX,
    Journal,
    RunFilter,
    Summary,
    is_external_call,
    origin_of,
    outcome_of,
    summary_of,
    tags_of,
)
from bethink.journal import codec, format1
from bethink.journal.memories import SqlMemories
from bethink.journal.tables import Backend, Tables

_ENTRIES = f"""
SELECT {codec.COLUMNS} FROM entries WHERE run = (SELECT number FROM runs WHERE id = ?) ORDER BY seq
"""
_EVALS = """
SELECT id, (
    SELECT data FROM entries WHERE run = number AND kind = 'Evaluating' ORDER BY seq DESC LIMIT 1
) FROM runs WHERE id LIKE ? ORDER BY number DESC
"""
_SUMMARIES = """
SELECT id, started, conversation, outcome,
    (SELECT data FROM entries WHERE run = number ORDER BY seq LIMIT 1)
FROM runs WHERE number IN ({}) ORDER BY number DESC
"""
_TAG_COUNT = "SELECT count(*) FROM (SELECT 1 FROM run_tags WHERE tag = ? LIMIT 5000) sample"
_CALLS = f"""
SELECT runs.id, {codec.COLUMNS} FROM calls JOIN entries USING (run, seq)
JOIN runs ON runs.number = calls.run WHERE calls.id IN ({{}}) ORDER BY calls.id DESC
"""


class SqlJournal(Journal):
    def __init__(self, backend: Backend) -> None:
        self.backend, self.memories = backend, SqlMemories(backend)

    async def read(self, run_id: str) -> list[Entry]:
        return codec.entries_of(await self.rows(_ENTRIES, run_id), run_id, self)

    async def ids(self) -> list[str]:
        return [id for (id,) in await self.rows("SELECT id FROM runs ORDER BY number")]

    async def runs(self, limit: int | None = None, where: RunFilter | None = None) -> list[Summary]:
        return await self.backend.read(partial(_runs, limit, where or RunFilter()))

    async def conversation_of(self, run_id: str) -> str:
        if await self.is_format_1():
            return await super().conversation_of(run_id)
        rows = await self.rows("SELECT conversation FROM runs WHERE id = ?", run_id)
        return (rows and rows[0][0]) or run_id

    async def calls(
        self, conversation: str, keys: Collection[str] | None = None
    ) -> list[tuple[str, Entry]]:
        if await self.is_format_1():
            return await super().calls(conversation, keys)
        ids, values = "SELECT id FROM calls WHERE conversation = ?", [conversation]
        if keys is not None:
            ids = f"{ids} AND key IN ({marks(keys)}) UNION {ids} AND identity IN ({marks(keys)})"
            values = [conversation, *keys] * 2
        rows = await self.rows(_CALLS.format(ids), *values)
        return [(row[0], codec.entries_of([row[1:]], row[0], self)[0]) for row in rows]

    async def evals(self) -> list[tuple[str, Evaluating]]:
        rows = await self.rows(_EVALS, f"{EVAL_PREFIX}%")
        return [
            (id, cast(Evaluating, codec.decode("Evaluating", data))) for id, data in rows if data
        ]

    @abstractmethod
    async def running(self, run_ids: Collection[str]) -> set[str] | None:
        """Those that a living process is writing to. None if that cannot be found out."""

    async def is_format_1(self) -> bool:
        return await self.backend.read(lambda tables: [tables.format()]) == [1]

    async def rows(self, query: str, *values: object) -> list[Any]:
        return await self.backend.read(lambda tables: tables.rows(query, *values))


def start_columns(run_id: str, entries: Sequence[Entry]) -> dict[str, Any]:
    """What is indexed of a run's first entry. All None if these entries do not start a run."""
    if not (entries and isinstance(start := entries[0].event, Started)):
        names = ("started", "model", "parent", "follows", "conversation", "origin", "tags")
        return dict.fromkeys(names)
    return {
        "started": entries[0].at,
        "model": start.model,
        "parent": start.parent,
        "follows": start.after[0] if start.after else None,
        "conversation": start.conversation or None,
        "origin": origin_of(start) or run_id,  # whose conversation it has if it names none
        "tags": sorted(tags_of(start.metadata)),
    }


def call_columns(event: Event) -> dict[str, str | None]:
    """What is indexed of an external call. All None for any other event."""
    if not is_external_call(event):
        return {"key": None, "identity": None}
    return {"key": event.call.key, "identity": event.identity or None}


def end_columns(last: Event) -> dict[str, str]:
    outcome, cause = outcome_of(last), last.cause if isinstance(last, Ended) else ""
    return {"status": outcome["status"], "cause": cause, "outcome": json.dumps(outcome)}


def marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values)) or "NULL"


def _runs(limit: int | None, where: RunFilter, tables: Tables) -> list[Summary]:
    if tables.format() == 1:
        return where.select(format1.summaries(tables), limit)
    tags = list(tags_of(where.metadata))
    if len(tags) > 1:  # the search goes through the runs of the first, so that is the rarest
        tags.sort(key=lambda tag: tables.rows(_TAG_COUNT, tag)[0][0])
    joins = [f"JOIN run_tags t{n} ON t{n}.run = number AND t{n}.tag = ?" for n in range(len(tags))]
    conditions = dict(_conditions(where, tables))
    numbers = (
        f"SELECT number FROM runs {' '.join(joins)} WHERE {' AND '.join(conditions)} "
        f"ORDER BY {'t0.run' if tags else 'number'} DESC LIMIT ?"
    )
    values = [*tags, *(value for some in conditions.values() for value in some), limit or 2**62]
    return summaries_of(numbers, values, tables)


def summaries_of(numbers: str, values: Sequence[object], tables: Tables) -> list[Summary]:
    """Of the runs whose numbers this query selects. The newest first."""
    summaries = []
    for id, at, conversation, outcome, data in tables.rows(_SUMMARIES.format(numbers), *values):
        with suppress(ValueError):  # a damaged run must not hide the others
            start = cast(Started, codec.decode("Started", data))
            summaries.append(summary_of(id, at, start, json.loads(outcome), conversation))
    return summaries


def _conditions(where: RunFilter, tables: Tables) -> Iterator[tuple[str, Sequence[object]]]:
    yield "conversation IS NOT NULL", ()
    if where.statuses is not None:
        # An expression cannot use the index, which SQLite might prefer to a more selective one.
        is_narrow = where.conversation or where.parent or where.after or where.metadata
        is_period = where.since is not None and where.until is not None
        is_common = (is_narrow or is_period) and "done" in where.statuses
        yield (
            f"""{"status || ''" if is_common else "status"} IN ({marks(where.statuses)})""",
            where.statuses,
        )
    if where.before is not None:
        if not (cursor := tables.rows("SELECT number FROM runs WHERE id = ?", where.before)):
            raise where.no_cursor()
        yield "number < ?", cursor[0]
    comparisons = {
        "started >= ?": where.since,
        "started < ?": where.until,
        "conversation = ?": where.conversation,
        "follows = ?": where.after,
        "parent = ?" if where.parent else "coalesce(parent, '') = ?": where.parent,
    }
    yield from ((sql, [value]) for sql, value in comparisons.items() if value is not None)
