"""The journal in PostgreSQL, which any number of machines may share.

Each append is one statement, so a process that freezes holds no lock that another must wait for.
"""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache

from bethink.core.errors import StoreError
from bethink.core.events import Entry
from bethink.core.journal import Writer
from bethink.core.threads import in_thread
from bethink.journal import codec, errors
from bethink.journal.outcomes import failed_tools_after
from bethink.journal.postgres.database import Database
from bethink.journal.postgres.tables import Connection
from bethink.journal.sql import SqlJournal, call_columns, end_columns, start_columns

# An owner whose advisory lock can be taken has disconnected.
_IS_FREE = "(runs.owner IS NULL OR pg_try_advisory_xact_lock_shared(runs.owner))"
_CLAIM = f"""
INSERT INTO runs (id, lease, owner) VALUES (%s, 1, %s)
ON CONFLICT (id) DO UPDATE SET lease = runs.lease + 1, owner = excluded.owner
WHERE %s OR {_IS_FREE} RETURNING number, lease, length, failed_tools
"""
# The length is the new one already if this is sent again, after a reply that was lost.
_APPEND = """
WITH run AS (
    UPDATE runs SET length = %(end)s, status = %(status)s, outcome = %(outcome)s,
        cause = %(cause)s, failed_tools = %(failed_tools)s, model = coalesce(model, %(model)s),
        started = coalesce(started, %(started)s), parent = coalesce(parent, %(parent)s),
        follows = coalesce(follows, %(follows)s), conversation = coalesce(
            conversation, %(conversation)s,
            (SELECT conversation FROM runs WHERE id = %(origin)s), %(origin)s
        )
    WHERE number = %(number)s AND lease = %(lease)s AND length IN (%(start)s, %(end)s)
    RETURNING number, conversation
), new AS (
    SELECT * FROM json_to_recordset(%(rows)s) AS given (
        seq integer, at float8, path text, digest text, kind text, data text, checksum bigint,
        key text, identity text
    )
), added AS (
    INSERT INTO entries SELECT number, seq, at, path, digest, kind, data, checksum FROM run, new
    ON CONFLICT DO NOTHING
), called AS (
    INSERT INTO calls (run, seq, conversation, key, identity)
    SELECT number, seq, conversation, key, identity FROM run, new WHERE key IS NOT NULL
    ORDER BY seq ON CONFLICT DO NOTHING
), tagged AS (
    INSERT INTO run_tags SELECT unnest(%(tags)s::text[]), number FROM run ON CONFLICT DO NOTHING
)
SELECT 1 FROM run
"""
_KEYS = ("seq", *codec.COLUMNS.split(", "))


class PostgresJournal(SqlJournal):
    def __init__(self, database: Database, *, takes_over: bool = False) -> None:
        super().__init__(database)
        self.database, self.location, self.takes_over = database, database.url, takes_over

    @staticmethod
    @cache
    def at(url: str) -> "PostgresJournal":
        """Every agent in a process shares one pool."""
        return PostgresJournal(Database(url))

    def __str__(self) -> str:
        return self.database.name

    def taking_over(self) -> "PostgresJournal":
        return PostgresJournal(self.database, takes_over=True)

    async def identity(self) -> str:
        """The same from every machine, whatever its URL, and for no other store."""
        return self.database.identity or await self.database.run(lambda _: self.database.identity)

    @asynccontextmanager
    async def drive(self, run_id: str) -> AsyncIterator[Writer]:
        await self.database.upgrade()
        writer = _Writer(self.database, run_id)
        try:
            await self._claim(run_id, writer)
            yield writer
        finally:
            with suppress(StoreError):  # the error before this one says more
                await in_thread(writer.release)
            if self.database.writers.get(run_id) is writer:
                del self.database.writers[run_id]

    async def _claim(self, run_id: str, writer: "_Writer") -> None:
        """A writer that has just been cancelled or killed needs a moment to release the run."""
        for pause in (0, 0.01, 0.1, 0.5):
            await asyncio.sleep(pause)
            if self.takes_over:
                self.database.writers[run_id] = writer
            is_ours = self.database.writers.setdefault(run_id, writer) is writer
            if is_ours and await in_thread(writer.claim, self.takes_over):
                return
        raise errors.busy(run_id)

    async def running(self, run_ids: Collection[str]) -> set[str]:
        is_free = _IS_FREE.replace("owner", "driver") if await self.is_format_1() else _IS_FREE
        held = f"SELECT id FROM runs WHERE id = ANY(?) AND NOT {is_free}"
        return {id for (id,) in await self.rows(held, list(run_ids))}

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
                numbers = [number for number, _ in found.values()]
                for table in ("entries", "run_tags", "calls"):
                    connection.execute(f"DELETE FROM {table} WHERE run = ANY(%s)", [numbers])

        await self.database.upgrade()
        await self.database.run(remove)


class _Writer:
    """Every entry is durable: a server that lost one, while the run went on, would leave a gap."""

    def __init__(self, database: Database, run_id: str) -> None:
        self._database, self._run_id = database, run_id
        self._number = self._lease = self._length = 0
        self._failed_tools = ""
        self._in_order = asyncio.Lock()
        self._lock = threading.Lock()  # a write that was cancelled may still be under way

    async def __call__(self, *entries: Entry, durable: bool = False) -> None:
        if entries:
            async with self._in_order:
                await in_thread(self._append, entries)

    def claim(self, by_force: bool) -> bool:
        given = [self._run_id, self._database.owner, by_force]
        with self._lock:
            if held := self._database.as_owner(lambda db: db.execute(_CLAIM, given).fetchone()):
                self._number, self._lease, self._length, self._failed_tools = held
            return bool(held)

    def release(self) -> None:
        release = "UPDATE runs SET owner = NULL WHERE number = %s AND lease = %s"
        with self._lock:
            if self._lease:
                self._database.blocking(lambda db: db.execute(release, [self._number, self._lease]))

    def _append(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            start, end = self._length, self._length + len(entries)
            rows = [
                dict(zip(_KEYS, (seq, *codec.row_of(one)), strict=True)) | call_columns(one.event)
                for seq, one in enumerate(entries, start)
            ]
            given = start_columns(self._run_id, entries) | end_columns(entries[-1].event)
            given |= {"number": self._number, "lease": self._lease, "start": start, "end": end}
            given["failed_tools"] = failed_tools_after(entries, self._failed_tools)
            given["rows"] = json.dumps(rows, ensure_ascii=False)
            lease, self._lease = self._lease, 0  # after a write of unknown outcome, no more
            if not self._database.blocking(lambda db: db.execute(_APPEND, given).fetchone()):
                raise errors.fenced(self._run_id)
            self._lease, self._length, self._failed_tools = lease, end, given["failed_tools"]
