"""Transports over an SDK client that the user passed, for its authentication and endpoints."""

from functools import partial
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any

from bethink.core.errors import ModelError, SetupError
from bethink.core.messages import Json
from bethink.models import failures, wire
from bethink.models.hosted.transport import OnEvent, Post, collect, read_response


def transport(provider: str, client: Any) -> Post:
    if provider == "gemini" and hasattr(aio := getattr(client, "aio", client), "aclose"):
        return partial(_post_genai, aio.models)
    if provider == "ollama" and iscoroutinefunction(getattr(client, "show", None)):
        return partial(_post_httpx, client._client)  # `chat` would strip the tools' schemas
    if provider in ("openai", "anthropic") and iscoroutinefunction(getattr(client, "post", None)):
        return partial(_post, import_module(provider), client.with_options(max_retries=0))
    kinds = "AsyncOpenAI, AsyncAnthropic, genai.Client or ollama.AsyncClient"
    raise SetupError(f"the client must be the provider's own ({kinds}), not {client!r:.80}")


async def _post(sdk: Any, client: Any, path: str, body: Json, on_event: OnEvent | None) -> Json:
    """For OpenAI and Anthropic, whose `post` skips the slow validation of the whole history."""
    import httpx2

    raw = {"cast_to": object, "stream": True, "stream_cls": sdk.AsyncStream[object]}
    try:
        async with await client.post(path, body=body, **raw) as stream:
            got = stream.response
            if on_event and "amazon.eventstream" in got.headers.get("content-type", ""):
                return await collect(stream, on_event)  # the SDK decodes Bedrock's framing
            return await read_response(200, got.headers, got.aiter_bytes(), on_event)
    except sdk.APIStatusError as error:
        if (got := error.response).is_success:
            raise failures.from_body(error.body) from None
        raise failures.failure(got.status_code, wire.parse(got.content), got.headers) from None
    except (sdk.APIConnectionError, httpx2.RequestError) as error:
        raise failures.unreachable(str(client.base_url), error) from None


async def _post_httpx(client: Any, path: str, body: Json, on_event: OnEvent | None) -> Json:
    import httpx

    try:
        async with client.stream("POST", path, json=body) as got:
            return await read_response(got.status_code, got.headers, got.aiter_bytes(), on_event)
    except httpx.HTTPError as error:
        raise failures.unreachable(str(client.base_url), error) from None


async def _post_genai(models: Any, path: str, body: Json, on_event: OnEvent | None) -> Json:
    from google.genai import errors, types

    # Left on, these would make further paid requests that no budget has allowed for.
    manual = {"automaticFunctionCalling": {"disable": True}, "automaticContinuation": False}
    contents, config = body.pop("contents"), body.pop("generationConfig") | body | manual
    try:
        request = {
            "model": path.split("/", 2)[2].rpartition(":")[0].removeprefix("models/"),
            "contents": [types.Content.model_validate(one) for one in contents],
            "config": types.GenerateContentConfig.model_validate(config),
        }
    except ValueError as error:
        raise ModelError(f"invalid Gemini options: {' '.join(str(error).split())}") from None
    as_rest = {"mode": "json", "exclude_none": True, "by_alias": True}
    try:
        if not on_event:
            return (await models.generate_content(**request)).model_dump(**as_rest)
        stream = await models.generate_content_stream(**request)
        return await collect((chunk.model_dump(**as_rest) async for chunk in stream), on_event)
    except errors.APIError as error:
        raise failures.failure(error.code or 500, error.details) from None
    except ModelError:
        raise
    except Exception as error:  # the SDK lets through those of whichever HTTP client it found
        raise failures.unreachable("//Gemini", error) from None
