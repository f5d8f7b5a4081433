"""Anthropic's Messages."""

import json
import re
from contextlib import suppress
from itertools import groupby
from typing import Any

from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Completion, DeltaCallback, Prompt, counted
from bethink.models import failures, wire
from bethink.models.hosted import posting
from bethink.models.hosted.base import HostedModel, Options

_FORMAT = "anthropic"
_THINKING = ("thinking", "redacted_thinking")
_LONGEST_REPLY = 16_000  # tokens; the service has no default
_LEAST_THINKING = 1024


class AnthropicModel(HostedModel):
    """What `"anthropic:NAME"` stands for."""

    _PROVIDER = _SDK = "anthropic"
    _KEY, _ADDRESS = ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"
    _cap_names = ("max_tokens",)

    def _adopt(self, client: Any) -> Any:
        return posting.adopted(client, "AsyncAnthropic")

    def _connect(self) -> Any:
        from anthropic import AsyncAnthropic

        return AsyncAnthropic(api_key=self._key or "none", base_url=self._base_url, max_retries=0)

    def _wishes(self, prompt: Prompt) -> Options:
        return {"max_tokens": _LONGEST_REPLY, "cache_control": {"type": "ephemeral"}}

    async def _exchange(self, client: Any, prompt: Prompt, options: Options) -> Completion:
        import anthropic

        body = {**_with_room_to_answer(options), "model": self._model, **_request_body(prompt)}
        # Always streamed: the service drops a long request that is not.
        events = _Events(prompt.on_delta or (lambda kind, text: None))
        return _read(await posting.post(anthropic, client, "/v1/messages", body, events), prompt)


def _with_room_to_answer(options: Options) -> Options:
    """A budget may have put the cap below what thinking was allowed, which is refused."""
    thinking, cap = options.get("thinking") or {}, options["max_tokens"]
    if thinking.get("budget_tokens", 0) < cap:
        return options
    less = {**thinking, "budget_tokens": max(cap // 2, _LEAST_THINKING)}
    return {**options, "thinking": less if cap > _LEAST_THINKING else {"type": "disabled"}}


def _request_body(prompt: Prompt) -> dict[str, Json]:
    said = (message for message in prompt.messages if message.role != "system")
    turns = groupby(said, key=lambda m: "assistant" if m.role == "assistant" else "user")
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
            {"name": t.wire_name, "description": t.description, "input_schema": t.parameters}
            for t in prompt.tools
        ]
    return body


def _blocks(message: Message) -> list[Json]:
    parts, is_intact = wire.parts_of(message, _FORMAT)
    if is_intact:
        return parts
    blocks = [part for part in parts if part["type"] in _THINKING]
    if message.text.strip():
        blocks.append({"type": "text", "text": message.text})
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.data}
        blocks.append({"type": "image", "source": source})
    for call in message.calls:
        use = {"id": _id(call.id), "name": call.name, "input": json.loads(call.arguments)}
        blocks.append({"type": "tool_use", **use})
    if message.call_id:
        result = {"tool_use_id": _id(message.call_id), "content": blocks, "is_error": message.error}
        return [{"type": "tool_result", **result}]
    return blocks


def _id(call_id: str) -> str:
    """Another provider may have made it."""
    return re.sub(r"[^\w-]", "_", call_id, flags=re.ASCII)


def _read(body: Json, prompt: Prompt) -> Completion:
    if body.get("error"):
        raise failures.failure_after_200(body["error"])
    if body["stop_reason"] == "refusal":
        raise failures.withheld("refusal")
    blocks = [block for block in body["content"] if _can_go_back(block)]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = wire.raw_calls(((u.get("id"), u["name"], u["input"]) for u in uses), prompt.messages)
    for use, call in zip(uses, calls, strict=True):
        use["id"] = _id(call.id)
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


def _can_go_back(block: Json) -> bool:
    """The service may send empty text, or thinking with no signature, but takes neither back."""
    needed = {"text": "text", "thinking": "signature"}.get(block["type"])
    return needed is None or bool(block.get(needed, "").strip())


class _Events:
    def __init__(self, on_delta: DeltaCallback) -> None:
        self._hear = on_delta
        self._message: dict[str, Json] = {"usage": {}}
        self._blocks: dict[int, Json] = {}
        self._arguments: dict[int, str] = {}

    def add(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self._message["usage"] = dict(message.get("usage") or {})
            case {"type": "content_block_start", "index": at, "content_block": block}:
                self._blocks[at] = block
            case {"type": "content_block_delta", "index": at, "delta": {"partial_json": piece}}:
                self._arguments[at] = self._arguments.get(at, "") + piece
            case {"type": "content_block_delta", "index": at, "delta": delta}:
                self._hear("text", delta.get("text", ""))
                self._hear("reasoning", delta.get("thinking", ""))
                for key in delta.keys() & {"text", "thinking", "signature"}:
                    self._blocks[at][key] = (self._blocks[at].get(key) or "") + delta[key]
            case {"type": "message_delta", "delta": delta}:
                self._message |= delta
                counts = (event.get("usage") or {}).items()  # totals so far, not additions
                self._message["usage"] |= {key: count for key, count in counts if count}

    def whole(self) -> Json:
        if not self._message.get("stop_reason"):
            raise failures.broke_off()
        for at, text in self._arguments.items():
            self._blocks[at]["input"] = text or {}  # stays text if it was cut off
            with suppress(ValueError, RecursionError):
                self._blocks[at]["input"] = json.loads(text)
        return {**self._message, "content": list(self._blocks.values())}
