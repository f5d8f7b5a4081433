"""An MCP server made with the official SDK. It serves stdio, or HTTP if it is given a port."""

import os
import socket
import sys
from pathlib import Path
from uuid import uuid4

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventStore
from starlette.responses import Response

PNG = b"\x89PNG\r\n\x1a\n" + bytes(2_000_000)
READS = types.ToolAnnotations(read_only_hint=True)

server = MCPServer("shop", instructions="Prices are in cents.")


@server.tool(annotations=READS)
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool(annotations=READS)
def order() -> dict[str, str | list[str]]:
    return {"item": "lämp\nshade", "tags": ["new"]}


@server.tool(annotations=READS)
async def photo(ctx: Context) -> Image:
    await ctx.report_progress(1)  # so that the answer comes as an event
    return Image(data=PNG, format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("the shop is shut")


@server.tool()
async def pay(ctx: Context, crash: bool = False) -> str:
    with Path("paid").open("a") as paid:
        paid.write("x")
    if crash:
        await ctx.report_progress(1)
        await anyio.sleep(0.1)
        os._exit(1)
    return "Paid."


class Forgetful(EventStore):
    """Events with ids make a client try to pick up a broken stream."""

    async def store_event(self, stream_id, message):
        return uuid4().hex

    async def replay_events_after(self, last_event_id, send_callback):
        return None


def gateway(app):
    """Checks a key. The file `status` makes it fail, and `older` hides the newer protocol."""

    async def serve(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http":
            if headers.get(b"authorization") != b"Bearer key":
                answer = Response(status_code=401)
            elif Path("older").exists() and headers.get(b"mcp-method") == b"server/discover":
                answer = Response(status_code=400)
            elif scope["method"] == "POST" and Path("status").exists():
                answer = Response(status_code=int(Path("status").read_text()))
                Path("status").unlink()
        await answer(scope, receive, send)

    return serve


if len(sys.argv) == 1:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(event_store=Forgetful(), retry_interval=100)
    uvicorn.Server(uvicorn.Config(gateway(app), log_level="critical")).run([listener])
