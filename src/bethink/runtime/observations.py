"""Converting a tool's return value into an observation."""

import json
from dataclasses import replace
from typing import Any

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

    def placeholder(item: Image | Observation) -> str:
        if isinstance(item, Observation):
            parts.append(item)
            return " ".join([item.text, *map(placeholder, item.images)])
        images.append(item)
        omitted = f", not shown: the limit is {MAX_IMAGES}" if len(images) > MAX_IMAGES else ""
        return f"[image {len(images)}{omitted}]"

    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=placeholder)
    return Observation(
        text,
        sources=tuple(source for part in parts for source in part.sources),
        leads=tuple(lead for part in parts for lead in part.leads),
        error=any(part.error for part in parts),
        images=tuple(images[:MAX_IMAGES]),
    )
