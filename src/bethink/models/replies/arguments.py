"""Validating the arguments that a model wrote, with only repairs that keep their meaning."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from bethink.core.errors import ReplyError
from bethink.core.messages import Call, Json
from bethink.core.redaction import redact
from bethink.core.tool import Context, Tool, referred_to
from bethink.models.replies.values import Identifier, Number, put, read_whole

_NAMESPACE = re.compile(r"^(?:functions?|tools?|default_api)\.")
_TYPE_NAMES: dict[type, str] = {
    str: "string",
    Identifier: "string",
    Number: "number",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def find_tool(name: str, tools: Sequence[Tool]) -> Tool | None:
    """Ignores case and punctuation, but never guesses at a similar name."""
    for written in (name, _NAMESPACE.sub("", name)):
        exact = [tool for tool in tools if written in (tool.name, tool.wire_name)]
        found = exact or [
            tool for tool in tools if normalize_name(tool.name) == normalize_name(written)
        ]
        if len(found) == 1:
            return found[0]
    return None


def unknown_tool(name: str, tools: Sequence[Tool]) -> ReplyError:
    known = ", ".join(tool.name for tool in tools)
    return ReplyError(
        f"There is no tool called {name[:80]!r}. "
        + (f"The tools are: {known}." if tools else "There are no tools.")
    )


def takes_text(tool: Tool) -> bool:
    """Whether free text alone is a complete set of arguments for this tool."""
    schema = tool.properties.get(tool.main_parameter or "")
    return schema is not None and _types(schema, tool.parameters) & {"string", "any"} != set()


def checked_call(tool: Tool, positional: Sequence[Json], named: dict[str, Json]) -> Call:
    names = list(tool.properties)
    if len(positional) == 1 and not named and tool.main_parameter:
        names = [tool.main_parameter]
    if len(positional) > len(names):
        raise ReplyError(f"{tool.name} takes {', '.join(names) or 'no arguments'}.")
    given = dict(zip(names, positional, strict=False))
    normalized = {normalize_name(name): name for name in tool.properties}
    for name, value in named.items():
        if "\\_" in name:  # then the values are escaped too
            raise ReplyError(f"Write {name} without a backslash.")
        put(
            given,
            name if name in tool.properties else normalized.get(normalize_name(name), name),
            value,
        )
    try:
        root = tool.parameters
        args = literal_value(_coerce(given, root, root), root, root)
        tool.bind(args, Context())
    except (Exception, SystemExit) as error:  # a user's validator may raise anything
        signature, cause = f"{tool.name}({', '.join(tool.properties)})", redact(str(error))
        raise ReplyError(f"Wrong arguments for {signature}: {cause[:600]}.") from None
    return Call(tool.name, args)


def literal_value(value: Json, schema: Json, root: Json) -> Json:
    """Refuse the names of variables, and keep a number's digits where a `Decimal` may be meant."""
    if isinstance(value, dict | list):
        choices = _choices(schema, root)
        members = value.items() if isinstance(value, dict) else enumerate(value)
        checked = {k: literal_value(item, _member_schema(choices, k), root) for k, item in members}
        return checked if isinstance(value, dict) else list(checked.values())
    if isinstance(value, Identifier):
        if not any(value in one.get("enum", [one.get("const")]) for one in _choices(schema, root)):
            raise ReplyError(f"{value} is not a value: write the value itself, with text in quotes")
        return str(value)
    if isinstance(value, Number):
        if not _types(schema, root) >= {"number", "string"}:
            return float(value)
        return value if Decimal(value.digits) == Decimal(repr(value)) else value.digits
    return value


def _member_schema(choices: list[dict[str, Json]], key: str | int) -> Json:
    """What any of these schemas allows under a key or at an index."""
    if isinstance(key, str):
        found = [c.get("properties", {}).get(key, c.get("additionalProperties")) for c in choices]
    else:
        found = [
            dict(enumerate(c.get("prefixItems", ()))).get(key, c.get("items")) for c in choices
        ]
    return {"anyOf": [schema for schema in found if isinstance(schema, dict)]}


def _choices(schema: Json, root: Json, depth: int = 0) -> list[dict[str, Json]]:
    """The alternatives that a schema allows, with references resolved and unions flattened."""
    if not isinstance(schema, dict) or depth > 8:
        return [{}]
    if "$ref" in schema:
        return _choices(referred_to(schema["$ref"], root), root, depth + 1)
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return [choice for inner in union for choice in _choices(inner, root, depth + 1)]
    return [schema]


def _types(schema: Json, root: Json) -> set[str]:
    listed = (choice.get("type", "any") for choice in _choices(schema, root))
    return {kind for kinds in listed for kind in ([kinds] if isinstance(kinds, str) else kinds)}


def _fits(value: Json, types: set[str]) -> bool:
    kind = _TYPE_NAMES[type(value)]
    return kind in types or "any" in types or (kind == "integer" and "number" in types)


def _coerce(value: Json, schema: Json, root: Json) -> Json:
    types = _types(schema, root)
    if isinstance(value, str) and not _fits(value, types):
        with suppress(ReplyError):
            parsed = read_whole(re.sub(r"^0+(?=\d+$)", "", value.strip()))
            value = value if isinstance(parsed, Identifier) else parsed
    if not _fits(value, types):
        if isinstance(value, bool):  # pydantic would take True for 1
            raise ValueError(f"expected {' or '.join(sorted(types))}, not {str(value).lower()}")
        if isinstance(value, float) and "integer" in types:
            exact = Decimal(str(value))
            return int(exact) if exact == int(exact) else value
        return str(value) if isinstance(value, int | Number) and "string" in types else value
    shapes = [c for c in _choices(schema, root) if c.get("type") == _TYPE_NAMES[type(value)]]
    if len(shapes) != 1:
        return value
    if isinstance(value, list):
        return [_coerce(item, shapes[0].get("items"), root) for item in value]
    if isinstance(value, dict):
        inner, required = shapes[0].get("properties", {}), shapes[0].get("required", ())
        return {
            key: _coerce(item, inner.get(key), root)
            for key, item in value.items()
            # Some models fill in every optional parameter with null.
            if item is not None or key in required or _fits(None, _types(inner.get(key), root))
        }
    return value
