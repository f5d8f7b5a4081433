"""The journal in one SQLite file, which any number of processes may share."""

import asyncio
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bethink.core.errors import StoreError
from bethink.core.events import Entry, Started, Summary, Writer
from bethink.core.messages import digest
from bethink.journal import codec

FORMAT = 1
_APPLICATION = int.from_bytes(b"BTHK")
_PATIENCE = 60  # seconds to wait for another process's write

_SCHEMA = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        epoch INTEGER NOT NULL, follows TEXT
    )""",
    """CREATE TABLE entries (
        seq INTEGER PRIMARY KEY, run INTEGER NOT NULL, at REAL NOT NULL, path TEXT NOT NULL,
        digest TEXT NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL, checksum INTEGER NOT NULL
    )""",
    "CREATE INDEX entries_by_run ON entries (run)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_SUMMARIES = """
SELECT id, json_extract(first.data, '$.task'), json_extract(first.data, '$.model'), first.at,
       iif(last.kind = 'Ended' AND json_valid(last.data), json_extract(last.data, '$.status'),
           'unfinished')
FROM runs
JOIN entries first ON first.seq = (SELECT min(seq) FROM entries WHERE run = number)
JOIN entries last ON last.seq = (SELECT max(seq) FROM entries WHERE run = number)
WHERE json_valid(first.data) ORDER BY number DESC LIMIT ?
"""


class SqliteJournal:
    """Calls block for as long as a write takes, which is less than handing it to a thread."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def temporary(cls) -> "SqliteJournal":
        """One that is gone when nothing refers to it any more."""
        folder = tempfile.mkdtemp(prefix="bethink-")
        journal = cls(Path(folder, "runs.db"))
        weakref.finalize(journal, shutil.rmtree, folder, ignore_errors=True)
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
            with self._writing() as db:
                [(number, epoch)] = db.execute(
                    "INSERT INTO runs (id, epoch) VALUES (?, 1) ON CONFLICT (id) "
                    "DO UPDATE SET epoch = epoch + 1 RETURNING number, epoch",
                    [run_id],
                )

            async def write(*entries: Entry, durable: bool = False) -> None:
                with self._writing(durable=durable) as db:
                    fence = "SELECT 1 FROM runs WHERE number = ? AND epoch = ?"
                    if not db.execute(fence, [number, epoch]).fetchone():
                        raise StoreError(f"run {run_id!r} was taken over or deleted meanwhile")
                    for entry in entries:
                        _insert(db, number, entry)

            yield write

    async def read(self, run_id: str) -> list[Entry]:
        if not self.path.exists():
            return []
        with self._connection() as db:
            rows = db.execute(
                "SELECT at, path, digest, kind, data, checksum FROM entries "
                "WHERE run = (SELECT number FROM runs WHERE id = ?) ORDER BY seq",
                [run_id],
            ).fetchall()
        entries = []
        for number, (at, path, request, kind, data, checksum) in enumerate(rows, 1):
            try:
                if checksum != _checksum(path, request, kind, data):
                    raise ValueError("its checksum is wrong")
                entries.append(Entry(codec.decode(kind, data), at, path, request))
            except ValueError as error:
                cause = str(error).splitlines()[0]
                raise StoreError(
                    f"entry {number} of run {run_id!r} in {self.path} is damaged: {cause}"
                ) from error
        return entries

    async def runs(self, limit: int | None = None) -> list[Summary]:
        if not self.path.exists():
            return []
        with self._connection() as db:
            return [Summary(*row) for row in db.execute(_SUMMARIES, [limit or -1])]

    async def delete(self, run_ids: list[str]) -> None:
        with self._writing() as db:
            for run_id in run_ids:
                with self._alone_with(run_id):
                    gone = db.execute("DELETE FROM runs WHERE id = ? RETURNING number", [run_id])
                    if not db.executemany("DELETE FROM entries WHERE run = ?", [*gone]).rowcount:
                        raise StoreError(f"there is no run {run_id!r} in {self.path}")
            for run_id in run_ids:
                for (child,) in db.execute("SELECT id FROM runs WHERE follows = ?", [run_id]):
                    raise StoreError(f"run {child!r} continues {run_id!r}; delete them together")
        with self._connection() as db:  # or the write-ahead log would keep a copy
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _alone_with(self, run_id: str) -> Iterator[None]:
        """The system drops this lock when its process dies, so a crashed run is free at once."""
        folder = self.path.with_name(f"{self.path.name}-locks")
        lock = FileLock(folder / digest(run_id), timeout=0, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise StoreError(f"run {run_id!r} is running now, in this process or another") from None
        except OSError as error:
            raise StoreError(f"cannot write to the store {self.path}: {error.strerror}") from error
        try:
            yield
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    @contextmanager
    def _writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._db = self._db or self._open()
                yield self._db
            except (sqlite3.OperationalError, OSError) as error:
                raise StoreError(
                    f"cannot use the store {self.path}: {error}. What it held is still there."
                ) from error
            except sqlite3.DatabaseError as error:
                raise StoreError(
                    f"{self.path} is damaged, or is not a store ({error}). It was left as it is."
                ) from error

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(mode=0o600)  # it will hold all that the user's tools return
        db = sqlite3.connect(self.path, _PATIENCE, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, db.close)
        if self._is_empty(db):
            with db:
                db.execute("BEGIN IMMEDIATE")
                for statement in _SCHEMA if self._is_empty(db) else ():
                    db.execute(statement)
        _use_wal(db)
        db.execute("PRAGMA secure_delete = ON")
        return db

    def _is_empty(self, db: sqlite3.Connection) -> bool:
        """Raises for a file that holds anything but a journal that this version can use."""
        [(application, version, tables)] = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION:
            raise StoreError(f"{self.path} is another program's database, not a bethink store")
        if version > FORMAT:
            raise StoreError(
                f"{self.path} has format {version}, from a newer bethink; this one reads up to "
                f"format {FORMAT}. Upgrade bethink to open it."
            )
        return not tables


def _use_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for others when it changes mode, so the waiting is done here."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return


def _insert(db: sqlite3.Connection, run: int, entry: Entry) -> None:
    stored = (entry.path, entry.digest, *codec.encode(entry.event))
    db.execute(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        [run, entry.at, *stored, _checksum(*stored)],
    )
    if isinstance(entry.event, Started) and entry.event.after:
        db.execute("UPDATE runs SET follows = ? WHERE number = ?", [entry.event.after[0], run])


def _checksum(*columns: object) -> int:
    """SQLite checks its structure but not its contents, and a changed byte may be an amount."""
    return zlib.crc32("\0".join(map(str, columns)).encode())
