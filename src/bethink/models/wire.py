"""What the servers' formats share: ids for calls, and replies that go back as they came."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bethink.core.messages import Json, Message, RawCall, digest, encodable, storable


def raw_calls(
    given: Iterable[tuple[Json, Json, Json]], earlier: Sequence[Message]
) -> tuple[RawCall, ...]:
    """From ids, names and arguments. An id that is missing or was used before is replaced."""
    taken, calls = {call.id for message in earlier for call in message.calls}, []
    for given_id, name, arguments in given:
        call_id = encodable(str(given_id or ""))
        while not call_id or call_id in taken:
            call_id = digest(call_id, len(taken))[:9]  # the one shape that every server takes
        taken.add(call_id)
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        calls.append(RawCall(call_id, encodable(name or ""), encodable(arguments)))
    return tuple(calls)


def with_parts(reply: Message, format: str, parts: list[Json]) -> Message:
    """Keep the parts that the reply came in, for the provider that made them."""
    return replace(reply, native={format: {"parts": storable(parts), "of": _content(reply)}})


def parts_of(reply: Message, format: str) -> tuple[list[Json], bool]:
    """The parts that were kept, and whether they still say what the message does.

    They do not if a broken call has been mended, or an invented observation cut.
    """
    kept = reply.native.get(format, {})
    return kept.get("parts", []), kept.get("of") == _content(reply)


def without_images(message: Message) -> Message:
    if not message.images:
        return message
    return replace(message, text=f"{message.text}\n[You cannot be shown its image.]", images=())


def _content(reply: Message) -> str:
    return digest(reply.text, [(call.id, call.name, call.arguments) for call in reply.calls])
