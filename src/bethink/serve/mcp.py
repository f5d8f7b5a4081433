"""The agent as an MCP server, over stateless streamable HTTP.

The caller is a model, so no tool here can approve a call. A person does that, on the chat page
or through the JSON API.
"""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from bethink import Decision, Result
from bethink.core.events import Resumed
from bethink.core.messages import Json, new_id
from bethink.serve import views
from bethink.serve.http import ApiError
from bethink.serve.service import Options, Service
from bethink.serve.tasks import RunTask

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server


_ANSWER_KEY = "serve.answer_key"


class _Ask(BaseModel):
    message: str = Field(description="The task, or the answer to a question of the agent's.")
    after: str | None = Field(None, description="The `run` of the last reply, to continue from it.")
    key: str | None = Field(None, description="A unique text. A retry with it does the work once.")


class _Get(BaseModel):
    run: str


async def handle(request: Request, service: Service) -> Response:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    body, sent = await request.body(), list[Message]()
    pending = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return pending.pop() if pending else await request.receive()

    async def send(message: Message) -> None:
        sent.append(message)

    # One for each request, since a mounted app has no lifespan in which to keep it.
    manager = StreamableHTTPSessionManager(
        _server(service), json_response=True, stateless=True, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        await manager.handle_request(request.scope, receive, send)
    response = Response(b"".join(part.get("body", b"") for part in sent), sent[0]["status"])
    response.raw_headers = list(sent[0]["headers"])
    return response


def _server(service: Service) -> "Server[Any]":
    from mcp import types
    from mcp.server.lowlevel import Server

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        ask = types.Tool(
            name="ask",
            description=service.description or f"Send a message to {service.name}, an AI agent.",
            input_schema=_Ask.model_json_schema(),
        )
        get = types.Tool(
            name="get_result",
            description="Get the outcome of a run that was waiting for a person to decide.",
            input_schema=_Get.model_json_schema(),
        )
        return types.ListToolsResult(tools=[ask, get])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await _call(service, params.name, params.arguments or {})
        except Exception as error:
            shown = error if isinstance(error, ValidationError) else ApiError.of(error)
            return types.CallToolResult(content=[types.TextContent(text=str(shown))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in _texts(result)],
            structured_content=_structured(result),
            is_error=result.status != "done" and not result.question,
        )

    return Server(service.name, on_list_tools=list_tools, on_call_tool=call_tool)


async def _call(service: Service, tool: str, arguments: dict[str, Json]) -> Result:
    if tool == "ask":
        ask = _Ask.model_validate(arguments)
        return await service.outcome(await service.begin(lambda: _ask(service, ask)))
    if tool == "get_result":
        entries = await service.entries(run_id := _Get.model_validate(arguments).run)
        return await service.outcome(await service.attach(run_id, entries, Options()))
    raise ApiError(404, "not_found", f"there is no tool {tool!r:.80}")


async def _ask(service: Service, ask: _Ask) -> RunTask | Result:
    key = ask.key or new_id()
    if ask.after:
        entries = await service.entries(ask.after)
        resumes = (entry.event for entry in entries if isinstance(entry.event, Resumed))
        if any(resumed.metadata.get(_ANSWER_KEY) == key for resumed in resumes):
            return await service.attach(ask.after, entries, Options(), retry=True)
        question = (await service.read(ask.after)).question
        if question and question.kind == "question":
            answer, options = Decision.answer(ask.message), Options({_ANSWER_KEY: key})
            return await service.decide(ask.after, answer, question.id, options)
    return await service.send(ask.message, key, ask.after)


def _texts(result: Result) -> list[str]:
    """The run's id is in the text too, since some clients show a model nothing else."""
    after = f"after={result.id!r}"
    if (question := result.question) and question.kind == "question":
        return [question.text, f"(To answer, call ask with {after}.)"]
    if question:
        wait = f"(When they have decided, call get_result with run={result.id!r}.)"
        return [f"A person must decide this on the agent's chat page: {question.text}", wait]
    stopped = [] if result.status == "done" else [f"The agent stopped: {result.reason}"]
    answer = [] if result.answer is None else [result.answer]
    return [*answer, *stopped, f"(To continue this conversation, call ask with {after}.)"]


def _structured(result: Result) -> dict[str, Json]:
    return {
        "run": result.id,
        "status": result.status,
        "answer": result.answer,
        "question": result.question and views.question_json(result.question),
    }
