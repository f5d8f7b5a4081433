"""A conversation's connection to a server: when to reconnect, and when a call may be retried."""

import asyncio
import logging
from dataclasses import replace

import httpx2
import pydantic_core
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from bethink.core.errors import NoOutcomeError, SetupError, ToolError
from bethink.core.messages import Json, new_id
from bethink.core.text import shorten
from bethink.core.tool import Observation
from bethink.tools.mcp.address import Command, Endpoint
from bethink.tools.mcp.results import observation_of
from bethink.tools.mcp.session import Session
from bethink.tools.mcp.transports import StatusError

log = logging.getLogger("bethink")

_ATTEMPTS = 3  # the stream breaks, then the session turns out to be gone, then it works
# The SDK reports these losses of a reply as though they were the server's answer.
_NO_ANSWER = (
    "Connection closed",
    "SSE stream failed",
    "Unexpected content type",
    "server answered a request with 202",
)
_STATE_LOST = "The server was restarted, and whatever earlier calls set up in it is lost."


class _NotSentError(Exception):
    """The call certainly never reached the tool, so it is safe to send again."""


class Connection:
    """A series of sessions, each opened when the last is lost. Its coroutines share one loop."""

    def __init__(self, address: Command | Endpoint, prefix: str, start_timeout: float) -> None:
        self.server = str(address), prefix
        self._address, self._start_timeout = address, start_timeout
        self._id = new_id()
        # A lost one is kept to the end, so that calls still in it get their own answers.
        self._sessions: list[Session] = []
        self._expected = 0  # the index of the session that callers take to be the live one
        self._unfinished = 0
        self._is_closed = False

    @property
    def has_state(self) -> bool:
        return bool(self._sessions) and self._sessions[-1].has_state

    @property
    def is_reusable(self) -> bool:
        """Not after a call that timed out or was cancelled: closing the server stops that call."""
        return self._is_live and self._sessions[-1].is_ready and not self._unfinished

    @property
    def _is_live(self) -> bool:
        return bool(self._sessions) and self._sessions[-1].is_usable

    def session_id(self) -> str:
        """Identifies the session that the next call runs in. It changes as soon as one is lost."""
        self._expected = len(self._sessions) - self._is_live
        return f"{self._id}-{self._expected}"

    async def open(self) -> Session:
        if self._is_live:
            await self._sessions[-1].check_alive()
        return await self._session()

    async def call(self, name: str, args: dict[str, Json], *, reads: bool) -> Observation:
        """Raises ToolError if the call was not made, and NoOutcomeError if that is unknown."""
        try:
            pydantic_core.to_json(args)
        except ValueError:  # the SDK would lose the whole session over it
            raise ToolError("The arguments hold text that is not valid Unicode.") from None
        self._unfinished += 1
        try:
            return await self._call_with_retries(name, args, reads)
        except asyncio.CancelledError:
            self._unfinished += 1  # the server may still be working on it
            raise
        finally:
            self._unfinished -= 1

    async def _call_with_retries(
        self, name: str, args: dict[str, Json], reads: bool
    ) -> Observation:
        failure: Exception | None = None
        for _ in range(_ATTEMPTS):
            try:
                return await self._call_once(name, args, reads)
            except _NotSentError as error:
                failure = ToolError(f"The call was not made: {error}.")
            except NoOutcomeError as error:
                if not reads:
                    raise
                failure = error
            except SetupError as error:
                log.warning("%s", error)  # not for the model: a server may print its keys
                raise failure or ToolError("The call was not made: its server is down.") from None
        assert failure
        raise failure

    async def _call_once(self, name: str, args: dict[str, Json], reads: bool) -> Observation:
        session = await self._session()
        index = self._sessions.index(session)
        if not any(lost.has_state for lost in self._sessions[self._expected : index]):
            return await _send(session, name, args)
        if reads:
            observation = await _send(session, name, args)
            return replace(observation, text=f"{observation.text}\n({_STATE_LOST})")
        self._expected = index
        raise ToolError(f"The call was not made. {_STATE_LOST} Set that up again first.")

    async def aclose(self) -> None:
        self._is_closed = True
        for session in self._sessions:
            session.stop()
        await asyncio.gather(*(session.task for session in self._sessions))

    async def _session(self) -> Session:
        if self._is_closed:
            raise SetupError(f"the connection to the MCP server {self._address} has been closed")
        if not self._is_live:
            if self._sessions and isinstance(self._address, Command):
                self._sessions[-1].stop()  # it may have closed its output and still be running
            self._sessions.append(Session(self._address, self._start_timeout))
        session = self._sessions[-1]
        await session.started()
        return session


async def _send(session: Session, name: str, args: dict[str, Json]) -> Observation:
    if not session.is_usable:
        raise _NotSentError("its server keeps stopping")
    try:
        # Not the client's `call_tool`, which may send several requests for one call.
        result = await session.client.session.call_tool(name, args, allow_input_required=True)
    except ConnectionClosedError as error:
        raise _connection_error(session, error.__cause__) from None
    except MCPError as error:
        is_unknown = error.code in (types.PARSE_ERROR, types.REQUEST_TIMEOUT)
        if is_unknown or error.message.startswith(_NO_ANSWER):
            raise NoOutcomeError(f"got no result ({shorten(error.message, 200)})") from None
        if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
            raise ToolError(error.message) from None
        return Observation(f"Error: {error.message}", error=True)
    except ValidationError:
        raise NoOutcomeError("got a result that cannot be read") from None
    session.has_state = not session.is_stateless
    if not isinstance(result, types.CallToolResult):
        return Observation("Error: The tool asks for input, which cannot be given.", error=True)
    return observation_of(result)


def _connection_error(session: Session, cause: BaseException | None) -> Exception:
    # A GET is the SDK trying to resume the answer to a call that has been sent.
    unreachable = (httpx2.ConnectError, httpx2.ConnectTimeout)
    if isinstance(cause, unreachable) and cause.request.method == "POST":
        return _NotSentError("its server cannot be reached")
    if not isinstance(cause, StatusError):
        return NoOutcomeError("lost its connection to the server")
    if cause.lost_session:
        session.is_usable = False
        return _NotSentError(f"its server answered {cause}")
    if cause.status < 500 and cause.status != 408:
        return ToolError(f"The server refused the call: {cause}.")
    return NoOutcomeError(f"was answered with {cause}")
