"""The JSON API: runs, their events and decisions."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request
from starlette.responses import Response

from bethink import Decision, Result, events
from bethink.core.messages import Json, new_id
from bethink.serve import views
from bethink.serve.http import (
    KEEP_ALIVE,
    KEEP_ALIVE_SECONDS,
    ApiError,
    decode_file,
    event_stream,
    json_response,
    read_body,
    sse,
)
from bethink.serve.service import ConflictError, Options, Service
from bethink.serve.tasks import RunTask

_MAX_PAGE = 200


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")
    wait: bool = True


class _File(BaseModel):
    name: str
    data: str


class _NewRun(_Body):
    task: str
    after: str | None = None
    files: list[_File] = []


class _Decision(_Body):
    about: str
    kind: Literal["approve", "deny", "answer", "happened", "not_happened"]
    text: str = ""
    args: dict[str, Json] | None = None


async def create_run(request: Request, service: Service) -> Response:
    body = await read_body(request, _NewRun)
    files = [decode_file(file.name, file.data) for file in body.files]
    key = request.headers.get("idempotency-key") or new_id()
    run = await service.begin(lambda: service.send(body.task, key, body.after, files))
    return await _respond(service, run, body)


async def decide(request: Request, service: Service) -> Response:
    body = await read_body(request, _Decision)
    if body.args is not None and body.kind != "approve":
        raise ApiError(400, "invalid_request", "only an approval can change arguments", "args")
    run_id, decision = request.path_params["id"], Decision(body.kind, body.text, body.args)
    run = await service.begin(lambda: service.decide(run_id, decision, body.about, Options()))
    return await _respond(service, run, body)


async def resume(request: Request, service: Service) -> Response:
    body, run_id = await read_body(request, _Body), request.path_params["id"]

    async def launch() -> RunTask:
        await service.entries(run_id)
        if await service.is_followed(run_id):
            raise ConflictError("the conversation has moved on from this run")
        return service.resume(run_id, Options())

    return await _respond(service, await service.begin(launch), body)


async def stop(request: Request, service: Service) -> Response:
    result = await service.stop(request.path_params["id"])
    return json_response(await _run_json(service, result.id))


async def get_run(request: Request, service: Service) -> Response:
    return json_response(await _run_json(service, request.path_params["id"]))


async def list_conversations(request: Request, service: Service) -> Response:
    runs = await service.runs(first_turns=True, **await _page(request, service))
    return json_response({"conversations": list(map(views.summary_json, runs))})


async def list_runs(request: Request, service: Service) -> Response:
    runs = await service.runs(**await _page(request, service))
    return json_response({"runs": list(map(views.summary_json, runs))})


async def get_conversation(request: Request, service: Service) -> Response:
    await service.entries(first := request.path_params["id"])
    runs = await service.runs(conversation=first, **await _page(request, service))
    whole = [await _run_json(service, run.id) for run in runs]
    return json_response({"runs": whole})


async def stream_events(request: Request, service: Service) -> Response:
    run_id = request.path_params["id"]
    last = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    cursor = _Cursor(service, run_id, _number("the last event's id", last))
    run = await service.attach(run_id, await service.entries(run_id), Options())
    return event_stream(_events(service, run, cursor))


@dataclass
class _Cursor:
    """An event's id is its place in the journal, so it holds in any process."""

    service: Service
    run_id: str
    sent: int

    async def advance(self) -> str:
        entries = await self.service.journal.read(self.run_id)
        new = enumerate(entries[self.sent :], self.sent + 1)
        self.sent = max(self.sent, len(entries))
        return "".join(sse(views.event_json(entry.event), id=number) for number, entry in new)


async def _events(service: Service, run: RunTask | Result, cursor: _Cursor) -> AsyncIterator[str]:
    try:
        yield await cursor.advance() or KEEP_ALIVE
        if isinstance(run, RunTask):
            sent_at = time.monotonic()
            async for batch in run.events():
                live = [one for one in batch if isinstance(one, events.Delta | events.Nested)]
                text = "".join(sse(views.event_json(one)) for one in live)
                text += "" if batch and len(live) == len(batch) else await cursor.advance()
                if text or time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
                    yield text or KEEP_ALIVE
                    sent_at = time.monotonic()
        await service.outcome(run)
        yield await cursor.advance() + sse(await _run_json(service, run.id), event="result")
    except Exception as error:
        yield sse(ApiError.of(error).body(), event="error")


async def _respond(service: Service, run: RunTask | Result, body: _Body) -> Response:
    if body.wait:
        await service.outcome(run)
    shown = await _run_json(service, run.id)
    return json_response(shown, 202 if shown["status"] == "unfinished" else 200)


async def _run_json(service: Service, run_id: str) -> dict[str, Json]:
    return views.run_json(run_id, await service.entries(run_id), service.user.can_approve)


async def _page(request: Request, service: Service) -> dict[str, Json]:
    limit = _number("limit", request.query_params.get("limit", "50"))
    if not 0 < limit <= _MAX_PAGE:
        raise ApiError(400, "invalid_request", f"limit is from 1 to {_MAX_PAGE}", "limit")
    if before := request.query_params.get("before"):
        await service.entries(before)
    return {"limit": limit, "before": before or None}


def _number(name: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ApiError(400, "invalid_request", f"{name} must be a number, not {text!r:.80}")
    return int(text)
