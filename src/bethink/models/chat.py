"""The Chat Completions format, which hosted servers and the embedded one both speak."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from bethink.core.messages import Image, Json, Message, encodable, storable
from bethink.core.model import Completion, DeltaCallback, Prompt, Usage, counted
from bethink.models import failures, wire

_FORMAT = "chat"
_REASONING = ("reasoning_content", "reasoning")
_SENT_BACK = (*_REASONING, "reasoning_details", "extra_content")
_FINISHED = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", None, ""}


def request_body(prompt: Prompt) -> dict[str, Json]:
    body: dict[str, Json] = {"messages": list(_messages(prompt.messages))}
    if prompt.tools:
        functions = (
            {"name": t.wire_name, "description": t.description, "parameters": t.parameters}
            for t in prompt.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def _messages(messages: Sequence[Message]) -> Iterator[Json]:
    """A tool's message holds only text, so images follow the last result of their step."""
    images: list[Image] = []
    for message, following in zip_longest(messages, messages[1:]):
        yield _message(message)
        images += message.images
        if images and (following is None or following.role != message.role):
            shown = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
            caption = {"type": "text", "text": "The images of those results:"}
            yield {"role": "user", "content": [caption, *shown]}
            images = []


def _message(message: Message) -> dict[str, Json]:
    opaque = message.native.get(_FORMAT, {})
    sent = {"role": message.role, "content": message.text, **opaque.get("message", {})}
    if message.calls:
        sent["content"] = message.text or None
        sent["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **opaque.get(call.id, {}),
            }
            for call in message.calls
        ]
    if message.call_id:
        sent["tool_call_id"] = message.call_id
    return sent


def read_completion(body: Json, prompt: Prompt) -> Completion:
    """Raises a ModelError for a body that holds no reply, as a 200 may."""
    if isinstance(body, dict) and body.get("error"):
        raise failures.failure_after_200(body["error"])
    try:
        replies = tuple(_reply(choice, prompt.messages) for choice in body["choices"])
        usage = read_usage(body)
    except (AttributeError, KeyError, TypeError, ValueError):
        replies = ()
    if not replies:
        raise failures.no_completion(body)
    return Completion(replies, usage)


def read_usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    read, total = (int(usage.get(key) or 0) for key in ("prompt_tokens", "total_tokens"))
    return counted(
        read,
        max(int(usage.get("completion_tokens") or 0), total - read),  # some count reasoning apart
        details.get("cached_tokens"),
        details.get("cache_write_tokens"),
    )


def _reply(choice: Json, earlier: Sequence[Message]) -> Message:
    if choice.get("finish_reason") == "content_filter":
        raise failures.withheld("content filter")
    message = choice["message"]
    given = message.get("tool_calls") or ()
    functions = [(call.get("id"), call["function"]) for call in given]
    calls = wire.raw_calls(((i, f.get("name"), f.get("arguments")) for i, f in functions), earlier)
    parts = {"message": message} | {call.id: part for call, part in zip(calls, given, strict=True)}
    opaque = {key: fields for key, part in parts.items() if (fields := _opaque(part))}
    return Message(
        "assistant",
        encodable(_text(message)),
        calls,
        native={_FORMAT: opaque} if opaque else {},
        cut=choice.get("finish_reason") not in _FINISHED,
        reasoning=encodable(_reasoning(message)),
    )


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return "".join(p.get("text", "") for p in content) if isinstance(content, list) else content


def _reasoning(message: Json) -> str:
    return next((message[key] for key in _REASONING if isinstance(message.get(key), str)), "")


def _opaque(part: Json) -> Json:
    fields = {key: part[key] for key in _SENT_BACK if part.get(key)}
    return fields and storable(fields)


class Chunks:
    """Puts a stream's chunks together into the body that would have come whole."""

    def __init__(self, on_delta: DeltaCallback) -> None:
        self._hear = on_delta
        self._message: dict[str, Json] = {"tool_calls": []}
        self._calls_at: dict[int | None, Json] = {}
        self._finish, self._usage = None, None

    def add(self, chunk: Json) -> None:
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta") or {"content": choice.get("text")}
            self._hear("reasoning", _reasoning(delta))
            self._hear("text", _text(delta))
            _grow(self._message, {**delta, "content": _text(delta)}, ("content", *_SENT_BACK))
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    @property
    def text(self) -> str:
        return str(self._message.get("content", ""))

    @property
    def is_over(self) -> bool:
        return self._finish is not None

    def whole(self) -> Json:
        if not self._finish:
            raise failures.broke_off()
        choice = {"message": self._message, "finish_reason": self._finish}
        return {"choices": [choice], "usage": self._usage}

    def _add_to_call(self, piece: Json) -> None:
        """Some servers give no index, or always 0, so a new id begins a new call as well."""
        index, function = piece.get("index"), dict(piece.get("function") or {})
        call = self._calls_at.get(index)
        if call is None or (piece.get("id") or call["id"]) != call["id"]:
            call = self._calls_at[index] = {"id": piece.get("id"), "function": {}}
            self._message["tool_calls"].append(call)
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = json.dumps(function["arguments"])
        call["function"]["name"] = function.get("name") or call["function"].get("name")
        _grow(call["function"], function, ("arguments",))
        _grow(call, piece, _SENT_BACK)


def _grow(whole: dict[str, Json], piece: Json, keys: Sequence[str]) -> None:
    for key in (key for key in keys if piece.get(key)):
        adds = key in whole and isinstance(piece[key], str | list)
        whole[key] = whole[key] + piece[key] if adds else piece[key]
