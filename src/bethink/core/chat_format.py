"""Conversations as lists of OpenAI-style messages, to start from and to export."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.messages import File, Image, Json, Message, RawCall, encodable

_DATA_URL = re.compile(r"data:([\w/+.-]*)[^,]*;base64,(.*)", re.S)
_MAX_MESSAGES = 100_000


def read(messages: Sequence[Mapping[str, Json]]) -> tuple[Message, ...]:
    """A call that has no result is given one that says so, since no server takes it without."""
    if not isinstance(messages, list | tuple) or len(messages) > _MAX_MESSAGES:
        raise SetupError(f"history must be a list of at most {_MAX_MESSAGES:,} messages")
    history, unanswered = list[Message](), list[str]()
    for number, given in enumerate(messages, 1):
        try:
            message = _message(given.model_dump() if hasattr(given, "model_dump") else given)
            if message.role == "tool" and message.call_id not in unanswered:
                raise ValueError("its tool_call_id is not that of a call just before it")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise SetupError(f"message {number} of the history is not valid: {cause}") from None
        if message.role == "tool":
            unanswered.remove(message.call_id)
        else:
            history += _no_results(unanswered)
            unanswered = [call.id for call in message.calls]
        history.append(message)
    return (*history, *_no_results(unanswered))


def _no_results(ids: Iterable[str]) -> Iterator[Message]:
    text = "No result was recorded, so whether this call was made is unknown."
    return (Message("tool", text, call_id=id, error=True) for id in ids)


def _message(given: Mapping[str, Json]) -> Message:
    if not isinstance(given, Mapping):
        raise TypeError("it is not a dict")
    role: Json = "system" if given["role"] == "developer" else given["role"]
    if role not in ("system", "user", "assistant", "tool"):
        raise ValueError(f"its role is {role!r:.40}")
    calls = tuple(map(_call, given.get("tool_calls") or ())) if role == "assistant" else ()
    message = Message(role, "", calls, str(given["tool_call_id"]) if role == "tool" else "")
    content = given.get("content") or given.get("refusal") or ""
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        message = _with_part(message, part)
    return message


def _call(given: Mapping[str, Json]) -> RawCall:
    function = given["function"]
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return RawCall(str(given["id"]), str(function["name"]), encodable(text))


def _with_part(message: Message, part: Mapping[str, Json]) -> Message:
    match part["type"]:
        case "text" | "refusal" as kind:
            text = "\n".join(filter(None, [message.text, encodable(part[kind])]))
            return replace(message, text=text)
        case "image_url":
            image = Image.of(base64.b64decode(_data(part["image_url"]["url"])[1]))
            return replace(message, images=(*message.images, image))
        case "file":
            file = File(part["file"].get("filename", "file"), *_data(part["file"]["file_data"]))
            return replace(message, files=(*message.files, file))
    raise ValueError(f"it has a part of type {part['type']!r:.40}")


def _data(url: str) -> tuple[str, str]:
    if not (found := _DATA_URL.fullmatch(url)):
        raise ValueError("an image or a file must be a base64 data: URL, since nothing is fetched")
    return found[1], found[2]


def write(message: Message) -> dict[str, Json]:
    written: dict[str, Json] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        return written | {"tool_call_id": message.call_id}
    if message.calls:
        functions = (
            (one.id, {"name": one.name, "arguments": one.arguments}) for one in message.calls
        )
        calls = [{"id": id, "type": "function", "function": one} for id, one in functions]
        return written | {"content": message.text or None, "tool_calls": calls}
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": i.url}} for i in message.images]
    for file in message.files:
        data = f"data:{file.media_type};base64,{file.data}"
        parts.append({"type": "file", "file": {"filename": file.name, "file_data": data}})
    return (
        written | {"content": [{"type": "text", "text": message.text}, *parts]}
        if parts
        else written
    )
