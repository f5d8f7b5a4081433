"""Converting a tool's return value into an observation."""

from dataclasses import replace
from typing import Any

import pydantic_core

from bethink.core.messages import Image, encodable
from bethink.core.results import MAX_CHARACTERS, plain_data
from bethink.core.tool import Observation

MAX_IMAGES = 20  # more in one request, and providers refuse it or lower their size limit


def observation_of(result: Any) -> Observation:
    match data := plain_data(result):
        case Observation():
            observation = data
        case Image():
            observation = Observation("The result is an image.", images=(data,))
        case str() | None:
            observation = Observation(data or "")
        case _:
            observation = _as_json(data)
    text = encodable(observation.text)
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n[The rest was dropped: {len(text):,} characters in all.]"
    if text.strip() in ("", "[]", "{}"):
        text = f"The call succeeded, and its result is empty{text.strip() and f': {text}'}."
    return replace(observation, text=text)


def _as_json(data: Any) -> Observation:
    """Images are attached, and each leaves its number where it stood."""
    images: list[Image] = []
    parts: list[Observation] = []

    def detach(item: Any) -> Any:
        match item:
            case dict():
                return {detach(key): detach(member) for key, member in item.items()}
            case list():
                return list(map(detach, item))
            case Observation():
                parts.append(item)
                return " ".join(map(detach, [item.text, *item.images]))
            case Image():
                images.append(item)
                note = f", not shown: the limit is {MAX_IMAGES}" if len(images) > MAX_IMAGES else ""
                return f"[image {len(images)}{note}]"
        return encodable(item) if isinstance(item, str) else item

    text = pydantic_core.to_json(detach(data)).decode()
    return Observation(
        text,
        sources=tuple(source for part in parts for source in part.sources),
        leads=tuple(lead for part in parts for lead in part.leads),
        error=any(part.error for part in parts),
        images=tuple(images[:MAX_IMAGES]),
    )
