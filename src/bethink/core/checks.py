"""Refusing an argument that is wrong, by its name."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields
from functools import cache
from typing import Annotated, Any, get_type_hints

from annotated_types import Ge, Gt, Le

from bethink.core.errors import SetupError
from bethink.core.messages import Json, storable

Count = Annotated[int, Gt(0)]
NonNegative = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
Few = Annotated[int, Gt(0), Le(100)]
"""How many model calls are made for one thing."""


def validate(kind: Any, /, **values: object) -> None:
    """Raises SetupError for a value that is not strictly of this type."""
    from pydantic import ValidationError

    for name, value in values.items():
        try:
            _validator(kind)((value,))
        except ValidationError as error:
            faults = dict.fromkeys(e["msg"].removeprefix("Input ") for e in error.errors())
            raise SetupError(f"invalid {name}, {value!r:.80}: {', or '.join(faults)}") from None


def validate_fields(settings: Any) -> None:
    """Each optional field of a dataclass that was given, by its annotation."""
    kind: Any = type(settings)
    for field in fields(settings):
        is_optional = field.default is not MISSING or field.default_factory is not MISSING
        if is_optional and (value := getattr(settings, field.name)) is not field.default:
            validate(_annotations(kind)[field.name], **{field.name: value})


@cache
def _validator(kind: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    return TypeAdapter(tuple[kind], config=config).validate_python  # a bare class takes no config


@cache
def _annotations(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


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
