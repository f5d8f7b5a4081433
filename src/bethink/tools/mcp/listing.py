"""Fetches and validates a server's list of tools."""

import logging
import re

from mcp import Client, types
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from bethink.core.errors import SetupError
from bethink.core.messages import Json

log = logging.getLogger("bethink")

_MAX_PAGES = 1000
_USED_KEYS = ("name", "title", "description", "annotations")
_ADD_PROPERTIES = {"allOf", "anyOf", "oneOf", "if", "$ref"}


async def list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise SetupError(f"its list of tools goes on for more than {_MAX_PAGES:,} pages")


def sanitize(page: dict[str, Json]) -> None:
    """Repair or drop invalid tools in a raw page, since one makes the SDK reject them all."""
    if isinstance(page.get("tools"), list):
        repaired = [_repair(one) for one in page["tools"] if isinstance(one, dict)]
        page["tools"] = [one for one in repaired if _is_valid(one)]


def _repair(listed: dict[str, Json]) -> dict[str, Json]:
    schema = listed.get("inputSchema") or {}
    if isinstance(schema, dict):
        schema = {"type": "object", "properties": {}} | _drop_unsupported_patterns(schema)
        if _ADD_PROPERTIES & schema.keys():  # so what `properties` lacks is not a stray argument
            schema.setdefault("additionalProperties", True)
    return {key: listed[key] for key in _USED_KEYS if key in listed} | {"inputSchema": schema}


def _drop_unsupported_patterns(schema: Json) -> Json:
    r"""JavaScript's have forms that Python's lack, such as `\p{L}`. The server checks those."""
    if isinstance(schema, list):
        return [_drop_unsupported_patterns(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _drop_unsupported_patterns(value) for key, value in schema.items()}
    if isinstance(result.get("pattern"), str):
        try:
            re.compile(result["pattern"])
        except (re.error, OverflowError):
            del result["pattern"]
    return result


def _is_valid(listed: dict[str, Json]) -> bool:
    try:
        validate_server_result("tools/list", "2025-11-25", {"tools": [listed]})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][2:]))
        log.warning("the MCP tool %r is left out: %s: %s", listed.get("name"), where, first["msg"])
        return False
    return True
