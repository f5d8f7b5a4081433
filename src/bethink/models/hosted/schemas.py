"""Tools' schemas in the forms that servers accept. Calls are still validated by the original."""

import json
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from bethink.core.messages import Json
from bethink.core.tool import Tool

Declare = Callable[[Tool], dict[str, Json]]

_NOT_AT_ROOT = {"allOf", "anyOf", "oneOf", "not", "enum", "const", "$ref", "$schema"}
_SUBSCHEMAS = {"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not"}
_NAMED_SUBSCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_OLLAMA_KEEPS = {"type", "description", "enum", "items", "anyOf", "properties", "required"}
_MAX_REFERENCES = 4  # followed inside one another; each level can multiply a schema's size


def _cached(declare: Declare) -> Declare:
    cache = WeakKeyDictionary[Tool, dict[str, Json]]()
    return lambda tool: cache.get(tool) or cache.setdefault(tool, declare(tool))


@_cached
def function(tool: Tool) -> dict[str, Json]:
    """With a plain object at the root, and `items` in every array, as OpenAI and Anthropic need."""
    notes: list[str] = []
    parameters = _with_items(_flatten(tool.parameters, tool.parameters, notes))
    description = "\n".join([tool.description, *notes])
    return {"name": tool.wire_name, "description": description, "parameters": parameters}


@_cached
def ollama_function(tool: Tool) -> dict[str, Json]:
    """Ollama silently drops `$ref` and most other keywords from a parameter."""
    root = function(tool)["parameters"]
    properties = {name: _inline(one, root, ()) for name, one in root["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": root.get("required", [])}
    return function(tool) | {"parameters": parameters}


def _flatten(schema: Json, root: Json, notes: list[str], depth: int = 0) -> dict[str, Json]:
    """One object with the properties of every branch. Adds to `notes` what it cannot express."""
    if not isinstance(schema, dict) or depth > _MAX_REFERENCES:
        return {"properties": {}}
    schema = _resolve(schema, root)
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    options = {name: [one] for name, one in schema.get("properties", {}).items()}
    required = list(schema.get("required", ()))
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = [_flatten(one, root, notes, depth + 1) for one in schema.get(keyword, ())]
        for name, one in (pair for branch in branches for pair in branch["properties"].items()):
            if name not in schema.get("properties", ()) and one not in options.get(name, ()):
                options.setdefault(name, []).append(one)
        needs, takes_all = [one.get("required", ()) for one in branches], keyword == "allOf"
        required += (n for one in needs for n in one if takes_all or all(n in o for o in needs))
        if not takes_all and any(needs):
            notes.append(f"Give one of these sets: {' or '.join(map(_summary, branches))}.")
    merged = {
        name: ones[0] if len(ones) == 1 else {"anyOf": ones} for name, ones in options.items()
    }
    flat |= {"type": "object", "properties": merged}
    return flat | ({"required": list(dict.fromkeys(required))} if required else {})


def _summary(branch: Json) -> str:
    """Its required arguments, each with its value if that is what selects the branch."""
    properties = branch["properties"].items()
    fixed = {n: one["const"] for n, one in properties if isinstance(one, dict) and "const" in one}
    names = (name for name in branch.get("required", ()) if name not in fixed)
    return f"({', '.join([*(f'{n}={json.dumps(value)}' for n, value in fixed.items()), *names])})"


def _with_items(schema: Json) -> Json:
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("items"), list):  # a tuple, as older drafts wrote it
        schema = {**schema, "prefixItems": schema["items"], "items": None}
    schema = _map(schema, _with_items)
    types = schema.get("type")
    if "array" in (types if isinstance(types, list) else [types]) and not schema.get("items"):
        members = schema.get("prefixItems", [])
        kinds = [one for place, one in enumerate(members) if one not in members[:place]]
        schema["items"] = {"anyOf": kinds} if len(kinds) > 1 else kinds[0] if kinds else {}
    return {key: value for key, value in schema.items() if (key, value) != ("items", None)}


def _inline(schema: Json, root: Json, followed: tuple[str, ...]) -> Json:
    """References are replaced by their targets, and other keywords move into the description."""
    if not isinstance(schema, dict):
        return {}
    if reference := schema.get("$ref"):
        if reference in followed or len(followed) == _MAX_REFERENCES:
            return {"type": _resolve(schema, root).get("type", "object")}
        return _inline(_resolve(schema, root), root, (*followed, reference))
    if len(schema.get("allOf", ())) == 1:
        rest = {key: value for key, value in schema.items() if key != "allOf"}
        return _inline(schema["allOf"][0] | rest, root, followed)
    schema = _map(schema, partial(_inline, root=root, followed=followed))
    if "oneOf" in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    kept = {key: value for key, value in schema.items() if key in _OLLAMA_KEEPS}
    if rest := {k: v for k, v in schema.items() if k not in kept and k != "discriminator"}:
        described = [kept.get("description", ""), json.dumps(rest, ensure_ascii=False)]
        kept["description"] = " ".join(described).strip()
    return kept


def _resolve(schema: dict[str, Json], root: Json) -> dict[str, Json]:
    """The schema merged with the target of its `$ref`, which is a JSON pointer into `root`."""
    if not (reference := schema.get("$ref")):
        return schema
    target = root if reference.startswith("#") else {}
    for step in reference.split("/")[1:]:
        steps = dict(enumerate(target)) if isinstance(target, list) else target
        key = int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
        target = steps.get(key, {}) if isinstance(steps, dict) else {}
    own = {key: value for key, value in schema.items() if key != "$ref"}
    return target | own if isinstance(target, dict) else own


def _map(schema: dict[str, Json], convert: Callable[[Json], Json]) -> dict[str, Json]:
    """A copy, with `convert` applied to each schema directly inside it."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _NAMED_SUBSCHEMAS:
            copy[key] = {name: convert(one) for name, one in value.items()}
        elif key in _SUBSCHEMAS and isinstance(value, dict | list):
            copy[key] = [*map(convert, value)] if isinstance(value, list) else convert(value)
    return copy
