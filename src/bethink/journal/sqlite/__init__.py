"""The journal in one SQLite file, which any number of processes may share."""

import asyncio
import os
import shutil
import sqlite3
import sys
import tempfile
import weakref
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bethink.core.errors import StoreError
from bethink.core.events import Ended, Entry, Started
from bethink.core.journal import Writer, is_external_call
from bethink.core.messages import digest
from bethink.journal import codec, errors
from bethink.journal.outcomes import failed_tools_after
from bethink.journal.sql import SqlJournal, call_columns, end_columns, start_columns
from bethink.journal.sqlite.database import Database

_CLAIM = """
INSERT INTO runs (id, lease) VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET lease = lease + 1
RETURNING number, lease, failed_tools
"""
_APPEND = """
INSERT INTO entries SELECT NULL, number, ?, ?, ?, ?, ?, ? FROM runs WHERE number = ? AND lease = ?
"""
_START = """
UPDATE runs SET started = :started, model = :model, parent = :parent, follows = :follows,
    conversation = coalesce(
        :conversation, (SELECT conversation FROM runs WHERE id = :origin), :origin
    )
WHERE number = :number
"""
_CALL = """
INSERT INTO calls SELECT NULL, number, last_insert_rowid(), conversation, :key, :identity
FROM runs WHERE number = :number
"""
_END = """
UPDATE runs SET status = :status, cause = :cause, outcome = :outcome, failed_tools = :failed_tools
WHERE number = :number
"""


class SqliteJournal(SqlJournal):
    """Calls block for as long as a write takes, which is less than handing it to a thread."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.location, self._database = str(self.path), Database.at(self.path)
        super().__init__(self._database)

    def __str__(self) -> str:
        return self.location

    @classmethod
    def temporary(cls) -> "SqliteJournal":
        """One that is deleted when nothing refers to it any more."""
        folder = tempfile.mkdtemp(prefix="bethink-")
        journal = cls(Path(folder, "runs.db"))
        weakref.finalize(journal._database, _remove, folder, os.getpid())
        return journal

    @asynccontextmanager
    async def drive(self, run_id: str) -> AsyncIterator[Writer]:
        with ExitStack() as held:
            # A writer that has just been cancelled needs a moment to release its lock.
            for pause in (0.01, 0.1, 0.5, None):
                try:
                    held.enter_context(self._lock(run_id))
                    break
                except StoreError:
                    if pause is None:
                        raise
                    await asyncio.sleep(pause)
            with self._database.transaction() as db:
                [(number, lease, failed_tools)] = db.execute(_CLAIM, [run_id])
            yield _Writer(self._database, run_id, number, lease, failed_tools)

    async def delete(self, run_ids: list[str]) -> None:
        with self._database.transaction() as db:
            for run_id in run_ids:
                with self._lock(run_id):
                    gone = [*db.execute("DELETE FROM runs WHERE id = ? RETURNING number", [run_id])]
                    db.executemany("DELETE FROM run_tags WHERE run = ?", gone)
                    db.executemany("DELETE FROM calls WHERE run = ?", gone)
                    if not db.executemany("DELETE FROM entries WHERE run = ?", gone).rowcount:
                        raise errors.missing(run_id, self)
        self._database.purge()

    async def running(self, run_ids: Collection[str]) -> set[str] | None:
        if sys.platform == "win32":
            return None
        import fcntl  # filelock would create the file, or truncate it

        held = set()
        for run_id in run_ids:
            try:
                with self._lock_path(run_id).open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                held.add(run_id)
            except FileNotFoundError:
                pass
            except OSError:
                return None
        return held

    def _lock_path(self, run_id: str) -> Path:
        return Path(f"{self._database.path}-locks", digest(run_id))

    @contextmanager
    def _lock(self, run_id: str) -> Iterator[None]:
        """The system releases it when its process dies, so a crashed run is free at once."""
        path = self._lock_path(run_id)
        lock = FileLock(path, timeout=0, thread_local=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise errors.busy(run_id) from None
        except OSError as error:
            raise StoreError(f"cannot write to the store {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
            lock.release()


@dataclass
class _Writer:
    database: Database
    run_id: str
    number: int
    lease: int
    failed_tools: str
    is_marked_unfinished: bool = False

    async def __call__(self, *entries: Entry, durable: bool = False) -> None:
        if not entries:
            return
        last, failed_tools = entries[-1].event, failed_tools_after(entries, self.failed_tools)
        is_indexed = (
            isinstance(last, Started | Ended)
            or is_external_call(last)
            or failed_tools != self.failed_tools
        )
        if self.is_marked_unfinished and len(entries) == 1 and not is_indexed:
            with self.database.connection(durable=durable) as db:  # most writes: one statement
                self._append(db, entries[0])
            return
        columns: dict[str, Any] = start_columns(self.run_id, entries) | end_columns(last)
        columns |= {"number": self.number, "failed_tools": failed_tools}
        with self.database.transaction(durable=durable) as db:
            db.execute(_END, columns)
            if columns["started"] is not None:
                db.execute(_START, columns)
                tags = [(tag, self.number) for tag in columns["tags"]]
                db.executemany("INSERT OR IGNORE INTO run_tags VALUES (?, ?)", tags)
            for entry in entries:
                self._append(db, entry)
                if is_external_call(entry.event):
                    db.execute(_CALL, columns | call_columns(entry.event))
        self.is_marked_unfinished, self.failed_tools = not isinstance(last, Ended), failed_tools

    def _append(self, db: sqlite3.Connection, entry: Entry) -> None:
        if not db.execute(_APPEND, [*codec.row_of(entry), self.number, self.lease]).rowcount:
            raise errors.fenced(self.run_id)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        shutil.rmtree(folder, ignore_errors=True)
