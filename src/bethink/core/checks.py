"""Refusing an argument that is wrong, by its name."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json, storable

_MOST_AT_ONCE = 100


def must_be(kind: Any, what: str, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, kind):
            raise SetupError(f"{name} must be {what}, not {value!r:.80}")


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in tuple(choices):
        raise SetupError(f"unknown {name} {value!r:.80}: choose from {', '.join(choices)}")


def positive(kind: Any, **values: float | None) -> None:
    for name, value in values.items():
        if not (isinstance(value, kind) and (value is None or value > 0)):
            whole = "" if isinstance(0.5, kind) else "whole "
            raise SetupError(f"{name} must be a {whole}number above 0, not {value!r}")


def few(**counts: int) -> None:
    """Each is how many model calls are made for one thing."""
    positive(int, **counts)
    for name, count in counts.items():
        if count > _MOST_AT_ONCE:
            raise SetupError(f"{name} can be {_MOST_AT_ONCE} at most, not {count:,}")


def name(what: str, given: str) -> str:
    if not (isinstance(given, str) and given.isprintable() and 0 < len(given) <= 200):
        raise SetupError(f"{what} is 1 to 200 printable characters, not {given!r:.80}")
    return given


def json_object(name: str, given: Mapping[str, Json] | None) -> dict[str, Json]:
    """A copy, as the journal will give it back."""
    try:
        json.dumps(copy := storable(dict(given or {})), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise SetupError(f"{name} must be a dict of JSON values: {error}") from None
    return dict(copy)
