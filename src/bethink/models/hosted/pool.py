"""One connection pool for each event loop, shared by every model, so that a model owns no sockets.

Imported on the first request, because aiohttp is slow to import.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from weakref import WeakSet, WeakValueDictionary

import aiohttp

_FOREVER = 1e9  # seconds


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """aiohttp's would use the loop, which by now is closed or is a parent process's."""


class _Pool:
    def __init__(self) -> None:
        self._sockets = sockets = WeakSet[socket.socket]()

        def open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            sockets.add(opened := socket.socket(*address[:3]))
            return opened

        connector = _Connector(limit=0, socket_factory=open_socket)
        self.session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar()
        )

    def __del__(self) -> None:
        """The loop is gone and may not have run any clean-up, so close the sockets directly."""
        self.session.detach()
        for opened in list(self._sockets):
            opened.close()


_pools = WeakValueDictionary[tuple[int, int], _Pool]()


async def shared_session() -> aiohttp.ClientSession:
    """A forked process gets its own, and leaves its parent's connections alone."""
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(key := (os.getpid(), id(loop)))) is None:
        pool = _pools[key] = await anext(owner := _closed_with_the_loop())
        # The timer holds the only reference, so the pool lives exactly as long as the loop.
        loop.call_later(_FOREVER, id, owner)
    return pool.session


async def _closed_with_the_loop() -> AsyncIterator[_Pool]:
    """`asyncio.run` closes a loop's generators as it ends; there is no other shutdown hook."""
    pool = _Pool()
    try:
        yield pool
    finally:
        await pool.session.close()
