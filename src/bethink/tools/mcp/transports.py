"""The SDK's two transports, set up for an agent."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from bethink.tools.mcp.address import Command, Endpoint

_MAX_EVENT_BYTES = 64 * 2**20  # the SDK's own limit is too small for a screenshot
# A server drops an idle connection after about 5 s, and a call sent just then would be in doubt.
_LIMITS = httpx2.Limits(keepalive_expiry=2)
_TIMEOUT = httpx2.Timeout(30, read=None)  # the agent's tool timeout limits a call


class StatusError(httpx2.RequestError):
    """An HTTP status that the SDK would hide. It becomes the cause of the SDK's error."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"HTTP {response.status_code} {response.reason_phrase}".strip())
        self.request, self.status = response.request, response.status_code
        # 404 is what the protocol asks for, and 400 is what many servers say.
        self.lost_session = self.status in (400, 404) and "mcp-session-id" in self.request.headers


@asynccontextmanager
async def streams_to(
    address: Command | Endpoint, stderr: IO[bytes], on_session_id: Callable[[], None]
) -> AsyncIterator[Any]:
    if isinstance(address, Command):
        program, *args = address.argv
        server = StdioServerParameters(command=program, args=args, env=address.env, cwd=address.cwd)
        async with stdio_client(server, cast(TextIO, stderr)) as streams:
            yield streams
        return

    async def notice_session(response: httpx2.Response) -> None:
        if "mcp-session-id" in response.headers:
            on_session_id()

    async with (
        httpx2.AsyncClient(
            headers=address.headers,
            timeout=_TIMEOUT,
            limits=_LIMITS,
            event_hooks={"response": [_raise_for_status, notice_session]},
        ) as http,
        streamable_http_client(
            address.url,
            http_client=http,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


async def _raise_for_status(response: httpx2.Response) -> None:
    """Raise, except for JSON-RPC errors and the version probe that older servers refuse."""
    request = response.request
    is_probe = request.headers.get("mcp-method") == "server/discover"
    if response.is_error and request.method == "POST" and not is_probe:
        error = StatusError(response)
        is_json = "json" in response.headers.get("content-type", "")
        if error.lost_session or not (is_json and error.status in (400, 404)):
            raise error
