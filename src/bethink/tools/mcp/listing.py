"""A server's list of tools, made safe to use."""

import logging
import re

from mcp import Client, types
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from bethink.core.errors import SetupError
from bethink.core.messages import Json

log = logging.getLogger("bethink")

_MOST_PAGES = 1000
_USED = ("name", "title", "description", "annotations")
_ADD_PROPERTIES = {"allOf", "anyOf", "oneOf", "if", "$ref"}


async def list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise SetupError(f"its list of tools goes on for more than {_MOST_PAGES:,} pages")


def sift(page: dict[str, Json]) -> None:
    """Mend or drop the tools of a raw page, since for one bad tool the SDK refuses them all."""
    if isinstance(page.get("tools"), list):
        mended = [_mended(one) for one in page["tools"] if isinstance(one, dict)]
        page["tools"] = [one for one in mended if _is_well_formed(one)]


def _mended(listed: dict[str, Json]) -> dict[str, Json]:
    schema = listed.get("inputSchema") or {}
    if isinstance(schema, dict):
        schema = {"type": "object", "properties": {}} | _without_foreign_patterns(schema)
        if _ADD_PROPERTIES & schema.keys():  # so what `properties` lacks is not a stray argument
            schema.setdefault("additionalProperties", True)
    return {key: listed[key] for key in _USED if key in listed} | {"inputSchema": schema}


def _without_foreign_patterns(schema: Json) -> Json:
    r"""JavaScript's have forms that Python's lack, such as `\p{L}`. The server checks those."""
    if isinstance(schema, list):
        return [_without_foreign_patterns(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _without_foreign_patterns(value) for key, value in schema.items()}
    if isinstance(result.get("pattern"), str):
        try:
            re.compile(result["pattern"])
        except (re.error, OverflowError):
            del result["pattern"]
    return result


def _is_well_formed(listed: dict[str, Json]) -> bool:
    try:
        validate_server_result("tools/list", "2025-11-25", {"tools": [listed]})
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"][2:]))
        log.warning("the MCP tool %r is left out: %s: %s", listed.get("name"), where, fault["msg"])
        return False
    return True
