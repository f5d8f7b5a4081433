"""Request bodies, errors and event streams, as every route has them."""

import base64
import json
import logging
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Message

from bethink.core.errors import ClusterError, SetupError, StoreError
from bethink.core.messages import Json, encodable

log = logging.getLogger("bethink")

Body = TypeVar("Body", bound=BaseModel)

KEEP_ALIVE = ": keep-alive\n\n"
KEEP_ALIVE_SECONDS = 10

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """The message is shown to the client."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """The details of a fault on the server go to the log only."""
        match error:
            case ApiError():
                return error
            case HTTPException():
                return cls(error.status_code, "http_error", str(error.detail))
            case ClientDisconnect():
                return cls(400, "invalid_request", "the request was cut off")
            case SetupError():
                return cls(400, "invalid_request", str(error))
            case StoreError():
                log.error("%s", error)
                return cls(503, "store_error", "the store cannot be used: see the server's log")
            case ClusterError():
                log.error("%s", error)
                return cls(503, "cluster_error", "no worker can do it: see the server's log")
        log.error("a request failed: %r", error, exc_info=error)
        return cls(500, "internal_error", "the request failed: see the server's log")

    def body(self) -> Json:
        """In OpenAI's shape."""
        kind = _TYPES.get(self.status, "invalid_request_error")
        kind = "server_error" if self.status >= 500 else kind
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def response(self) -> Response:
        response = json_response(self.body(), self.status)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        elif self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        elif self.status == 409:  # OpenAI's clients would retry it
            response.headers["X-Should-Retry"] = "false"
        return response


def limited(request: Request, limit: int) -> Request:
    """The same request, which refuses to give more than `limit` bytes of body."""
    too_large = ApiError(413, "request_too_large", f"the body is larger than {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    return Request(request.scope, receive)


async def read_body(request: Request, model: type[Body]) -> Body:
    body = await request.body()
    try:
        # Not pydantic's parser, which refuses the half of an emoji that a client has cut in two.
        return model.model_validate(_encodable(json.loads(body or b"{}")))
    except ValidationError as error:
        first = max(error.errors(), key=lambda one: len(one["loc"]))
        param = ".".join(map(str, first["loc"])) or None
        message = f"{param or 'the body'}: {first['msg']}"
        raise ApiError(400, "invalid_request", message, param) from None
    except (ValueError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"the body is not valid JSON: {error}") from None


def _encodable(value: Json) -> Json:
    if isinstance(value, dict):
        return {encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encodable, value))
    return encodable(value) if isinstance(value, str) else value


def decode_file(name: str, data: str) -> tuple[str, bytes]:
    """`data` is base64, alone or as a data URL."""
    try:
        content = data.partition(",")[2] if data.startswith("data:") else data
        return name, base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise ApiError(400, "invalid_file", f"the data of {name!r:.80} is not base64") from None


def json_response(value: Json, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")


def sse(data: Json, *, event: str = "", id: int | None = None) -> str:
    head = ("" if id is None else f"id: {id}\n") + (event and f"event: {event}\n")
    return f"{head}data: {json.dumps(data)}\n\n"


def event_stream(messages: AsyncIterator[str]) -> Response:
    headers = {"X-Accel-Buffering": "no"}  # or nginx would hold the events back
    return StreamingResponse(messages, headers=headers, media_type="text/event-stream")
