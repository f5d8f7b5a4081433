"""A run's connection to a server: when to open it again, and when a call may be sent again."""

import asyncio
import logging

import anyio
import httpx2
import pydantic_core
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from bethink.core.errors import NoOutcomeError, SetupError
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.core.tool import Observation
from bethink.tools.mcp.address import Command, Endpoint
from bethink.tools.mcp.results import observation_of
from bethink.tools.mcp.session import Session
from bethink.tools.mcp.transports import StatusError

log = logging.getLogger("bethink")

_TRIES = 3  # the stream breaks, then the session turns out to be gone, then it works
# The SDK reports these losses of a reply as though they were the server's answer.
_NO_ANSWER = (
    "Connection closed",
    "SSE stream failed",
    "Unexpected content type",
    "server answered a request with 202",
)


class _NotMadeError(Exception):
    """The call surely never reached the tool, so it is safe to send again."""


class Connection:
    def __init__(self, address: Command | Endpoint, start_timeout: float) -> None:
        self._address, self._start_timeout = address, start_timeout
        # An old one is kept to the end, so that calls still in it get their own answers.
        self._sessions: list[Session] = []
        self._is_closed = False

    async def open(self) -> list[types.Tool]:
        return (await self._session()).tools

    async def call(self, name: str, args: dict[str, Json], *, reads: bool) -> Observation:
        try:
            pydantic_core.to_json(args)
        except ValueError:  # the SDK would lose the whole session over it
            return _error("The arguments hold text that is not valid Unicode.")
        failure: Exception | None = None
        for _ in range(_TRIES):
            try:
                return await _send(await self._session(), name, args)
            except _NotMadeError as error:
                failure = error
            except NoOutcomeError as error:
                if not reads:
                    raise
                failure = error
            except SetupError as error:
                log.warning("%s", error)  # not for the model: a server may print its keys
                return _error("The call was not made: its server is down.")
        if isinstance(failure, NoOutcomeError):
            raise failure
        return _error(f"The call was not made: {failure}.")

    async def aclose(self) -> None:
        """Wait until the server has gone, however often the caller is cancelled meanwhile."""
        self._is_closed = True
        for session in self._sessions:
            session.stop()
        cancelled = None
        with anyio.CancelScope(shield=True):
            while living := [one.task for one in self._sessions if not one.task.done()]:
                try:
                    await asyncio.wait(living)
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled

    async def _session(self) -> Session:
        if self._is_closed:
            raise SetupError(f"the connection to the MCP server {self._address} has been closed")
        if not (self._sessions and self._sessions[-1].is_usable):
            if self._sessions and isinstance(self._address, Command):
                self._sessions[-1].stop()  # it may have closed its output and still be running
            self._sessions.append(Session(self._address, self._start_timeout))
        session = self._sessions[-1]
        await session.started()
        return session


async def _send(session: Session, name: str, args: dict[str, Json]) -> Observation:
    if not session.is_usable:
        raise _NotMadeError("its server keeps stopping")
    try:
        # Not the client's `call_tool`, which may send several requests for one call.
        result = await session.client.session.call_tool(name, args, allow_input_required=True)
    except ConnectionClosedError as error:
        return _after_loss(session, error.__cause__)
    except MCPError as error:
        is_unknown = error.code in (types.PARSE_ERROR, types.REQUEST_TIMEOUT)
        if is_unknown or error.message.startswith(_NO_ANSWER):
            raise NoOutcomeError(f"got no result ({shorten(error.message, 200)})") from None
        return _error(error.message)
    except ValidationError:
        raise NoOutcomeError("got a result that cannot be read") from None
    if not isinstance(result, types.CallToolResult):
        return _error("The tool asks for further input, which cannot be given.")
    return observation_of(result)


def _after_loss(session: Session, cause: BaseException | None) -> Observation:
    if isinstance(cause, StatusError):
        if cause.lost_session:
            session.is_usable = False
            raise _NotMadeError(f"its server answered {cause}")
        if cause.status < 500:
            return _error(f"The server refused the call: {cause}.")
        raise NoOutcomeError(f"was answered with {cause}")
    # A GET is the SDK trying to pick up the answer to a call that has been sent.
    no_contact = (httpx2.ConnectError, httpx2.ConnectTimeout)
    if isinstance(cause, no_contact) and cause.request.method == "POST":
        raise _NotMadeError("its server cannot be reached")
    raise NoOutcomeError("lost its connection to the server")


def _error(text: str) -> Observation:
    return Observation(f"Error: {text}", error=True)
