"""`MCP`: a server's tools, as an agent's."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json, encodable
from bethink.core.settings import missing_extra
from bethink.core.text import shorten
from bethink.core.tool import Observation, Tool
from bethink.tools.define import tool
from bethink.tools.mcp.address import StrPath, address_of
from bethink.tools.mcp.names import valid_names

if TYPE_CHECKING:
    from mcp import types

_MAX_INSTRUCTIONS = 8000  # characters
_Caller = Callable[[str, dict[str, Json], bool], Awaitable[Observation]]

log = logging.getLogger("bethink")


class MCP:
    """The tools of an MCP server: `Agent(model, tools=[MCP("uvx mcp-server-time")])`.

    Args:
        server: A command, as a line or as a list of its words, or a streamable HTTP URL.
        env: Variables for a command, which inherits only a few, such as PATH and HOME.
        cwd: The folder in which a command starts.
        headers: Sent with each request to a URL.
        trust: Believe the server about which tools only read, and which are idempotent.
            Otherwise every tool is external.
        approval: A person must approve each call of an external tool.
        only: The tools to offer, by the server's names for them.
        prefix: Put before the name of each tool.
        start_timeout: The seconds in which the server must start and list its tools.
        idle_timeout: The seconds for which a conversation's connection stays open after a run.
        max_idle: How many such connections to this server may be open.
    """

    def __init__(
        self,
        server: str | Sequence[StrPath],
        *,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        headers: Mapping[str, str] | None = None,
        trust: bool = False,
        approval: bool = False,
        only: Iterable[str] | None = None,
        prefix: str = "",
        start_timeout: float = 60,
        idle_timeout: float = 1800,
        max_idle: int = 16,
    ) -> None:
        self._address = address_of(server, env, cwd, headers)
        if not (isinstance(trust, bool) and isinstance(approval, bool)):
            raise SetupError("trust and approval are True or False, for all of a server's tools")
        checks.validate(checks.Positive, start_timeout=start_timeout)
        checks.validate(checks.Count, max_idle=max_idle)
        if not (isinstance(idle_timeout, int | float) and idle_timeout >= 0):
            raise SetupError(f"idle_timeout must be 0 or more seconds, not {idle_timeout!r}")
        self._trust, self._approval, self._prefix = trust, approval, prefix
        self._only = None if only is None else {only} if isinstance(only, str) else set(only)
        self._excluded: set[str] = set()
        self._start_timeout = start_timeout
        self._idle_timeout, self._max_idle = idle_timeout, max_idle
        try:  # import now: it is slow enough to stall other runs on their event loop
            from mcp import Client  # noqa: F401
        except ImportError as error:
            raise missing_extra("mcp", "An MCP server") from error

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        *,
        trust: bool = False,
        approval: bool = False,
        start_timeout: float = 60,
        idle_timeout: float = 1800,
        max_idle: int = 16,
    ) -> list[Self]:
        """The servers in an editor's configuration file. Their tools are named `SERVER__TOOL`."""
        from bethink.tools.mcp.config import ConfigFile

        file = Path(path).expanduser()
        config, servers = ConfigFile(file), []
        for name, prefix in valid_names(config.servers).items():
            try:
                arguments, excluded = config.load(name)
                server = cls(
                    **arguments,
                    trust=trust,
                    approval=approval,
                    prefix=f"{prefix}__",
                    start_timeout=start_timeout,
                    idle_timeout=idle_timeout,
                    max_idle=max_idle,
                )
            except SetupError as error:
                raise SetupError(f"{file}, server {name!r}: {error}") from error
            server._excluded.update(excluded)
            servers.append(server)
        return servers

    def __repr__(self) -> str:
        return f"MCP({str(self._address)!r})"

    def close(self) -> None:
        """Close its idle connections now. A later run connects again."""
        from bethink.tools.mcp.pool import pool

        pool().close_idle(self)

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        """Connect, or take up the connection that this conversation's last run left open."""
        from bethink.tools.mcp.connection import Connection
        from bethink.tools.mcp.pool import pool

        connections = pool()
        create = partial(Connection, self._address, self._prefix, self._start_timeout)
        connection = connections.acquire(self, conversation, create)

        async def call(name: str, args: dict[str, Json], reads: bool) -> Observation:
            return await connections.run(connection.call(name, args, reads=reads))

        try:
            session = await connections.run(connection.open())
            session_id = None if session.is_stateless else connection.session_id
            tools = self._tools({one.name: one for one in session.tools}, call)
            instructions = self._instructions(session.client.instructions, tools)
            yield [replace(one, session=session_id, instructions=instructions) for one in tools]
        finally:
            await connections.release(
                connection, self, conversation, self._idle_timeout, self._max_idle
            )

    def _instructions(self, text: str | None, tools: list[Tool]) -> str:
        """Attributed to the server, so that the model does not take them for the user's."""
        if not (text := encodable(text or "").strip()):
            return ""
        names = shorten(", ".join(one.name for one in tools), 200)
        cut = "\n[The rest was cut.]" if len(text) > _MAX_INSTRUCTIONS else ""
        heading = f"The MCP server that provides {names} gives these notes on using its tools:"
        return f"{heading}\n{text[:_MAX_INSTRUCTIONS]}{cut}"

    def _tools(self, listed: dict[str, "types.Tool"], call: _Caller) -> list[Tool]:
        chosen = listed.keys() if self._only is None else self._only
        if missing := chosen - listed.keys():
            raise SetupError(
                f"the MCP server {self._address} has no tool {min(missing)!r}; "
                f"it has {shorten(', '.join(sorted(listed)), 500) or 'none'}"
            )
        tools = []
        # Sorted, because a resume needs the same list, and a server need not keep to one order.
        for original, name in valid_names(sorted(chosen - self._excluded), self._prefix).items():
            try:
                tools.append(self._tool(name, listed[original], call))
            except SetupError as error:
                log.warning("the MCP tool %r is left out: %s", original, shorten(str(error), 200))
        return tools

    def _tool(self, name: str, listed: "types.Tool", call: _Caller) -> Tool:
        hints = listed.annotations if self._trust else None
        reads = bool(hints and hints.read_only_hint)
        idempotent = bool(hints and hints.idempotent_hint)

        async def function(**args: Json) -> Observation:
            return await call(listed.name, args, reads)

        made = tool(
            function,
            name=name,
            description=(listed.description or listed.title or "").strip(),
            schema={"name": name, "parameters": listed.input_schema},
            effect="read" if reads else "external",
            approval=self._approval and not reads,
            idempotent=idempotent,
            outside=True,
        )
        return replace(made, once=False if idempotent else None)
