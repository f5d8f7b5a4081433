"""What the providers' formats share: JSON, call ids, and replaying a reply unchanged."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from bethink.core.errors import ModelError
from bethink.core.messages import File, Json, Message, RawCall, digest, encodable, storable

DONE = {"type": "done"}
"""The last event of a stream that ended with `[DONE]`."""
UNSIGNED = "skip_thought_signature_validator"
"""The signature that Gemini documents for a call made by another model."""


class _Float(float):
    """Remembers its digits, because a float would round a long decimal."""

    def __init__(self, text: str) -> None:
        self.text = text


_decode = json.JSONDecoder(parse_float=_Float).decode


def parse(content: bytes) -> Json:
    """As text if it is not JSON."""
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return text


def exact_json(value: Json) -> str:
    """Like `json.dumps`, but each number that `parse` read is written as the server wrote it."""
    match value:
        case _Float():
            return value.text
        case dict():
            pairs = (f"{json.dumps(key)}: {exact_json(inner)}" for key, inner in value.items())
            return f"{{{', '.join(pairs)}}}"
        case list():
            return f"[{', '.join(map(exact_json, value))}]"
    return json.dumps(value)


def arguments(call: RawCall) -> Json:
    """As an object, for a history. A number that a float would round goes back as a string."""

    def number(text: str) -> float | str:
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else text

    return json.loads(call.arguments, parse_float=number)


def last(objects: Sequence[Json], key: str) -> Json:
    """The last value that any of them has for `key`."""
    return next(filter(None, (one.get(key) for one in reversed(objects))), None)


def raw_calls(
    given: Iterable[tuple[Json, Json, Json]], earlier: Sequence[Message]
) -> tuple[RawCall, ...]:
    """From ids, names and arguments. An id that is missing or was used before is replaced."""
    taken, calls = {call.id for message in earlier for call in message.calls}, []
    for given_id, name, args in given:
        call_id = encodable(str(given_id or ""))
        while not call_id or call_id in taken:
            call_id = digest(call_id, len(taken))[:9]  # the one shape that every server takes
        taken.add(call_id)
        text = args if args and isinstance(args, str) else exact_json(args or {})
        calls.append(RawCall(call_id, encodable(name or ""), encodable(text)))
    return tuple(calls)


def with_parts(reply: Message, format: str, parts: list[Json]) -> Message:
    """Keep the parts that the reply came in, for the provider that made them."""
    return replace(reply, native={format: {"parts": storable(parts), "of": _fingerprint(reply)}})


def stored_parts(reply: Message, format: str) -> tuple[list[Json], bool]:
    """The stored parts, and whether they still match the message.

    They do not if a broken call has been repaired, or an invented observation cut.
    """
    kept = reply.native.get(format, {})
    return kept.get("parts", []), kept.get("of") == _fingerprint(reply)


def without_images(message: Message) -> Message:
    if not message.images:
        return message
    return replace(message, text=f"{message.text}\n[You cannot be shown its image.]", images=())


def files_as_text(message: Message) -> Message:
    """For a model that cannot read the files themselves."""
    for file in (file for file in message.files if not file.text.strip()):
        raise ModelError(
            f"this model cannot read {file.name} itself, and no text was extracted from it: "
            "it may be a scan, or the 'pdf' extra may be missing"
        )
    texts = [message.text, *(f"[File: {file.name}]\n{file.text}" for file in message.files)]
    return replace(message, text="\n\n".join(filter(None, texts)), files=())


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{file.data}"


def _fingerprint(reply: Message) -> str:
    return digest(reply.text, [(call.id, call.name, call.arguments) for call in reply.calls])
