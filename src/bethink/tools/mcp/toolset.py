"""`MCP`: a server's tools, as an agent's."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import missing_extra
from bethink.core.text import shorten
from bethink.core.tool import Observation, Tool
from bethink.tools.define import tool
from bethink.tools.mcp import config
from bethink.tools.mcp.address import StrPath, address_of
from bethink.tools.mcp.names import legal_names

if TYPE_CHECKING:
    from mcp import types

    from bethink.tools.mcp.connection import Connection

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
    ) -> None:
        self._address = address_of(server, env, cwd, headers)
        if not (isinstance(trust, bool) and isinstance(approval, bool)):
            raise SetupError("trust and approval are True or False, for all of a server's tools")
        checks.positive(int | float, start_timeout=start_timeout)
        self._trust, self._approval, self._prefix = trust, approval, prefix
        self._only = None if only is None else {only} if isinstance(only, str) else set(only)
        self._start_timeout = start_timeout
        try:  # now, since it is slow enough to stall other runs if it is done on their loop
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
    ) -> list[Self]:
        """The servers of an `mcpServers` JSON file. Their tools are named `SERVER__TOOL`."""
        file = Path(path).expanduser()
        entries, servers = config.entries(file), []
        for name, prefix in legal_names(entries).items():
            try:
                server = cls(
                    **config.arguments(entries[name], file.absolute().parent),
                    trust=trust,
                    approval=approval,
                    prefix=f"{prefix}__",
                    start_timeout=start_timeout,
                )
            except SetupError as error:
                raise SetupError(f"{file}, server {name!r}: {error}") from error
            servers.append(server)
        return servers

    def __repr__(self) -> str:
        return f"MCP({str(self._address)!r})"

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        """Connect, for as long as the block lasts. An agent does this once for each run."""
        from bethink.tools.mcp.connection import Connection

        async with aclosing(Connection(self._address, self._start_timeout)) as connection:
            yield self._tools({one.name: one for one in await connection.open()}, connection)

    def _tools(self, listed: dict[str, "types.Tool"], connection: "Connection") -> list[Tool]:
        chosen = listed.keys() if self._only is None else self._only
        if missing := chosen - listed.keys():
            raise SetupError(
                f"the MCP server {self._address} has no tool {min(missing)!r}; "
                f"it has {shorten(', '.join(sorted(listed)), 500) or 'none'}"
            )
        tools = []
        # Sorted, because a resume needs the same list, and a server need not keep to one order.
        for original, name in legal_names(sorted(chosen), self._prefix).items():
            try:
                tools.append(self._tool(name, listed[original], connection))
            except SetupError as error:
                log.warning("the MCP tool %r is left out: %s", original, shorten(str(error), 200))
        return tools

    def _tool(self, name: str, listed: "types.Tool", connection: "Connection") -> Tool:
        hints = listed.annotations if self._trust else None
        reads = bool(hints and hints.read_only_hint)

        async def call(**args: Json) -> Observation:
            return await connection.call(listed.name, args, reads=reads)

        return tool(
            call,
            name=name,
            description=(listed.description or listed.title or "").strip(),
            schema={"name": name, "parameters": listed.input_schema},
            effect="read" if reads else "external",
            approval=self._approval and not reads,
            idempotent=bool(hints and hints.idempotent_hint),
        )
