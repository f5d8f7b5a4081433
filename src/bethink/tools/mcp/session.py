"""One session with a server, from its start to its end."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import IO, Any

import anyio
from anyio.abc import ObjectSendStream
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage

from bethink.core.errors import SetupError
from bethink.core.text import shorten
from bethink.tools.mcp import listing
from bethink.tools.mcp.address import Command, Endpoint
from bethink.tools.mcp.transports import streams_to

_Item = SessionMessage | Exception

_TAIL = 400  # bytes of a server's standard error

# With no handler, the SDK prints a traceback for each stray line that a server writes.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Session:
    """Runs in its own task, so the SDK's task groups never wrap a caller's errors."""

    client: Client
    tools: list[types.Tool]

    def __init__(self, address: Command | Endpoint, start_timeout: float) -> None:
        self.is_usable = True
        self.is_stateless = isinstance(address, Endpoint)  # until the server issues a session id
        self.has_state = False
        self._address, self._start_timeout = address, start_timeout
        self._failure: str | None = None
        self._started = asyncio.Event()
        # The SDK shields its clean-up from a scope's cancellation, but not from a task's.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + start_timeout)
        # An empty context, since the task outlives the run that started it.
        self.task = asyncio.create_task(self._run(), context=Context())

    @property
    def is_ready(self) -> bool:
        return self._started.is_set() and not self._failure

    async def started(self) -> None:
        await self._started.wait()
        if self._failure:
            raise SetupError(f"cannot use the MCP server {self._address}: {self._failure}")

    async def check_alive(self) -> None:
        """An HTTP session expires without notice. Every protocol version has this request."""
        try:
            async with asyncio.timeout(self._start_timeout):
                await self.client.list_tools()
        except Exception:
            self.stop()

    def stop(self) -> None:
        self.is_usable = False
        self._scope.cancel()

    async def _run(self) -> None:
        why, tail = f"it was not ready in {self._start_timeout:g} s", ""
        try:
            # A real file, which a notebook's sys.stderr is not, and which never blocks the writer.
            with tempfile.TemporaryFile("a+b") as stderr:
                try:
                    await self._serve(stderr)
                finally:
                    tail = _tail(stderr)
        except Exception as error:
            why = _describe(error)
        finally:
            self.is_usable = False
            if not self._started.is_set():
                self._failure = f"{why}; it wrote: {tail}" if tail else why
                self._started.set()

    async def _serve(self, stderr: IO[bytes]) -> None:
        with self._scope:
            transport = self._transport(stderr)
            async with Client(transport, cache=None, validate_tool_results=False) as self.client:
                self.tools = await listing.list_tools(self.client)
                self._scope.deadline = float("inf")
                self._started.set()
                await anyio.sleep_forever()

    @asynccontextmanager
    async def _transport(self, stderr: IO[bytes]) -> AsyncIterator[Any]:
        relayed, incoming = anyio.create_memory_object_stream[_Item]()
        with relayed, incoming:
            async with (
                streams_to(self._address, stderr, self._on_session_id) as (source, outgoing),
                anyio.create_task_group() as group,
            ):
                group.start_soon(self._relay, source, relayed)
                yield incoming, outgoing
                group.cancel_scope.cancel()

    def _on_session_id(self) -> None:
        self.is_stateless = False

    async def _relay(self, source: AsyncIterator[_Item], sink: ObjectSendStream[_Item]) -> None:
        """Notice the server's exit at once. The SDK reports it only by failing a call."""
        async with sink:
            try:
                with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    async for item in source:
                        message = item.message if isinstance(item, SessionMessage) else None
                        if isinstance(message, types.JSONRPCResponse):
                            listing.sanitize(message.result)
                        await sink.send(item)
            finally:
                self.is_usable = False


def _tail(stderr: IO[bytes]) -> str:
    start = stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _TAIL))
    text = " ".join(stderr.read(_TAIL).decode(errors="replace").split())
    return f"…{text}" if start else text


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _describe(error.exceptions[0])
    if isinstance(error, ConnectionClosedError):
        return _describe(error.__cause__) if error.__cause__ else "it closed the connection"
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror}: {error.filename}"
    return shorten(str(error), 300) or type(error).__name__
