"""The journal in PostgreSQL, which any number of machines may share.

Each append is one statement, so a process that freezes holds no lock that another must wait for.
"""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from bethink.core.errors import StoreError
from bethink.core.events import Ended, Entry, Started
from bethink.core.grades import Evaluating
from bethink.core.journal import Summary, Writer
from bethink.core.threads import in_thread
from bethink.journal import codec, errors
from bethink.journal.memories import SqlMemories
from bethink.journal.postgres.database import Connection, Database
from bethink.journal.postgres.tables import PostgresBackend

# A driver whose lock can be had has gone.
_IS_FREE = "(runs.driver IS NULL OR pg_try_advisory_xact_lock_shared(runs.driver))"
_CLAIM = f"""
INSERT INTO runs (id, epoch, driver) VALUES (%s, 1, %s)
ON CONFLICT (id) DO UPDATE SET epoch = runs.epoch + 1, driver = excluded.driver
WHERE %s OR {_IS_FREE} RETURNING number, epoch, length
"""
# The length is the new one already if this is sent again, after a reply that was lost.
_APPEND = """
WITH run AS (
    UPDATE runs SET length = %(end)s, began = coalesce(began, %(began)s), ended = %(ended)s,
        follows = coalesce(follows, %(follows)s), evaluating = coalesce(%(evaluating)s, evaluating)
    WHERE number = %(number)s AND epoch = %(epoch)s AND length IN (%(start)s, %(end)s)
    RETURNING number
), added AS (
    INSERT INTO entries SELECT number, new.* FROM run, json_to_recordset(%(rows)s) AS new (
        seq integer, at float8, path text, digest text, kind text, data text, checksum bigint
    ) ON CONFLICT DO NOTHING
)
SELECT 1 FROM run
"""
_KEYS = ("seq", *codec.COLUMNS.split(", "))


@dataclass(frozen=True)
class PostgresJournal:
    database: Database
    takes_over: bool = False

    @staticmethod
    def at(url: str) -> "PostgresJournal":
        """Every agent in a process shares one pool."""
        return _shared(url)

    def __str__(self) -> str:
        return self.database.name

    @property
    def location(self) -> str:
        return self.database.url

    @property
    def memories(self) -> SqlMemories:
        return SqlMemories(PostgresBackend(self.database))

    def taking_over(self) -> "PostgresJournal":
        return replace(self, takes_over=True)

    async def identity(self) -> str:
        """The same from every machine, whatever its URL, and for no other store."""
        return self.database.identity or await self.database.run(lambda _: self.database.identity)

    @asynccontextmanager
    async def drive(self, run_id: str) -> AsyncIterator[Writer]:
        writer = _Writer(self.database, run_id)
        try:
            await self._claim(run_id, writer)
            yield writer
        finally:
            with suppress(StoreError):  # what failed before this says more
                await in_thread(writer.let_go)
            if self.database.driven.get(run_id) is writer:
                del self.database.driven[run_id]

    async def _claim(self, run_id: str, writer: "_Writer") -> None:
        """A driver that has just been cancelled or killed needs a moment to let go."""
        for pause in (0, 0.01, 0.1, 0.5):
            await asyncio.sleep(pause)
            if self.takes_over:
                self.database.driven[run_id] = writer
            is_ours = self.database.driven.setdefault(run_id, writer) is writer
            if is_ours and await in_thread(writer.claim, self.takes_over):
                return
        raise errors.busy(run_id)

    async def read(self, run_id: str) -> list[Entry]:
        rows = await self._rows(
            f"SELECT {codec.COLUMNS} FROM entries "
            "WHERE run = (SELECT number FROM runs WHERE id = %s) ORDER BY seq",
            run_id,
        )
        return codec.entries_of(rows, run_id, self)

    async def runs(self, limit: int | None = None) -> list[Summary]:
        rows = await self._rows(
            "SELECT id, began, ended FROM runs WHERE began IS NOT NULL "
            "ORDER BY number DESC LIMIT %s",
            limit or None,
        )
        unfinished = '{"status": "unfinished", "answer": null, "reason": ""}'
        return [Summary(id, **json.loads(a), **json.loads(b or unfinished)) for id, a, b in rows]

    async def evals(self) -> list[tuple[str, Evaluating]]:
        rows = await self._rows(
            "SELECT id, evaluating FROM runs WHERE evaluating IS NOT NULL ORDER BY number DESC"
        )
        return [(id, cast(Evaluating, codec.decode("Evaluating", data))) for id, data in rows]

    async def delete(self, run_ids: list[str]) -> None:
        def remove(connection: Connection) -> None:
            with connection.transaction():
                gone = f"DELETE FROM runs WHERE id = ANY(%s) RETURNING id, number, {_IS_FREE}"
                found = {id: rest for id, *rest in connection.execute(gone, [run_ids])}
                for run_id in run_ids:
                    if run_id not in found:
                        raise errors.missing(run_id, self)
                    if not found[run_id][1]:
                        raise errors.busy(run_id)
                followers = "SELECT follows, id FROM runs WHERE follows = ANY(%s)"
                for pair in connection.execute(followers, [run_ids]):
                    raise errors.continued(*pair)
                numbers = [number for number, _ in found.values()]
                connection.execute("DELETE FROM entries WHERE run = ANY(%s)", [numbers])

        await self.database.run(remove)

    async def _rows(self, query: str, *values: object) -> list[Any]:
        return await self.database.run(lambda db: db.execute(query, values).fetchall())


