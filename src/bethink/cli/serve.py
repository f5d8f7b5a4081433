"""The command that serves an agent."""

import asyncio
import signal
import socket
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bethink import Agent, SetupError
from bethink.cli.cluster import ClusterOptions
from bethink.cli.flags import expand_options
from bethink.cli.terminal import echo
from bethink.cli.user_code import load_object

if TYPE_CHECKING:
    from bethink.serve import App

_BACKLOG = 2048


@expand_options(ClusterOptions)
def serve(
    options: ClusterOptions,
    agent: Annotated[
        str, Argument(metavar="FILE.py:NAME", help="An Agent, or a bethink.serve.App.")
    ],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    drain_seconds: Annotated[
        float, Option(metavar="N", min=0, help="For the runs that are under way at SIGTERM.")
    ] = 25,
) -> None:
    """Serve an agent as an OpenAI-compatible API, a JSON API, an MCP server and a chat page."""
    from bethink.serve import App

    found = load_object(agent, "agent")
    if not isinstance(found, Agent | App):
        raise SetupError(f"{agent} is not a bethink.Agent or a bethink.serve.App: {found!r:.80}")
    app = App(found) if isinstance(found, Agent) else found
    if options.queue:
        app.cluster = replace(
            options, store=options.store or app.agent.config.store.location
        ).cluster()
    if store := app.cluster.store if app.cluster else options.store:
        app.agent = app.agent.replace(store=store)
    with _listen(host, port) as listener:
        asyncio.run(_run(app, listener, drain_seconds))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit it. Without it a response's body waits for an ACK of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(app: "App", listener: socket.socket, drain_seconds: float) -> None:
    import uvicorn

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            draining = asyncio.create_task(app.drain(drain_seconds))
            while not (draining.done() or self.force_exit):  # a second Ctrl-C
                await asyncio.wait([draining], timeout=0.1)
            await super().shutdown(sockets)

    if not app.cluster:  # only the workers need the model
        await app.agent.prepare()
    await app.agent.config.store.runs(1)  # a store that cannot be read is reported now
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    echo(f"Chat at {url}/   OpenAI API at {url}/v1   MCP at {url}/mcp")
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining
    config = uvicorn.Config(
        app, log_level="warning", backlog=_BACKLOG, timeout_graceful_shutdown=5, ws="none"
    )
    await Server(config).serve([listener])
