"""OpenAI's routes: models and chat completions."""

import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response

from bethink import Result, strategies
from bethink.core.events import Delta
from bethink.core.messages import Json
from bethink.serve import views
from bethink.serve.http import (
    KEEP_ALIVE,
    KEEP_ALIVE_SECONDS,
    ApiError,
    event_stream,
    json_response,
    read_body,
    sse,
)
from bethink.serve.openai.replies import ContentStream, reply_text
from bethink.serve.openai.request import ChatRequest
from bethink.serve.openai.turns import Hints, Turn
from bethink.serve.service import Service
from bethink.serve.tasks import RunTask


async def list_models(request: Request, service: Service) -> Response:
    return json_response({"object": "list", "data": [_model(service)]})


async def get_model(request: Request, service: Service) -> Response:
    if request.path_params["id"] != service.name:
        raise ApiError(404, "model_not_found", f"the only model is {service.name!r}", "model")
    return json_response(_model(service))


async def complete(request: Request, service: Service) -> Response:
    body = await read_body(request, ChatRequest)
    if (body.response_format or {}).get(
        "type", "text"
    ) != "text" and not service.agent.config.output:
        message = "this agent answers in text: set its `output` to have JSON"
        raise ApiError(400, "unsupported_parameter", message, "response_format")
    run = await service.begin(Turn(service, body, _hints(request, body)).launch)
    head = {
        "id": f"chatcmpl-{run.id}",
        "created": int(time.time()),
        "model": body.model or service.name,
    }
    if body.stream:
        with_usage = bool((body.stream_options or {}).get("include_usage"))
        return event_stream(_chunks(service, run, head, with_usage))
    result = await _outcome(service, run)
    text = reply_text(result, service.user.can_approve)
    choice = _choice(_finish_reason(result), message={"role": "assistant", "content": text})
    whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(result)}
    return json_response(head | whole | _extension(result))


def _hints(request: Request, body: ChatRequest) -> Hints:
    header = request.headers.get
    return Hints(
        body.user or body.safety_identifier or header("x-openwebui-user-id", ""),
        header("x-conversation-id") or header("x-openwebui-chat-id", ""),
        header("idempotency-key", ""),
    )


async def _outcome(service: Service, run: RunTask | Result) -> Result:
    """A model's failure is an error, so that the client retries, which resumes the run."""
    result = await service.outcome(run)
    if result.cause == "model_error":
        raise ApiError(502, "model_error", result.reason)
    return result


async def _chunks(
    service: Service, run: RunTask | Result, head: dict[str, Json], with_usage: bool
) -> AsyncIterator[str]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(finish_reason: str | None = None, **delta: str) -> dict[str, Json]:
        return head | {"choices": [_choice(finish_reason, delta=delta)]}

    config = service.agent.config
    content = ContentStream(hold=bool(config.tools))
    may_retry = getattr(strategies.resolve(config.strategy), "composite", False)
    is_reviewed = may_retry or config.check or config.critic or config.output
    yield sse(chunk(role="assistant", content=""))
    try:
        if isinstance(run, RunTask):
            sent_at = time.monotonic()
            async for batch in run.events():
                deltas = [] if is_reviewed else [one for one in batch if isinstance(one, Delta)]
                text = "".join(map(content.add, deltas))
                if text or time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
                    yield sse(chunk(content=text)) if text else KEEP_ALIVE
                    sent_at = time.monotonic()
        result = await _outcome(service, run)
    except Exception as error:
        yield sse(ApiError.of(error).body())
        return
    rest = content.finish(reply_text(result, service.user.can_approve))
    last = [chunk(content=rest)] if rest else []
    last.append(chunk(_finish_reason(result)) | _extension(result))
    last += [head | {"choices": [], "usage": _usage(result)}] if with_usage else []
    yield "".join(map(sse, last)) + "data: [DONE]\n\n"


def _model(service: Service) -> dict[str, Json]:
    return {"id": service.name, "object": "model", "created": 0, "owned_by": "bethink"}


def _choice(finish_reason: str | None, **content: Json) -> dict[str, Json]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _finish_reason(result: Result) -> str:
    return "length" if result.status == "budget" else "stop"


def _usage(result: Result) -> dict[str, Json]:
    return {
        "prompt_tokens": result.usage.input_tokens,
        "completion_tokens": result.usage.output_tokens,
        "total_tokens": result.usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": result.usage.cached_tokens},
    }


def _extension(result: Result) -> dict[str, Json]:
    question = result.question and views.question_json(result.question)
    about = {"run": result.id, "status": result.status, "cause": result.cause, "question": question}
    return {"bethink": about}
