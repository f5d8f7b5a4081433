"""Converts an MCP tool's result to an observation."""

import base64
import json
import re
from contextlib import suppress

from mcp import types

from bethink.core.messages import Image, Json
from bethink.core.tool import Observation, Source


def observation_of(result: types.CallToolResult) -> Observation:
    parts = [_part(block) for block in result.content]
    lines = [part.text for part in parts]
    data = result.structured_content
    is_text = all(isinstance(block, types.TextContent) for block in result.content)
    if data is not None and is_text and not _repeats(data, lines):
        lines.append(json.dumps(data, ensure_ascii=False))
    text = "\n".join(lines)
    if result.is_error and not text.startswith("Error"):
        text = f"Error: {text.strip() or 'The tool failed, and gave no reason.'}"
    return Observation(
        text,
        sources=tuple(source for part in parts for source in part.sources),
        images=tuple(image for part in parts for image in part.images),
        error=result.is_error,
        _returned=_value(data),
    )


def _value(data: Json) -> tuple[Json, ...]:
    """For a program. Servers wrap what is not an object, and give a list's items as plain text."""
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    return () if data is None or isinstance(value, str) else (value,)


def _part(block: types.ContentBlock) -> Observation:
    match block:
        case types.TextContent():
            return Observation(block.text)
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type)
        case types.ResourceLink():
            about = f": {block.description}" if block.description else ""
            return Observation(f"[Link to {block.name} at {block.uri}{about}]")
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                inner = Observation(resource.text)
            else:
                inner = _binary(resource.blob, resource.mime_type or "unknown")
            source = Source(resource.uri, resource.uri)
            return Observation(f"[{resource.uri}] {inner.text}", (source,), images=inner.images)


def _binary(encoded: str, media_type: str) -> Observation:
    try:
        content = base64.b64decode(encoded)
        if media_type.startswith("image/"):
            return Observation("[An image]", images=(Image.of(content),))
    except ValueError as error:
        return Observation(f"[Data of type {media_type}, not shown: {error}]")
    if re.match(r"text/|application/(json|xml)", media_type):
        return Observation(content.decode(errors="replace"))
    return Observation(f"[{len(content):,} bytes of type {media_type}, not shown]")


def _repeats(data: Json, texts: list[str]) -> bool:
    """Whether the text already holds the structured data, as it does for most servers."""
    in_text = _words(texts)
    for text in texts:
        with suppress(ValueError, RecursionError):
            in_text |= _words(json.loads(text))
    return bool(texts) and _words(data) <= in_text


def _words(value: Json) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {word for item in items for word in _words(item)}
    return set(re.findall(r"\w+", value if isinstance(value, str) else json.dumps(value)))
