"""A store's SQLite file: opening it, knowing its format, and writing to it in transactions."""

import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bethink.core.errors import StoreError
from bethink.journal import codec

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
    f"PRAGMA user_version = {codec.FORMAT}",
)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db: sqlite3.Connection | None = None
        self._is_durable: bool | None = None
        self._lock = threading.Lock()

    def forget(self) -> None:
        """After a deletion, of which the write-ahead log would keep a copy."""
        with self.connection() as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        with self.connection(durable=durable) as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def connection(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """A statement outside `writing` is a transaction by itself."""
        with self._lock:
            try:
                self._db = self._db or self._open()
                if durable is not self._is_durable:
                    self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._is_durable = durable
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
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)  # it will hold all that the user's tools return
        db = sqlite3.connect(
            self.path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
        )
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
        codec.check_format(version, self.path)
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
