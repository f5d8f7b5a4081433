"""Anthropic's Messages."""

import re
from functools import partial
from itertools import groupby

from bethink.core.messages import File, Image, Json, Message, encodable
from bethink.core.model import Completion, DeltaCallback, Prompt, counted
from bethink.models import failures, wire
from bethink.models.hosted import schemas
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "anthropic"
_THINKING = ("thinking", "redacted_thinking")
_MAX_TOKENS = 16_000  # the service has no default
_MIN_THINKING = 1024


class AnthropicModel(HostedModel):
    """What `"anthropic:NAME"` stands for."""

    _PROVIDER, _DEFAULT_URL = "anthropic", "https://api.anthropic.com"
    _KEY, _ADDRESS = ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"
    _limit_names = ("max_tokens",)

    def _headers(self) -> dict[str, str]:
        return {"Anthropic-Version": "2023-06-01"} | super()._headers()

    def _default_options(self, prompt: Prompt) -> Options:
        return {"max_tokens": _MAX_TOKENS, "cache_control": {"type": "ephemeral"}}

    async def _send(self, prompt: Prompt, options: Options) -> Completion:
        body = {**_fit_thinking(options), "model": self._model, **_request_body(prompt)}
        body["stream"] = True  # the service drops a long request that is not streamed
        response = await self._post("/v1/messages", body, partial(_emit, prompt.on_delta))
        return _read(_assemble(response) if isinstance(response, list) else response, prompt)


def _fit_thinking(options: Options) -> Options:
    """A budget may have lowered `max_tokens` below the thinking budget, which is refused."""
    thinking, limit = options.get("thinking") or {}, options["max_tokens"]
    if thinking.get("budget_tokens", 0) < limit:
        return options
    less = {**thinking, "budget_tokens": max(limit // 2, _MIN_THINKING)}
    return {**options, "thinking": less if limit > _MIN_THINKING else {"type": "disabled"}}


def _request_body(prompt: Prompt) -> dict[str, Json]:
    dialogue = (message for message in prompt.messages if message.role != "system")
    turns = groupby(dialogue, key=lambda m: "assistant" if m.role == "assistant" else "user")
    body: dict[str, Json] = {
        "messages": [
            {"role": role, "content": [block for message in turn for block in _blocks(message)]}
            for role, turn in turns
        ]
    }
    if system := "\n\n".join(m.text for m in prompt.messages if m.role == "system"):
        body["system"] = system
    if prompt.tools:
        body["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in map(schemas.function, prompt.tools)
        ]
    return body


def _blocks(message: Message) -> list[Json]:
    parts, is_current = wire.stored_parts(message, _FORMAT)
    if is_current:
        return parts
    blocks = [part for part in parts if part["type"] in _THINKING]
    if message.text.strip():
        blocks.append({"type": "text", "text": message.text})
    blocks += ({"type": "image", "source": _source(image)} for image in message.images)
    blocks += ({"type": "document", "source": _source(f), "title": f.name} for f in message.files)
    for call in message.calls:
        use = {"id": _id(call.id), "name": call.name, "input": wire.arguments(call)}
        blocks.append({"type": "tool_use", **use})
    if message.call_id:
        result = {"tool_use_id": _id(message.call_id), "content": blocks, "is_error": message.error}
        return [{"type": "tool_result", **result}]
    return blocks


def _source(attached: Image | File) -> Json:
    return {"type": "base64", "media_type": attached.media_type, "data": attached.data}


def _id(call_id: str) -> str:
    """Another provider's ids may hold characters that this one refuses."""
    return re.sub(r"[^\w-]", "_", call_id, flags=re.ASCII)


def _read(body: Json, prompt: Prompt) -> Completion:
    if body["stop_reason"] == "refusal":
        raise failures.withheld("refusal")
    blocks = [block for block in body["content"] if _is_replayable(block)]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = wire.raw_calls(((u.get("id"), u["name"], u["input"]) for u in uses), prompt.messages)
    for use, call in zip(uses, calls, strict=True):
        use["id"] = _id(call.id)
        use["input"] = wire.arguments(call) if call.is_well_formed else {}
    reply = Message(
        "assistant",
        encodable("".join(block["text"] for block in blocks if block["type"] == "text")),
        calls,
        cut=body["stop_reason"] not in ("end_turn", "tool_use", "stop_sequence"),
        reasoning=encodable("\n".join(filter(None, (block.get("thinking") for block in blocks)))),
    )
    if any(block["type"] not in ("text", "tool_use") for block in blocks):
        reply = wire.with_parts(reply, _FORMAT, blocks)
    usage = body.get("usage") or {}
    cache = [usage.get(f"cache_{how}_input_tokens") or 0 for how in ("read", "creation")]
    read = (usage.get("input_tokens") or 0) + sum(cache)
    return Completion((reply,), counted(read, usage.get("output_tokens"), *cache))


def _is_replayable(block: Json) -> bool:
    """The service may send empty text, or thinking with no signature, but takes neither back."""
    needed = {"text": "text", "thinking": "signature"}.get(block["type"])
    return needed is None or bool(block.get(needed, "").strip())


def _emit(on_delta: DeltaCallback | None, event: Json) -> None:
    if on_delta and event["type"] == "content_block_delta":
        on_delta("text", event["delta"].get("text", ""))
        on_delta("reasoning", event["delta"].get("thinking", ""))


def _assemble(events: list[Json]) -> Json:
    """The body of the response, had it not been streamed."""
    body, usage = dict[str, Json](), dict[str, Json]()
    blocks, at = list[Json](), dict[Json, Json]()  # some gateways give every block one index
    for event in events:
        match event:
            case {"type": "message_start", "message": message}:
                usage |= message.get("usage") or {}
            case {"type": "content_block_start", "content_block": block}:
                blocks.append(block)
                at[event.get("index")] = block
            case {"type": "content_block_delta", "delta": delta}:
                block = at[event.get("index")]
                for key in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = (block.get(key) or "") + delta[key]
            case {"type": "message_delta", "delta": delta}:
                body |= delta
                usage |= {k: n for k, n in (event.get("usage") or {}).items() if n}  # cumulative
    if not body.get("stop_reason"):
        raise failures.incomplete()
    for block in blocks:
        if text := block.pop("partial_json", ""):
            block["input"] = text
    return body | {"usage": usage, "content": blocks}
