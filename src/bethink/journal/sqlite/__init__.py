"""The journal in one SQLite file, which any number of processes may share."""

import asyncio
import json
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from bethink.core.errors import StoreError
from bethink.core.events import Entry, Started
from bethink.core.grades import Evaluating
from bethink.core.journal import Summary, Writer
from bethink.core.messages import digest
from bethink.journal import codec, errors
from bethink.journal.memories import SqlMemories
from bethink.journal.sqlite.database import Database
from bethink.journal.sqlite.tables import SqliteBackend

# Several paths give a JSON array. One alone would give text, which ends at any NUL in it.
_SUMMARIES = """
SELECT id, started, json_extract(began, '$.task', '$.model', '$.strategy', '$.parent'),
       json_extract(ended, '$.status', '$.answer', '$.reason')
FROM (
    SELECT number, id, first.data began, first.at started,
           iif(last.kind = 'Ended' AND json_valid(last.data), last.data, NULL) ended
    FROM runs
    JOIN entries first ON first.seq = (SELECT min(seq) FROM entries WHERE run = number)
    JOIN entries last ON last.seq = (SELECT max(seq) FROM entries WHERE run = number)
    WHERE first.kind = 'Started' AND json_valid(first.data)
)
ORDER BY number DESC LIMIT ?
"""
_APPEND = """
INSERT INTO entries SELECT NULL, number, ?, ?, ?, ?, ?, ? FROM runs WHERE number = ? AND epoch = ?
"""
_EVALS = """
SELECT id, (
    SELECT data FROM entries WHERE run = number AND kind = 'Evaluating' ORDER BY seq DESC LIMIT 1
)
FROM runs JOIN entries first ON first.seq = (SELECT min(seq) FROM entries WHERE run = number)
WHERE first.kind = 'Evaluating' ORDER BY number DESC
"""


class SqliteJournal:
    """Calls block for as long as a write takes, which is less than handing it to a thread."""

    takes_over = False

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._database = Database.at(self.path)
        self.location, self.memories = str(self.path), SqlMemories(SqliteBackend(self._database))

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def temporary(cls) -> "SqliteJournal":
        """One that is gone when nothing refers to it any more."""
        folder = tempfile.mkdtemp(prefix="bethink-")
        journal = cls(Path(folder, "runs.db"))
        weakref.finalize(journal._database, _remove, folder, os.getpid())
        return journal

    @asynccontextmanager
    async def drive(self, run_id: str) -> AsyncIterator[Writer]:
        with ExitStack() as held:
            # A driver that has just been cancelled needs a moment to let go.
            for pause in (0.01, 0.1, 0.5, None):
                try:
                    held.enter_context(self._alone_with(run_id))
                    break
                except StoreError:
                    if pause is None:
                        raise
                    await asyncio.sleep(pause)
            with self._database.transaction() as db:
                [(number, epoch)] = db.execute(
                    "INSERT INTO runs (id, epoch) VALUES (?, 1) ON CONFLICT (id) "
                    "DO UPDATE SET epoch = epoch + 1 RETURNING number, epoch",
                    [run_id],
                )

            async def write(*entries: Entry, durable: bool = False) -> None:
                is_single = len(entries) == 1 and not isinstance(entries[0].event, Started)
                scope = self._database.connection if is_single else self._database.transaction
                with scope(durable=durable) as db:
                    if not all(_appended(db, number, epoch, entry) for entry in entries):
                        raise errors.fenced(run_id)

            yield write

    async def read(self, run_id: str) -> list[Entry]:
        rows = self._rows(
            f"SELECT {codec.COLUMNS} FROM entries "
            "WHERE run = (SELECT number FROM runs WHERE id = ?) ORDER BY seq",
            run_id,
        )
        return codec.entries_of(rows, run_id, self)

    async def runs(self, limit: int | None = None) -> list[Summary]:
        return [_summary(*row) for row in self._rows(_SUMMARIES, limit or -1)]

    async def evals(self) -> list[tuple[str, Evaluating]]:
        rows = self._rows(_EVALS)
        return [(id, cast(Evaluating, codec.decode("Evaluating", data))) for id, data in rows]

    async def delete(self, run_ids: list[str]) -> None:
        with self._database.transaction() as db:
            for run_id in run_ids:
                with self._alone_with(run_id):
                    gone = db.execute("DELETE FROM runs WHERE id = ? RETURNING number", [run_id])
                    if not db.executemany("DELETE FROM entries WHERE run = ?", [*gone]).rowcount:
                        raise errors.missing(run_id, self)
            for run_id in run_ids:
                for (child,) in db.execute("SELECT id FROM runs WHERE follows = ?", [run_id]):
                    raise errors.continued(run_id, child)
        self._database.purge()

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.read(lambda db: db.execute(query, values).fetchall())

    @contextmanager
    def _alone_with(self, run_id: str) -> Iterator[None]:
        """The system drops this lock when its process dies, so a crashed run is free at once."""
        folder = Path(f"{self._database.path}-locks")
        lock = FileLock(folder / digest(run_id), timeout=0, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise errors.busy(run_id) from None
        except OSError as error:
            raise StoreError(f"cannot write to the store {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        shutil.rmtree(folder, ignore_errors=True)


def _summary(id: str, started: float, began: str, ended: str | None) -> Summary:
    task, model, strategy, parent = json.loads(began)
    status, answer, reason = json.loads(ended or '["unfinished", null, ""]')
    answer = answer and answer[:1000]
    return Summary(id, task, model, started, status, strategy, answer, reason or "", parent)


def _appended(db: sqlite3.Connection, run: int, epoch: int, entry: Entry) -> bool:
    """False if the run is no longer this driver's."""
    if isinstance(entry.event, Started) and entry.event.after:
        db.execute("UPDATE runs SET follows = ? WHERE number = ?", [entry.event.after[0], run])
    return db.execute(_APPEND, [*codec.row_of(entry), run, epoch]).rowcount == 1
