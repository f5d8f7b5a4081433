"""The SOCKS5 proxy that all of the browser's connections go through.

Chromium's request interception misses WebSockets and workers, and cannot say which address a name
will resolve to. Here each host is resolved once, checked, and connected to at that address.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from urllib.parse import urlsplit

from bethink.core.errors import ToolError
from bethink.tools.browser.sites import site_of
from bethink.tools.web.addresses import AddressPolicy, resolve

Target = tuple[str, int]
_Streams = tuple[StreamReader, StreamWriter]

_NO_AUTHENTICATION = b"\x05\x00"
_CONNECT_BY_NAME = b"\x05\x01\x00\x03"  # Chromium sends even an IP address as a name
_CONNECTED = b"\x05\x00\x00\x01" + bytes(6)
_NEXT_ADDRESS_AFTER = 4  # seconds
_EVENT_DELAY = 0.2  # seconds by which Playwright's report of a request may trail its bytes


class Proxy:
    def __init__(self, policy: AddressPolicy, sites: Collection[str]) -> None:
        """`sites` may be connected to wherever they are, but only on their own ports."""
        self._policy, self._named = policy, set(map(_target, sites))
        self._refusals: dict[Target, str] = {}
        self._tunnels: set[asyncio.Task[None]] = set()
        self._pending_changes: Callable[[], list[str]] = list
        self._blocked: set[Target] = set()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        """Listen on loopback, and yield the proxy's URL."""
        with closing(await asyncio.start_server(self._accept, "127.0.0.1", 0)) as server:
            try:
                yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            finally:
                for tunnel in self._tunnels:
                    tunnel.cancel()
                await asyncio.gather(*self._tunnels, return_exceptions=True)

    @contextmanager
    def without_retries(self, pending_changes: Callable[[], list[str]]) -> Iterator[None]:
        """Block a host that hangs up while one of these URLs awaits its answer.

        Chromium sends even a POST again if a reused connection closes with no answer.
        """
        self._pending_changes = pending_changes
        try:
            yield
        finally:
            self._pending_changes, self._blocked = list, set()

    def refusal(self, url: str) -> str | None:
        """Why no connection was attempted for this URL."""
        return self._refusals.get(_target(url))

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._tunnels.add(tunnel := asyncio.create_task(self._tunnel(reader, writer)))
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _tunnel(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, ToolError):
            target = await _handshake(reader, writer)
            if target not in self._blocked:
                server = await self._connect(target)
                with closing(server[1]):
                    writer.write(_CONNECTED)
                    await self._relay(target, (reader, writer), server)

    async def _relay(self, target: Target, browser: _Streams, server: _Streams) -> None:
        is_unanswered = False

        async def copy(source: _Streams, sink: _Streams) -> None:
            nonlocal is_unanswered
            with suppress(OSError):
                while data := await source[0].read(2**16):
                    is_unanswered = source is browser
                    if is_unanswered and target in self._blocked:
                        break
                    sink[1].write(data)
                    await sink[1].drain()
            if source is browser:
                is_unanswered &= server[1].is_closing()  # or it was the browser that gave up
            elif is_unanswered:
                await asyncio.sleep(_EVENT_DELAY)
                self._blocked |= {target} & set(map(_target, self._pending_changes()))
            sink[1].close()

        await asyncio.gather(copy(browser, server), copy(server, browser))

    async def _connect(self, target: Target) -> _Streams:
        host, port = target
        try:
            *others, last = await (resolve if target in self._named else self._policy.resolve)(host)
        except ToolError as error:
            self._refusals[target] = str(error).removesuffix(".")
            raise
        self._refusals.pop(target, None)
        for address in others:
            with suppress(OSError):
                return await asyncio.wait_for(
                    asyncio.open_connection(address, port), _NEXT_ADDRESS_AFTER
                )
        return await asyncio.open_connection(last, port)


async def _handshake(reader: StreamReader, writer: StreamWriter) -> Target:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_AUTHENTICATION)
    if await reader.readexactly(4) != _CONNECT_BY_NAME:
        raise ValueError("not a SOCKS5 request to connect to a name")
    host = await reader.readexactly(ord(await reader.readexactly(1)))
    return host.decode(), int.from_bytes(await reader.readexactly(2))


def _target(url: str) -> Target:
    parts = urlsplit(site_of(url) or "")
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
