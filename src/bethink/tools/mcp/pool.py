"""Keeps each conversation's connection open between its runs.

Connections live on an event loop of their own, because the loop that a run is on may be closed
before the next run starts, as it is by `asyncio.run`.
"""

import asyncio
import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent import futures
from contextvars import Context
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import anyio

from bethink.tools.mcp.connection import Connection

T = TypeVar("T")

_CLOSE_TIMEOUT = 10  # seconds; the SDK has killed a server after about 5


@dataclass(frozen=True, eq=False)
class _Idle:
    connection: Connection
    owner: weakref.ref[object]
    conversation: str
    expires: float


class Pool:
    """A connection is used by one run at a time. Every method is safe in any thread."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._idle: list[_Idle] = []  # oldest first
        self._open: set[Connection] = set()
        threading.Thread(target=self._loop.run_forever, name="bethink-mcp", daemon=True).start()
        atexit.register(self.close_all)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    def acquire(
        self, owner: object, conversation: str, create: Callable[[], Connection]
    ) -> Connection:
        with self._lock:
            own = [i for i in self._idle if i.owner() is owner and i.conversation == conversation]
            if own:
                idle = _by_value(own)[-1]
                self._idle.remove(idle)
                return idle.connection
            self._open.add(connection := create())
            return connection

    async def release(
        self, connection: Connection, owner: object, conversation: str, timeout: float, limit: int
    ) -> None:
        """Keep it for `timeout` seconds, as one of at most `limit` idle ones to its server."""
        if not (connection.is_reusable and timeout):
            await _uninterrupted(self._close(connection))
            return
        reference = weakref.ref(owner, lambda _: self._expire_after(0))
        with self._lock:
            self._idle.append(
                _Idle(connection, reference, conversation, time.monotonic() + timeout)
            )
            same_server = [i for i in self._idle if i.connection.server == connection.server]
            self._evict(_by_value(same_server)[:-limit])
        self._expire_after(timeout)

    def close_idle(self, owner: object) -> None:
        with self._lock:
            closing = self._evict([idle for idle in self._idle if idle.owner() is owner])
        futures.wait(closing, _CLOSE_TIMEOUT)

    def close_all(self) -> None:
        if self._pid == os.getpid():  # a forked child inherits the parent's exit handlers
            with self._lock:
                self._idle.clear()
                closing = [self._close(connection) for connection in self._open]
            futures.wait(closing, _CLOSE_TIMEOUT)

    def _expire_after(self, seconds: float) -> None:
        # An empty context, or the timer would keep the caller's run in memory.
        later = self._loop.call_later
        self._loop.call_soon_threadsafe(later, seconds, self._expire, context=Context())

    def _expire(self) -> None:
        now = time.monotonic() + time.get_clock_info("monotonic").resolution
        with self._lock:
            self._evict([i for i in self._idle if i.expires <= now or i.owner() is None])

    def _evict(self, chosen: list[_Idle]) -> list[futures.Future[None]]:
        self._idle = [idle for idle in self._idle if idle not in chosen]
        return [self._close(idle.connection) for idle in chosen]

    def _close(self, connection: Connection) -> futures.Future[None]:
        async def close() -> None:
            await connection.aclose()
            with self._lock:
                self._open.discard(connection)

        return asyncio.run_coroutine_threadsafe(close(), self._loop)


_creating = threading.Lock()


def pool() -> Pool:
    """A forked child gets its own, and leaves the parent's servers alone."""
    with _creating:
        return _pool_of(os.getpid())


@cache
def _pool_of(pid: int) -> Pool:
    return Pool()


def _by_value(idle: list[_Idle]) -> list[_Idle]:
    """The cheapest to lose first: those that have had no call, then the oldest."""
    return sorted(idle, key=lambda one: one.connection.has_state)


async def _uninterrupted(closing: futures.Future[None]) -> None:
    """Wait until the server has exited, however often the caller is cancelled meanwhile."""
    future, cancelled = asyncio.wrap_future(closing), None
    with anyio.CancelScope(shield=True):
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancelled = error
    if cancelled:
        raise cancelled