@cache
def _shared(url: str) -> PostgresJournal:
    return PostgresJournal(Database(url))


class _Writer:
    """Every entry is durable: a server that lost one, while the run went on, would leave a gap."""

    def __init__(self, database: Database, run_id: str) -> None:
        self._database, self._run_id = database, run_id
        self._number = self._epoch = self._length = 0
        self._in_order = asyncio.Lock()
        self._alone = threading.Lock()  # a write that was cancelled may still be under way

    async def __call__(self, *entries: Entry, durable: bool = False) -> None:
        async with self._in_order:
            await in_thread(self._append, entries)

    def claim(self, by_force: bool) -> bool:
        given = [self._run_id, self._database.driver, by_force]
        with self._alone:
            if held := self._database.as_driver(lambda db: db.execute(_CLAIM, given).fetchone()):
                self._number, self._epoch, self._length = held
            return bool(held)

    def let_go(self) -> None:
        release = "UPDATE runs SET driver = NULL WHERE number = %s AND epoch = %s"
        with self._alone:
            if self._epoch:
                self._database.blocking(lambda db: db.execute(release, [self._number, self._epoch]))

    def _append(self, entries: Sequence[Entry]) -> None:
        with self._alone:
            start, end = self._length, self._length + len(entries)
            rows = [(seq, *codec.row_of(entry)) for seq, entry in enumerate(entries, start)]
            written = json.dumps(
                [dict(zip(_KEYS, row, strict=True)) for row in rows], ensure_ascii=False
            )
            place = {"number": self._number, "epoch": self._epoch, "start": start, "end": end}
            given = place | _summary(entries) | {"rows": written}
            epoch, self._epoch = self._epoch, 0  # after a write of unknown outcome, no more
            if not self._database.blocking(lambda db: db.execute(_APPEND, given).fetchone()):
                raise errors.fenced(self._run_id)
            self._epoch, self._length = epoch, end


def _summary(entries: Sequence[Entry]) -> dict[str, str | None]:
    """What a list of runs needs is kept in the run's own row."""
    known: dict[str, str | None] = dict.fromkeys(("began", "follows", "ended", "evaluating"))
    for entry in entries:
        known["ended"] = None
        match event := entry.event:
            case Started():
                kept = {k: getattr(event, k) for k in ("task", "model", "strategy", "parent")}
                known["began"] = json.dumps(kept | {"started": entry.at})
                known["follows"] = event.after[0] if event.after else None
            case Ended(status, answer, reason):
                answer = answer and answer[:1000]
                known["ended"] = json.dumps({"status": status, "answer": answer, "reason": reason})
            case Evaluating():
                known["evaluating"] = codec.row_of(entry)[4]
    return known
