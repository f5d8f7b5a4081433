"""A store's PostgreSQL database: its connection pool, and retries across a restart."""

import atexit
import os
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from bethink.core.errors import SetupError, StoreError
from bethink.core.threads import in_thread
from bethink.journal import codec, without_password
from bethink.journal.postgres.tables import Connection, PostgresTables
from bethink.journal.tables import Tables

T = TypeVar("T")

_OUTAGE = 60  # seconds to retry for when the server goes away
_CONNECTIONS = 8
_DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "20", "tcp_user_timeout": "30000"}
_MEMORY_LOCK = int.from_bytes(b"BTHM")

# A client that freezes inside a transaction must not hold its locks, and a host that vanishes must
# not seem to drive its runs. An intent is worth nothing unless its commit is on disk.
_SESSION = """
SET search_path = bethink; SET idle_in_transaction_session_timeout = '10s';
SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""

_inherited: list[object] = []  # kept from the garbage collector


class Database:
    """Its calls block, on threads, so that any event loop can use the one pool."""

    def __init__(self, url: str) -> None:
        self.url, self.name = url, without_password(url)
        try:
            self._settings: Any = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.Error:  # its message may quote the password
            raise SetupError(f"{self.name} is not a PostgreSQL URL that can be read") from None
        self.identity = ""
        """The store's unique id, once it has been opened."""
        self._format = 0
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _reset(self) -> None:
        self.owner = secrets.randbits(63)
        """Identifies this process, which holds it as an advisory lock for as long as it lives."""
        self.writers: dict[str, object] = {}
        """By run id. The advisory lock does not exclude two writers in this process."""
        self._pool: ConnectionPool[Connection] | None = None
        self._own: Connection | None = None
        self._opening, self._own_lock = threading.Lock(), threading.Lock()

    def _after_fork(self) -> None:
        """The connections are the parent's, and closing them properly would end its sessions."""
        _inherited.append((self._pool, self._own))
        if self._own and not self._own.closed:
            os.close(self._own.fileno())  # or a parent that died would still hold its runs
        self._reset()

    async def read(self, work: Callable[[Tables], list[T]]) -> list[T]:
        return await self.run(lambda connection: work(PostgresTables(connection)))

    async def write(self, work: Callable[[Tables], T]) -> T:
        def exclusively(connection: Connection) -> T:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MEMORY_LOCK])
                return work(PostgresTables(connection))

        await self.upgrade()
        return await self.run(exclusively)

    def purge(self) -> None:
        """That is left to the server's vacuum."""

    async def upgrade(self) -> None:
        """Call it before any write."""
        if self._format != codec.FORMAT:
            await self.run(lambda connection: PostgresTables(connection).upgrade())
            self._format = codec.FORMAT

    async def run(self, work: Callable[[Connection], T]) -> T:
        """`work` is done again if its connection is lost, so it must be safe to repeat."""
        return await in_thread(self.blocking, work)

    def blocking(self, work: Callable[[Connection], T]) -> T:
        def pooled() -> T:
            assert self._pool
            with self._pool.connection(_OUTAGE) as connection:
                return work(connection)

        return self._with_retries(pooled)

    def as_owner(self, work: Callable[[Connection], T]) -> T:
        """On the connection that holds this process's lock, so the lock is known to be held."""

        def attempt() -> T:
            with self._own_lock:
                if self._own is None or self._own.closed:
                    self._own = self._connect()
                self._own.execute("SELECT pg_try_advisory_lock(%s)", [self.owner])
                return work(self._own)

        return self._with_retries(attempt)

    def _with_retries(self, attempt: Callable[[], T]) -> T:
        deadline, pause = time.monotonic() + _OUTAGE, 0.01
        while True:
            try:
                self._open()
                return attempt()
            except psycopg.Error as error:
                if not (self._pool and _is_transient(error)) or time.monotonic() > deadline:
                    cause = str(error).strip().partition("\n")[0]
                    raise StoreError(
                        f"cannot use the store {self.name}: {cause}. What it held is still there."
                    ) from error
            time.sleep(pause := min(2 * pause, 1))

    def _open(self) -> None:
        with self._opening:
            if self._pool:
                return
            with self._connect() as connection:
                tables = PostgresTables(connection)
                if not tables.format():
                    tables.upgrade()
                [(self._format, self.identity)] = tables.rows("SELECT format, identity FROM store")
            codec.check_format(self._format, self.name)
            self._pool = ConnectionPool(
                kwargs=self._settings | {"autocommit": True},
                configure=_configure,
                min_size=1,
                max_size=_CONNECTIONS,
                reconnect_timeout=3,  # so that it does not back off for longer than a restart takes
                reconnect_failed=ConnectionPool.check,
                open=True,
            )
            atexit.register(self._close)

    def _connect(self) -> Connection:
        connection = psycopg.connect(autocommit=True, **self._settings)
        _configure(connection)
        return connection

    def _close(self) -> None:
        for one in (self._own, self._pool):
            if one:
                one.close()


def _configure(connection: Connection) -> None:
    connection.execute(_SESSION)


def _is_transient(error: psycopg.Error) -> bool:
    """The connection was lost or ended, or the transaction gave way to another."""
    state = error.sqlstate or ("08" if isinstance(error, psycopg.OperationalError) else "")
    return state.startswith(("08", "57P", "40", "25P03"))
