"""The Chat Completions format, which hosted servers and the embedded one both speak."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from bethink.core.messages import Json, Message, encodable, storable
from bethink.core.model import Completion, DeltaCallback, Prompt, Usage, counted
from bethink.core.tool import Tool
from bethink.models import failures, wire

_FORMAT = "chat"
_REASONING = ("reasoning_content", "reasoning")
_REPLAYED = (*_REASONING, "reasoning_details", "extra_content")
_FINISHED = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", None, ""}
_FAILED = {"error", "network_error", "insufficient_system_resource"}
_TAGGED_CALL = re.compile(r"\s*<function=([\w-]+)\W*?(\{.*\})[\s>]*(?:</function>)?\s*", re.S)


def _declare(tool: Tool) -> Json:
    return {"name": tool.wire_name, "description": tool.description, "parameters": tool.parameters}


def request_body(prompt: Prompt, declare: Callable[[Tool], Json] = _declare) -> dict[str, Json]:
    body: dict[str, Json] = {"messages": list(_messages(prompt.messages))}
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": declare(tool)} for tool in prompt.tools]
    return body


def _messages(messages: Sequence[Message]) -> Iterator[Json]:
    """A tool's message holds only text, so images follow the last result of their step."""
    images: list[Json] = []
    for message, following in zip_longest(messages, messages[1:]):
        yield _message(message)
        if message.role == "tool" and (message.images or message.files):
            images += _attachments(message)
        if images and (following is None or following.role != "tool"):
            caption = {"type": "text", "text": "The images of those results:"}
            yield {"role": "user", "content": [caption, *images]}
            images = []


def _attachments(message: Message) -> list[Json]:
    images = [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
    files = ({"filename": f.name, "file_data": wire.data_url(f)} for f in message.files)
    return [*images, *({"type": "file", "file": file} for file in files)]


def _text_parts(message: Message) -> list[Json]:
    return [{"type": "text", "text": message.text}] if message.text else []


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
    if message.role == "user" and (message.images or message.files):
        sent["content"] = _text_parts(message) + _attachments(message)
    if thinking := opaque.get("thinking"):
        sent["content"] = thinking + _text_parts(message)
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
    cached = usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")  # DeepSeek, Kimi
    return counted(
        read,
        max(int(usage.get("completion_tokens") or 0), total - read),  # some count reasoning apart
        details.get("cached_tokens") or cached,
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"),
    )


def rejected_reply(generation: str) -> Json:
    """The body of a response with the calls in that text, or None if they cannot be read."""
    tagged = _TAGGED_CALL.fullmatch(generation)
    written = wire.parse(encodable(tagged[2] if tagged else generation).encode())
    written = {"name": tagged[1], "arguments": written} if tagged else written
    calls = []
    for call in written if isinstance(written, list) else [written]:
        match call:
            case {"name": str(name), "arguments": args} | {"name": str(name), "parameters": args}:
                calls.append({"function": {"name": name, "arguments": args}})
            case _:
                return None
    return {"choices": [{"message": {"tool_calls": calls}}]} if calls else None


def _reply(choice: Json, earlier: Sequence[Message]) -> Message:
    if (finish := choice.get("finish_reason")) in ("content_filter", "sensitive"):
        raise failures.withheld("content filter")
    if choice.get("error") or finish in (*_FAILED, "model_context_window_exceeded"):
        raise failures.from_body(choice.get("error") or f"the reply ended with {finish!r}")
    message = choice["message"]
    given = message.get("tool_calls") or ()
    functions = [(call.get("id"), call["function"]) for call in given]
    calls = wire.raw_calls(((i, f.get("name"), f.get("arguments")) for i, f in functions), earlier)
    parts = {"message": message} | {call.id: part for call, part in zip(calls, given, strict=True)}
    opaque = {key: fields for key, part in parts.items() if (fields := _opaque(part))}
    if thinking := _thinking(message):
        opaque["thinking"] = storable(thinking)
    return Message(
        "assistant",
        encodable(_text(message)),
        calls,
        native={_FORMAT: opaque} if opaque else {},
        cut=finish not in _FINISHED,
        reasoning=encodable(_reasoning(message)),
    )


def _text(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return "".join(p.get("text", "") for p in content) if isinstance(content, list) else content


def _thinking(message: Json) -> list[Json]:
    """Mistral's reasoning, which comes as parts of the content."""
    parts = content if isinstance(content := message.get("content"), list) else ()
    return [part for part in parts if part.get("type") == "thinking"]


def _reasoning(message: Json) -> str:
    texts = (message.get(key) for key in _REASONING)
    return next((text for text in texts if text and isinstance(text, str)), "") or "".join(
        _text({"content": part.get("thinking")}) for part in _thinking(message)
    )


def _opaque(part: Json) -> Json:
    """DeepSeek wants even an empty `reasoning_content` back."""
    fields = {key: part[key] for key in _REPLAYED if part.get(key)}
    if part.get("reasoning_content") == "" and part.get("tool_calls"):
        fields["reasoning_content"] = ""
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
    deltas, message = [*map(_delta, choices)], dict[str, Json]()
    for delta in deltas:
        _append(message, {**delta, "content": _text(delta)}, ("content", *_REPLAYED))
    if thinking := [part for delta in deltas for part in _thinking(delta)]:
        thought = [{"type": "text", "text": _reasoning({"content": thinking})}]
        joined = {key: value for part in thinking for key, value in part.items()}
        message["content"] = [joined | {"thinking": thought}, {"text": _text(message)}]
    message["reasoning_details"] = _join_details(message.get("reasoning_details") or ())
    message["tool_calls"] = _join_calls(f for d in deltas for f in d.get("tool_calls") or ())
    if not (finish := wire.last(choices, "finish_reason")):
        if not any(message.values()):
            raise failures.empty()
        if chunks[-1] is not wire.DONE:  # some servers send only that, and no finish reason
            raise failures.incomplete()
    choice = {"message": message, "finish_reason": finish, "error": wire.last(choices, "error")}
    holders = [*choices, *(chunk.get("x_groq") or {} for chunk in chunks), *chunks]
    return {"choices": [choice], "usage": wire.last(holders, "usage")}


def _join_details(fragments: Iterable[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning in fragments, with its signature in the last."""
    blocks: list[Json] = []
    for fragment in fragments:
        block = blocks[-1] if blocks else {}
        is_same = all(block.get(key) == fragment.get(key) for key in ("type", "index"))
        if not (block and is_same) or block.get("signature") or "data" in fragment:
            blocks.append(dict(fragment))
            continue
        _append(block, fragment, ("text", "summary"))
        block |= {key: value for key, value in fragment.items() if not block.get(key)}
    return blocks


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
        return not call.get("arguments")
    arguments = call.get("arguments") or before.get("arguments")
    return (call["id"], arguments) == (before.get("id"), before.get("arguments"))


def _append(whole: dict[str, Json], piece: Json, keys: Sequence[str]) -> None:
    for key in (key for key in keys if piece.get(key) is not None):
        adds = key in whole and isinstance(piece[key], str | list)
        whole[key] = whole[key] + piece[key] if adds else piece[key]
