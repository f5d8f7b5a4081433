"""Events to JSON and back. The names of their classes and fields are the stored format."""

import typing
from functools import cache

from pydantic import TypeAdapter

from bethink.core.events import Event

_KINDS: dict[str, type[Event]] = {kind.__name__: kind for kind in typing.get_args(Event)}


@cache
def _adapter(kind: str) -> TypeAdapter[Event]:
    return TypeAdapter(_KINDS[kind])


def encode(event: Event) -> tuple[str, str]:
    kind = type(event).__name__
    return kind, _adapter(kind).dump_json(event, exclude_defaults=True).decode()


def decode(kind: str, data: str) -> Event:
    """Raises ValueError for what `encode` did not write."""
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of event, {kind!r}")
    return _adapter(kind).validate_json(data)
