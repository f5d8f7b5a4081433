"""Requests through the OpenAI and Anthropic SDKs, which are built alike."""

import json
from inspect import iscoroutinefunction
from typing import Any, Protocol

from bethink.core.errors import SetupError
from bethink.core.http import retry_after
from bethink.core.messages import Json
from bethink.models import failures


class Pieces(Protocol):
    """Puts a stream's events together into the body that would have come whole."""

    def add(self, event: Json, /) -> None: ...

    def whole(self) -> Json: ...


def adopted(client: Any, kind: str) -> Any:
    if not iscoroutinefunction(getattr(client, "post", None)):
        raise SetupError(f"the client must be an async one, such as {kind}, not {client!r:.80}")
    return client.with_options(max_retries=0)


async def post(sdk: Any, client: Any, path: str, body: Json, pieces: Pieces | None) -> Json:
    """The SDK's `post` keeps its auth and proxies, and skips its slow walk over the history."""
    import httpx2

    try:
        if pieces is None:
            return parsed(await client.post(path, body=body, cast_to=bytes))
        streamed = {"body": {**body, "stream": True}, "stream_cls": sdk.AsyncStream[object]}
        async with await client.post(path, cast_to=object, stream=True, **streamed) as events:
            if events.response.headers.get("content-type", "").startswith("application/json"):
                return parsed(await events.response.aread())  # a server that cannot stream
            async for event in events:
                pieces.add(event)
        return pieces.whole()
    except sdk.APIStatusError as error:
        response = error.response
        if response.is_success:
            inner = error.body.get("error") if isinstance(error.body, dict) else None
            raise failures.failure_after_200(inner or error.body) from None
        wait = retry_after(response.headers)
        raise failures.failure(response.status_code, parsed(response.content), wait) from None
    except (sdk.APIConnectionError, httpx2.RequestError) as error:
        raise failures.unreachable(str(client.base_url), error) from None
    except sdk.APIError as error:
        raise failures.failure_after_200(error.body or error.message) from None


def parsed(content: bytes) -> Json:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")
