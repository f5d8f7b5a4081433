"""Converting a tool's return value into an observation."""

import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pydantic_core

from bethink.core.messages import Image, encodable, plain_value
from bethink.core.tool import Observation

MAX_OBSERVATION = 50_000_000  # characters


def observation_of(result: Any) -> Observation:
    if isinstance(result, bytes):
        with suppress(ValueError):
            result = Image.of(result)
    if isinstance(result, Image):
        result = Observation("The result is an image.", images=(result,))
    observation = result if isinstance(result, Observation) else Observation(_text(result))
    text = encodable(observation.text)
    if len(text) > MAX_OBSERVATION:
        text = f"{text[:MAX_OBSERVATION]}\n[The rest was dropped: {len(text):,} characters in all.]"
    if text.strip() in ("", "[]", "{}"):
        text = f"The call succeeded, and its result is empty{text.strip() and f': {text}'}."
    return replace(observation, text=text)


def _as_data(value: Any) -> Any:
    if isinstance(value, Mapping | sqlite3.Row):
        return dict(value)
    return str(value) if (plain := plain_value(value)) is value else plain


def _text(result: Any) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    if isinstance(result, bytes):
        return (
            f"({len(result):,} bytes of data)"
            if b"\0" in result
            else result.decode(errors="replace")
        )
    try:
        return pydantic_core.to_json(result, fallback=_as_data).decode()
    except ValueError:  # a cycle, or text that is not Unicode: the call itself still succeeded
        return repr(result)
