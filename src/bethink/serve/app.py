"""The ASGI application: its routes, and the checks that come before each."""

import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from bethink import Agent, SetupError
from bethink.core import checks
from bethink.core.settings import setting
from bethink.serve import access, api, mcp, openai, page
from bethink.serve.access import Identify
from bethink.serve.executors import Local, Remote
from bethink.serve.http import ApiError, json_response, limited
from bethink.serve.service import Service
from bethink.serve.tasks import RunTasks

if TYPE_CHECKING:
    from bethink.cluster import Cluster

Handler = Callable[[Request, Service], Awaitable[Response]]

MAX_BODY = 20_000_000
MAX_RUNS = 256
DRAIN_SECONDS = 25

_ROUTES: dict[str, Handler] = {
    "GET /v1/models": openai.list_models,
    "GET /v1/models/{id:path}": openai.get_model,
    "POST /v1/chat/completions": openai.complete,
    "POST /api/runs": api.create_run,
    "GET /api/runs": api.list_runs,
    "GET /api/runs/{id}": api.get_run,
    "GET /api/runs/{id}/events": api.stream_events,
    "POST /api/runs/{id}/decision": api.decide,
    "POST /api/runs/{id}/resume": api.resume,
    "POST /api/runs/{id}/stop": api.stop,
    "GET /api/conversations": api.list_conversations,
    "GET /api/conversations/{id}": api.get_conversation,
    "POST /mcp": mcp.handle,
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class App:
    """An agent as an ASGI application, to run with `bethink serve` or to mount in your own.

    Args:
        name: What clients call it. Agents that share a store need different names.
        description: Tells an MCP client what the agent is for.
        user: A function, sync or async, from a Starlette request to a name or a `User`. None
            refuses the request.
        token: By default `BETHINK_TOKEN`, else one that is made and printed. False leaves
            authentication to `user`.
        allow_origins: Sites whose pages may call it, such as "https://chat.example.com".
        max_body: Bytes in a request, past which it gets 413.
        max_runs: Runs under way at once, past which a new one gets 429.
        cluster: Hand the runs to its workers. Its store is used in place of the agent's.
    """

    agent: Agent
    cluster: "Cluster | None"
    token: str | None

    def __init__(
        self,
        agent: Agent,
        *,
        name: str = "agent",
        description: str = "",
        user: Identify | None = None,
        token: str | Literal[False] | None = None,
        allow_origins: Collection[str] = (),
        max_body: int = MAX_BODY,
        max_runs: int = MAX_RUNS,
        cluster: "Cluster | None" = None,
    ) -> None:
        checks.validate(Agent, agent=agent)
        checks.validate(checks.Count, max_body=max_body, max_runs=max_runs)
        checks.validate(list[str] | tuple[str, ...] | set[str], allow_origins=allow_origins)
        if token is False and user is None:
            raise SetupError("with token=False, give a `user` function that authenticates")
        if any("*" in origin or "://" not in origin for origin in allow_origins):
            raise SetupError('name each allowed origin in full, as in "https://chat.example.com"')
        self.agent = agent.replace(store=cluster.store) if cluster else agent
        self.cluster = cluster
        given = None if token is False else (token or setting("BETHINK_TOKEN") or "").strip()
        self.token = secrets.token_urlsafe(24) if given == "" else given
        self._name, self._description = checks.name("an app's name", name), description
        self._identify, self._max_body = user, max_body
        self._origins = [origin.rstrip("/") for origin in allow_origins]
        self._tasks = RunTasks(max_runs)
        self._asgi = self._build()
        if given == "":
            print(f"BETHINK_TOKEN is not set, so the token is {self.token}", file=sys.stderr)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._asgi(scope, receive, send)

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Refuse new work, and wait for the runs under way.

        Those that take longer are interrupted between calls, and resume when asked for again.
        """
        await self._tasks.drain(seconds)

    def _build(self) -> Starlette:
        @asynccontextmanager
        async def lifespan(_: Starlette) -> AsyncIterator[None]:
            self._tasks.is_draining = False
            yield
            await self.drain()

        routes = [Route("/health", self._health), Route("/", self._page)]
        for route, handler in _ROUTES.items():
            method, path = route.split()
            routes.append(Route(path, self._endpoint(handler), methods=[method]))
        cors = Middleware(
            CORSMiddleware, self._origins, allow_methods=["GET", "POST"], allow_headers=["*"]
        )
        return Starlette(
            routes=routes,
            middleware=[cors] if self._origins else [],
            exception_handlers={HTTPException: self._no_route},
            lifespan=lifespan,
        )

    def _endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                access.check_origin(request, self._origins)
                service = await self._authenticate(request)
                response = await handler(limited(request, self._max_body), service)
            except Exception as error:
                response = ApiError.of(error).response()
            response.headers.update(_HEADERS)
            return response

        return endpoint

    async def _authenticate(self, request: Request) -> Service:
        if self.token:
            access.check_token(request, self.token)
        user = await access.identify(request, self._identify)
        if self.cluster and user.deps is not None:
            raise TypeError("a user's deps cannot be sent to workers: give each worker its own")
        executor = (
            Remote(self.agent, self.cluster) if self.cluster else Local(self.agent, user.deps)
        )
        return Service(self.agent, self._name, self._description, user, self._tasks, executor)

    async def _no_route(self, request: Request, error: Exception) -> Response:
        async def refuse(request: Request, service: Service) -> Response:
            raise error

        return await self._endpoint(refuse)(request)

    async def _health(self, request: Request) -> Response:
        if self._tasks.is_draining:
            return json_response({"status": "draining"}, 503)
        return json_response({"status": "ok"})

    async def _page(self, request: Request) -> Response:
        """A browser cannot send a token as it opens a page, so the refusal is the sign-in page."""
        try:
            await self._authenticate(request)
        except (ApiError, HTTPException):
            return page.response(401)
        return page.response(200)
