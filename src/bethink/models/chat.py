"""The Chat Completions format, which hosted servers and the embedded one both speak."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from bethink.core.messages import Image, Json, Message, encodable, storable
from bethink.core.model import Completion, DeltaCallback, Prompt, Usage, counted
from bethink.models import failures, wire

PATH, _FORMAT = "/chat/completions", "chat"
_REASONING = ("reasoning_content", "reasoning")
_REPLAYED = (*_REASONING, "reasoning_details", "extra_content")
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
    """From a body, or a stream's chunks. Raises a ModelError if it holds no reply."""
    body = assemble(body) if isinstance(body, list) else body
    try:
        replies = tuple(_reply(choice, prompt.messages) for choice in body["choices"])
        usage = read_usage(body)
    except (AttributeError, KeyError, TypeError, ValueError):
        replies = ()
    if not replies:
        raise failures.malformed(body)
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
    fields = {key: part[key] for key in _REPLAYED if part.get(key)}
    return fields and storable(fields)


def delta_reader(on_delta: DeltaCallback) -> Callable[[Json], None]:
    def read(chunk: Json) -> None:
        for choice in chunk.get("choices") or ():
            on_delta("reasoning", _reasoning(_delta(choice)))
            on_delta("text", _text(_delta(choice)))

    return read


def assemble(chunks: list[Json]) -> Json:
    """The body of the response, had it not been streamed."""
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or ()]
    if not (finish := wire.last(choices, "finish_reason")):
        raise failures.incomplete()
    deltas, message = [*map(_delta, choices)], dict[str, Json]()
    for delta in deltas:
        _append(message, {**delta, "content": _text(delta)}, ("content", *_REPLAYED))
    message["tool_calls"] = _join_calls(
        f for delta in deltas for f in delta.get("tool_calls") or ()
    )
    choice = {"message": message, "finish_reason": finish}
    return {"choices": [choice], "usage": wire.last(chunks, "usage")}


def _delta(choice: Json) -> Json:
    return choice.get("delta") or {"content": choice.get("text")}


def _join_calls(fragments: Iterable[Json]) -> list[Json]:
    """Servers omit ids and indexes, give every call the same one, or repeat a call's name."""
    calls: list[Json] = []
    for fragment in fragments:
        piece = {**fragment, **(fragment.get("function") or {})}
        if isinstance(piece.get("arguments"), dict):
            piece["arguments"] = wire.exact_json(piece["arguments"])
        index = piece.get("index")
        peers = [call for call in calls if index in (None, call["index"])]
        call = next((one for one in peers[::-1] if one.get("id", "") == piece.get("id")), None)
        call = call or (peers[-1] if peers else None)
        if call is None or _starts_call(piece, call):
            calls.append(call := {"index": index, "after": call})
        call |= {key: piece[key] for key in ("id", "name") if piece.get(key) and key not in call}
        _append(call, piece, ("arguments", *_REPLAYED))
    return [{**call, "function": call} for call in calls if not _is_echo(call)]


def _starts_call(piece: Json, call: Json) -> bool:
    name, has_new_id = piece.get("name"), (piece.get("id") or call.get("id")) != call.get("id")
    if name and "name" in call and (name != call["name"] or (has_new_id and "id" in call)):
        return True
    if not has_new_id and not (name and "name" in call):
        return False
    return isinstance(wire.parse(call.get("arguments", "").encode(errors="replace")), dict)


def _is_echo(call: Json) -> bool:
    """Some servers end a call by sending its name again, alone or with its id and arguments."""
    if not (before := call["after"]) or call.get("name") not in (None, before.get("name")):
        return False
    if "id" not in call or "name" not in call:
        return "arguments" not in call
    arguments = call.get("arguments", before.get("arguments"))
    return (call["id"], arguments) == (before.get("id"), before.get("arguments"))


def _append(whole: dict[str, Json], piece: Json, keys: Sequence[str]) -> None:
    for key in (key for key in keys if piece.get(key)):
        adds = key in whole and isinstance(piece[key], str | list)
        whole[key] = whole[key] + piece[key] if adds else piece[key]
