"""Gemini's generateContent."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from pydantic.alias_generators import to_camel

from bethink.core.messages import File, Image, Json, Message, encodable
from bethink.core.model import Completion, DeltaCallback, Prompt, counted
from bethink.models import failures, wire
from bethink.models.hosted import schemas
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "gemini"
_BLOCKED = {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"}
# Fields of the request. Every other option belongs in its generationConfig.
_TOP_LEVEL = {
    *("safetySettings", "systemInstruction", "tools", "toolConfig", "labels"),
    *("cachedContent", "cacheControl", "serviceTier", "store"),
}


class GeminiModel(HostedModel):
    """What `"gemini:NAME"` stands for. `options` are fields of the SDK's GenerateContentConfig."""

    _PROVIDER, _DEFAULT_URL = "gemini", "https://generativelanguage.googleapis.com"
    _KEY, _ADDRESS = ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GOOGLE_GEMINI_BASE_URL"
    _limit_names = ("max_output_tokens",)

    def _headers(self) -> dict[str, str]:
        return {"X-Goog-Api-Key": self._key or "none"}

    async def _send(self, prompt: Prompt, options: Options) -> Completion:
        version = os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1beta"
        is_path = self._model.startswith(("models/", "tunedModels/"))
        model = self._model if is_path else f"models/{self._model}"
        on_event = partial(_emit, prompt.on_delta) if prompt.on_delta else None
        method = "streamGenerateContent?alt=sse" if on_event else "generateContent"
        body = _request_body(prompt, _camel_keys(options))
        response = await self._post(f"/{version}/{model}:{method}", body, on_event)
        return _read(response if isinstance(response, list) else [response], prompt)


def _request_body(prompt: Prompt, options: Options) -> Json:
    body = {key: value for key, value in options.items() if key in _TOP_LEVEL}
    body["generationConfig"] = {k: v for k, v in options.items() if k not in _TOP_LEVEL}
    if system := "\n\n".join(m.text for m in prompt.messages if m.role == "system"):
        body["systemInstruction"] = {"role": "user", "parts": [{"text": system}]}
    functions = [
        {
            "name": f["name"],
            "description": f["description"],
            "parametersJsonSchema": f["parameters"],
        }
        for f in map(schemas.function, prompt.tools)
    ]
    if functions:
        body["tools"] = [{"functionDeclarations": functions}]
    return body | {"contents": list(_contents(prompt.messages))}


def _contents(messages: Sequence[Message]) -> Iterator[Json]:
    callers: dict[str, Json] = {}
    for role, group in groupby((m for m in messages if m.role != "system"), lambda m: m.role):
        turn, convert = list(group), _reply_parts if role == "assistant" else _user_parts
        parts = [part for message in turn for part in convert(message, callers)]
        yield {"role": "model" if role == "assistant" else "user", "parts": parts}
        # The turn after the calls must hold their results and nothing else.
        if images := [_blob(image) for m in turn if m.call_id for image in m.images]:
            yield {"role": "user", "parts": images}


def _reply_parts(reply: Message, callers: dict[str, Json]) -> list[Json]:
    """Records in `callers` how each result must name its call: by id only if the call had one."""
    stored, is_current = wire.stored_parts(reply, _FORMAT)
    parts = [_camel_keys(part) for part in stored]  # format 1 stored the SDK's spelling
    if not is_current:
        signatures = (p.get("thoughtSignature") for p in parts if "functionCall" in p)
        calls: list[Json] = [
            {"functionCall": {"name": call.name, "args": wire.arguments(call)}}
            for call in reply.calls
        ]
        if calls:
            calls[0]["thoughtSignature"] = next(signatures, None) or wire.UNSIGNED
        parts = [{"text": reply.text}, *calls] if reply.text else calls
    functions = (part["functionCall"] for part in parts if "functionCall" in part)
    for call, function in zip(reply.calls, functions, strict=True):
        callers[call.id] = {key: function[key] for key in ("name", "id") if key in function}
    return parts


def _user_parts(message: Message, callers: dict[str, Json]) -> list[Json]:
    if not message.call_id:
        blobs = [*map(_blob, message.images), *map(_blob, message.files)]
        return [{"text": message.text}, *blobs] if message.text or not blobs else blobs
    response = {"error" if message.error else "output": message.text}
    return [{"functionResponse": {**callers[message.call_id], "response": response}}]


def _blob(attached: Image | File) -> Json:
    return {"inlineData": {"mimeType": attached.media_type, "data": attached.data}}


def _camel_keys(fields: dict[str, Json]) -> dict[str, Json]:
    return {to_camel(key) if "_" in key else key: value for key, value in fields.items()}


def _parts(chunk: Json) -> list[Json]:
    candidates = chunk.get("candidates", ())[:1]
    return [part for one in candidates for part in one.get("content", {}).get("parts", ())]


def _read(chunks: list[Json], prompt: Prompt) -> Completion:
    blocked = (wire.last(chunks, "promptFeedback") or {}).get("blockReason")
    finish = wire.last([one for c in chunks for one in c.get("candidates", ())], "finishReason")
    if blocked or finish in _BLOCKED:
        raise failures.withheld(str(blocked or finish).lower())
    if not finish:
        raise failures.incomplete()
    # An empty part is refused when it is sent back, unless it carries a signature.
    parts = [part for chunk in chunks for part in _parts(chunk) if part != {"text": ""}]
    functions = [part["functionCall"] for part in parts if "functionCall" in part]
    given = ((one.get("id"), one.get("name"), one.get("args")) for one in functions)
    calls = wire.raw_calls(given, prompt.messages)
    for function, call in zip(functions, calls, strict=True):
        if function.get("args") and call.is_well_formed:
            function["args"] = wire.arguments(call)
    reply = Message(
        "assistant",
        encodable("".join(part.get("text", "") for part in parts if not part.get("thought"))),
        calls,
        cut=finish != "STOP",
        reasoning=encodable("".join(part.get("text", "") for part in parts if part.get("thought"))),
    )
    usage = wire.last(chunks, "usageMetadata") or {}
    written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    counts = usage.get("promptTokenCount"), written, usage.get("cachedContentTokenCount")
    return Completion((wire.with_parts(reply, _FORMAT, parts),), counted(*counts))


def _emit(on_delta: DeltaCallback, chunk: Json) -> None:
    for part in _parts(chunk):
        on_delta("reasoning" if part.get("thought") else "text", part.get("text", ""))
