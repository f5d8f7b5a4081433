"""A store's SQLite file: one connection for each process, transactions, and read-only access."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from bethink.core.errors import StoreError
from bethink.journal import codec
from bethink.journal.sqlite.tables import APPLICATION, SqliteTables
from bethink.journal.tables import Tables

T = TypeVar("T")

_BUSY_TIMEOUT = 60  # seconds to wait for another process's write


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._close: Callable[[], object] = lambda: None
        self._inode = 0
        self._is_durable: bool | None = None
        self._lock = threading.Lock()

    @staticmethod
    def at(path: Path) -> "Database":
        """Shared by all its users in this process, and closed when the last of them is gone."""
        path = Path(os.path.realpath(path))
        with _registry_lock:
            database = _by_path.get(path)
            if database is None or database._was_replaced():
                database = _by_path[path] = Database(path)
                _live.add(database)
            return database

    async def read(self, work: Callable[[Tables], list[T]]) -> list[T]:
        """Gives nothing if the store does not exist yet."""
        with self._lock, self._errors():
            if self._db is None and not self.path.exists():
                return []
            if self._db is None and not (
                _is_writable(self.path) and _is_writable(self.path.parent)
            ):
                return self._read_only(work)
            return work(SqliteTables(self._connected()))

    async def write(self, work: Callable[[Tables], T]) -> T:
        with self.transaction() as db:
            return work(SqliteTables(db))

    @contextmanager
    def connection(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """For writing. Each statement is a transaction by itself."""
        with self._lock, self._errors():
            db = self._connected()
            if self._is_durable is None:  # this connection's first write
                self._upgrade(db)
            if durable is not self._is_durable:
                db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._is_durable = durable
            yield db

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        with self.connection(durable=durable) as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def purge(self) -> None:
        """Empties the write-ahead log, which would keep a copy of deleted rows."""
        with self.connection() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(
                f"cannot use the store {self.path}: {error}. What it held is still there."
            ) from error
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self.path} is damaged, or is not a store ({error}). It was left as it is."
            ) from error

    def _connected(self) -> sqlite3.Connection:
        if self._db is None:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)  # it will hold all that the user's tools return
            if not _is_writable(self.path):  # SQLite would leave a read-only -wal file beside it
                raise StoreError(f"cannot write to the store {self.path}: it is read-only")
            db = sqlite3.connect(
                self.path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
            self._close = weakref.finalize(self, db.close)
            try:
                self._prepare(db)
            except BaseException:
                self._close()
                raise
            self._db, self._inode, self._is_durable = db, self.path.stat().st_ino, None
        return self._db

    def _prepare(self, db: sqlite3.Connection) -> None:
        if not self._format(db):
            self._upgrade(db)
        _use_wal(db)
        db.execute("PRAGMA secure_delete = ON")

    def _upgrade(self, db: sqlite3.Connection) -> None:
        if self._format(db) < codec.FORMAT:
            with db:
                db.execute("BEGIN IMMEDIATE")
                SqliteTables(db).upgrade(self._format(db))  # another process may have been first

    def _format(self, db: sqlite3.Connection) -> int:
        """0 for an empty file. Raises for anything but a store that this version can use."""
        [(application, version, tables)] = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != APPLICATION:
            raise StoreError(f"{self.path} is another program's database, not a bethink store")
        codec.check_format(version, self.path)
        return int(version) if tables else 0

    def _read_only(self, work: Callable[[Tables], list[T]]) -> list[T]:
        """Creates no file. Without a -shm file it can take no locks, so it checks for a writer."""

        def attempt() -> list[T]:
            has_wal, has_shm = (os.access(f"{self.path}-{end}", os.R_OK) for end in ("wal", "shm"))
            unlocked = "vfs=win32-none" if os.name == "nt" else "vfs=unix-none"
            option = "immutable=1" if not has_wal else "" if has_shm else unlocked
            uri = f"{self.path.as_uri()}?mode=ro&{option}"
            with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT)) as db:
                if option == unlocked:  # the log's index is then kept in memory
                    db.execute("PRAGMA locking_mode = EXCLUSIVE")
                return work(SqliteTables(db)) if self._format(db) else []

        for _ in range(3):
            modified = self.path.stat().st_mtime_ns
            with suppress(sqlite3.DatabaseError):
                result = attempt()
                if self.path.stat().st_mtime_ns == modified:
                    return result
        return attempt()

    def _was_replaced(self) -> bool:
        try:
            return self._db is not None and self.path.stat().st_ino != self._inode
        except OSError:
            return True


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _use_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for others when it changes mode, so the waiting is done here."""
    deadline = time.monotonic() + _BUSY_TIMEOUT
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return


_registry_lock = threading.Lock()
_by_path = weakref.WeakValueDictionary[Path, Database]()
_live = weakref.WeakSet[Database]()
_held_for_fork: list[Database] = []


def _close_before_fork() -> None:
    """File locks are not inherited, but SQLite's record of them is, even by new connections.

    A child would write without locks, to a log that the parent deletes when it exits.
    """
    _registry_lock.acquire()
    for database in list(_live):
        database._lock.acquire()
        _held_for_fork.append(database)
        database._close()
        database._db = None


def _release_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork,
        after_in_parent=_release_after_fork,
        after_in_child=_release_after_fork,
    )
