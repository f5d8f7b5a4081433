"""OpenAI's Responses format, used statelessly."""

from collections.abc import Iterator

from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Completion, DeltaCallback, Prompt, Usage, counted
from bethink.models import failures, wire

_FORMAT = "responses"


def request_body(prompt: Prompt) -> dict[str, Json]:
    body: dict[str, Json] = {"input": [i for message in prompt.messages for i in _items(message)]}
    if prompt.tools:  # strict mode takes only some schemas, and makes every parameter required
        body["tools"] = [
            {"type": "function", "name": tool.wire_name, "description": tool.description}
            | {"parameters": tool.parameters, "strict": False}
            for tool in prompt.tools
        ]
    return body


def _items(message: Message) -> Iterator[Json]:
    parts, is_intact = wire.parts_of(message, _FORMAT)
    if is_intact:
        yield from parts
    elif message.call_id:
        yield {"type": "function_call_output", "call_id": message.call_id, "output": _body(message)}
    else:  # with no ids, since an item that has one needs its reasoning item too
        if message.text:
            yield {"role": message.role, "content": _body(message)}
        for call in message.calls:
            function = {"name": call.name, "arguments": call.arguments}
            yield {"type": "function_call", "call_id": call.id, **function}


def _body(message: Message) -> Json:
    images = [{"type": "input_image", "image_url": i.url, "detail": "auto"} for i in message.images]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text


def read_completion(body: Json, prompt: Prompt) -> Completion:
    if body.get("error") or body.get("status") == "failed":
        raise failures.failure_after_200(body.get("error"))
    if (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        raise failures.withheld("content filter")
    items = body["output"]
    made = [item for item in items if item["type"] == "function_call"]
    given = ((item.get("call_id"), item["name"], item["arguments"]) for item in made)
    calls = wire.raw_calls(given, prompt.messages)
    for item, call in zip(made, calls, strict=True):
        item["call_id"] = call.id
    said = [item for item in items if item["type"] == "message"]
    final = [item for item in said if item.get("phase") == "final_answer" and not calls] or said
    thought = [item for item in items if item["type"] == "reasoning"]
    reply = Message(
        "assistant",
        _text(final, "content", ""),
        calls,
        cut=body.get("status") not in ("completed", None),
        reasoning=_text(thought, "summary", "\n") or _text(thought, "content", "\n"),
    )
    return Completion((wire.with_parts(reply, _FORMAT, items),), _usage(body.get("usage") or {}))


def _text(items: list[Json], key: str, between: str) -> str:
    parts = (part for item in items for part in item.get(key) or ())
    return encodable(between.join(p.get("text") or p.get("refusal") or "" for p in parts))


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    cache = details.get("cached_tokens"), details.get("cache_write_tokens")
    return counted(usage.get("input_tokens"), usage.get("output_tokens"), *cache)


class Chunks:
    def __init__(self, on_delta: DeltaCallback) -> None:
        self._hear, self._is_commentary = on_delta, False
        self._items: list[Json] = []
        self._response: Json = None

    def add(self, event: Json) -> None:
        match event["type"].removeprefix("response."):
            case "output_item.added":
                self._is_commentary = event["item"].get("phase") == "commentary"
            case "output_text.delta":
                self._hear("reasoning" if self._is_commentary else "text", event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._hear("reasoning", event["delta"])
            case "output_item.done":
                self._items.append(event["item"])
            case "completed" | "incomplete" | "failed":
                self._response = event["response"]
            case "error":
                raise failures.failure_after_200(event)

    def whole(self) -> Json:
        if self._response is None:
            raise failures.broke_off()
        return {**self._response, "output": self._items or self._response.get("output") or []}
