"""Gemini's generateContent."""

import base64
import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from bethink.core.errors import ModelError, SetupError, UnavailableError
from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Completion, Prompt, counted
from bethink.models import failures, wire
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "gemini"
_UNSIGNED = "skip_thought_signature_validator"  # what the service takes for another model's call
_WITHHELD = {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"}
_PATIENCE = 600_000  # ms; the SDK's default is to wait for ever


class GeminiModel(HostedModel):
    """What `"gemini:NAME"` stands for. `options` are fields of the SDK's GenerateContentConfig."""

    _PROVIDER, _SDK = "gemini", "google.genai"
    _KEY, _ADDRESS = ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GOOGLE_GEMINI_BASE_URL"
    _cap_names = ("max_output_tokens",)

    def _adopt(self, client: Any) -> Any:
        if not hasattr(getattr(client, "aio", client), "aclose"):
            raise SetupError(f"the client must be a genai.Client, not {client!r:.80}")
        return client

    def _connect(self) -> Any:
        from google import genai

        http = genai.types.HttpOptions(base_url=self._base_url, timeout=_PATIENCE)
        return genai.Client(api_key=self._key or "none", vertexai=False, http_options=http)

    async def _disconnect(self, client: Any) -> None:
        await client.aio.aclose()
        client.close()

    async def _exchange(self, client: Any, prompt: Prompt, options: Options) -> Completion:
        from google.genai import errors

        models = getattr(client, "aio", client).models
        request = {"model": self._model, "config": _config(prompt, options)}
        request["contents"] = _contents(prompt.messages)
        try:
            if not prompt.on_delta:
                return _read([_plain(await models.generate_content(**request))], prompt)
            chunks = []
            async for chunk in await models.generate_content_stream(**request):
                chunks.append(_plain(chunk))
                for part in _parts(chunks[-1]):
                    prompt.on_delta(
                        "reasoning" if part.get("thought") else "text", part.get("text", "")
                    )
            return _read(chunks, prompt)
        except errors.APIError as error:
            raise failures.failure(error.code or 500, error.details) from None
        except ModelError:
            raise
        except Exception as error:  # the SDK lets through those of whichever HTTP client it found
            raise UnavailableError(f"no reply from Gemini: {error!r:.200}") from None


def _config(prompt: Prompt, options: Options) -> Any:
    from google.genai import types

    declared = [
        {
            "name": tool.wire_name,
            "description": tool.description,
            "parameters_json_schema": {k: v for k, v in tool.parameters.items() if k != "$schema"},
        }
        for tool in prompt.tools
    ]
    ours = {
        "system_instruction": "\n\n".join(m.text for m in prompt.messages if m.role == "system"),
        "tools": [{"function_declarations": declared}] if declared else None,
        "automatic_function_calling": {"disable": True},
    }
    # Left on, the SDK would make further paid requests that no budget has allowed for.
    config = {"automatic_continuation": False} | options | {k: v for k, v in ours.items() if v}
    try:
        return types.GenerateContentConfig.model_validate(config)
    except ValueError as error:
        raise ModelError(f"the options are not Gemini's: {' '.join(str(error).split())}") from None


def _contents(messages: Sequence[Message]) -> list[Any]:
    from google.genai import types

    asked: dict[str, Json] = {}
    contents = []
    said = (message for message in messages if message.role != "system")
    for role, group in groupby(said, key=lambda message: message.role):
        turn, parts = list(group), []
        for message in turn:
            parts += (
                _reply_parts(message, asked) if role == "assistant" else [_part(message, asked)]
            )
        contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        # The turn after the calls must hold their results and nothing else.
        if images := [image for message in turn for image in message.images]:
            blobs = ({"mime_type": i.media_type, "data": base64.b64decode(i.data)} for i in images)
            contents.append({"role": "user", "parts": [{"inline_data": blob} for blob in blobs]})
    return [types.Content.model_validate(content) for content in contents]


def _reply_parts(reply: Message, asked: dict[str, Json]) -> list[Json]:
    """Notes in `asked` how each call is to be named in its result: by id only if it had one."""
    parts, is_intact = wire.parts_of(reply, _FORMAT)
    if not is_intact:
        signed = (p.get("thought_signature") for p in parts if "function_call" in p)
        calls = [{"name": call.name, "args": json.loads(call.arguments)} for call in reply.calls]
        made: list[Json] = [{"function_call": call} for call in calls]
        if made:
            made[0]["thought_signature"] = next(signed, None) or _UNSIGNED
        parts = [{"text": reply.text}, *made] if reply.text else made
    functions = (part["function_call"] for part in parts if "function_call" in part)
    for call, function in zip(reply.calls, functions, strict=True):
        asked[call.id] = {key: function[key] for key in ("name", "id") if key in function}
    return parts


def _part(message: Message, asked: dict[str, Json]) -> Json:
    if not message.call_id:
        return {"text": message.text}
    response = {"error" if message.error else "output": message.text}
    return {"function_response": {**asked[message.call_id], "response": response}}


def _plain(response: Any) -> Json:
    return response.model_dump(mode="json", exclude_none=True)


def _parts(chunk: Json) -> list[Json]:
    return [
        p for c in chunk.get("candidates", ())[:1] for p in c.get("content", {}).get("parts", ())
    ]


def _read(chunks: list[Json], prompt: Prompt) -> Completion:
    blocked = [chunk.get("prompt_feedback", {}).get("block_reason") for chunk in chunks]
    ends = [one.get("finish_reason") for chunk in chunks for one in chunk.get("candidates", ())]
    finish = next(filter(None, reversed(ends)), None)
    if any(blocked) or finish in _WITHHELD:
        raise failures.withheld(str(next(filter(None, blocked), finish)).lower())
    if not finish:
        raise failures.broke_off()
    # An empty part is refused when it is sent back, unless it carries a signature.
    parts = [part for chunk in chunks for part in _parts(chunk) if part != {"text": ""}]
    functions = (part["function_call"] for part in parts if "function_call" in part)
    given = ((one.get("id"), one.get("name"), one.get("args")) for one in functions)
    reply = Message(
        "assistant",
        encodable("".join(part.get("text", "") for part in parts if not part.get("thought"))),
        wire.raw_calls(given, prompt.messages),
        cut=finish != "STOP",
        reasoning=encodable("".join(part.get("text", "") for part in parts if part.get("thought"))),
    )
    usage: Json = next(
        filter(None, (chunk.get("usage_metadata") for chunk in reversed(chunks))), {}
    )
    written = usage.get("candidates_token_count", 0) + usage.get("thoughts_token_count", 0)
    counts = usage.get("prompt_token_count"), written, usage.get("cached_content_token_count")
    return Completion((wire.with_parts(reply, _FORMAT, parts),), counted(*counts))
