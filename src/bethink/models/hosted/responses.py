"""OpenAI's Responses format, used statelessly."""

from collections.abc import Callable, Iterator

from bethink.core.messages import Json, Message, digest, encodable
from bethink.core.model import Completion, DeltaCallback, Prompt, Usage, counted
from bethink.models import failures, wire
from bethink.models.hosted import schemas

_FORMAT = "responses"


def request_body(prompt: Prompt) -> dict[str, Json]:
    body: dict[str, Json] = {"input": [i for message in prompt.messages for i in _items(message)]}
    if prompt.tools:  # strict mode takes only some schemas, and makes every parameter required
        functions = map(schemas.function, prompt.tools)
        body["tools"] = [{"type": "function", **one, "strict": False} for one in functions]
    return body


def _items(message: Message) -> Iterator[Json]:
    parts, is_current = wire.stored_parts(message, _FORMAT)
    if is_current:
        yield from parts
    elif message.call_id:
        result = {"call_id": _id(message.call_id), "output": _content(message)}
        yield {"type": "function_call_output", **result}
    else:  # with no ids, since an item that has one needs its reasoning item too
        if message.text or message.images or message.files:
            yield {"role": message.role, "content": _content(message)}
        for call in message.calls:
            function = {"name": call.name, "arguments": call.arguments}
            yield {"type": "function_call", "call_id": _id(call.id), **function}


def _id(call_id: str) -> str:
    """Another server's ids may be longer than this one allows."""
    return call_id if len(call_id) <= 64 else digest(call_id)


def _content(message: Message) -> Json:
    parts = [{"type": "input_image", "image_url": i.url, "detail": "auto"} for i in message.images]
    for file in message.files:
        parts.append(
            {"type": "input_file", "filename": file.name, "file_data": wire.data_url(file)}
        )
    text = [{"type": "input_text", "text": message.text}] if message.text else []
    return text + parts if parts else message.text


def read_completion(body: Json, prompt: Prompt) -> Completion:
    body = _assemble(body) if isinstance(body, list) else body
    if body.get("error") or body.get("status") == "failed":
        raise failures.from_body(body.get("error"))
    if (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        raise failures.withheld("content filter")
    items = body["output"]
    functions = [item for item in items if item["type"] == "function_call"]
    given = ((item.get("call_id"), item["name"], item["arguments"]) for item in functions)
    calls = wire.raw_calls(given, prompt.messages)
    for item, call in zip(functions, calls, strict=True):
        item["call_id"] = _id(call.id)
    messages = [item for item in items if item["type"] == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer" and not calls]
    thought = [item for item in items if item["type"] == "reasoning"]
    reply = Message(
        "assistant",
        _text(final or messages, "content", ""),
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


def delta_reader(on_delta: DeltaCallback) -> Callable[[Json], None]:
    item: dict[str, Json] = {}

    def read(event: Json) -> None:
        match event["type"].removeprefix("response."):
            case "output_item.added":
                item["phase"] = event["item"].get("phase")
            case "output_text.delta" if item.get("phase") != "commentary":
                on_delta("text", event["delta"])
            case "output_text.delta" | "reasoning_summary_text.delta" | "reasoning_text.delta":
                on_delta("reasoning", event["delta"])
            case "error":
                raise failures.from_body(event)

    return read


def _assemble(events: list[Json]) -> Json:
    ends = [one for one in events if one["type"].endswith(("completed", "incomplete", "failed"))]
    if not (response := wire.last(ends, "response")):
        raise failures.incomplete()
    items = [one["item"] for one in events if one["type"] == "response.output_item.done"]
    return {**response, "output": items or response.get("output") or []}
