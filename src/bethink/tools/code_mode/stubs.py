"""A tool as the signature of a Python function, for a model to read."""

import inspect
import keyword
import typing
from contextlib import suppress

import pydantic

from bethink.core.messages import Json
from bethink.core.tool import Observation, Tool, referred_to

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_MAX_DEPTH = 6


def parameters(tool: Tool) -> dict[str, str]:
    """Its parameters' names, by the names that they have in Python. Required ones come first."""
    required = tool.parameters.get("required", ())
    names = sorted(tool.properties, key=lambda name: name not in required)
    return {name.replace("-", "_") + "_" * keyword.iskeyword(name): name for name in names}


def stub(name: str, tool: Tool) -> str:
    written, notes = [], []
    for identifier, parameter in parameters(tool).items():
        schema = one if isinstance(one := tool.properties[parameter], dict) else {}
        is_required = parameter in tool.parameters.get("required", ())
        default = (
            "" if is_required else f" = {schema['default']!r}" if "default" in schema else " = ..."
        )
        written.append(f"{identifier}: {_type(schema, tool.parameters)}{default}")
        notes += [f"{identifier}: {schema['description']}"] if "description" in schema else []
    docstring = "\n".join([tool.description, *notes]).strip().replace("\n", "\n    ")
    return f'def {name}({", ".join(written)}){_returns(tool)}:\n    """{docstring}"""'


def _returns(tool: Tool) -> str:
    """A program gets JSON values, so a class is shown as the dict that it becomes."""
    with suppress(Exception):  # an annotation that cannot be read is only left out
        kind = typing.get_type_hints(inspect.unwrap(tool.function))["return"]
        if kind is not Observation:
            schema = pydantic.TypeAdapter(kind).json_schema(mode="serialization")
            return f" -> {_type(schema, schema)}"
    return ""


def _type(schema: Json, root: Json, depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return "Any"
    if "$ref" in schema:
        return _type(referred_to(schema["$ref"], root), root, depth + 2)
    if "enum" in schema or "const" in schema:
        return f"Literal{schema.get('enum') or [schema.get('const')]!r}"
    if union := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_type(choice, root, depth) for choice in union)
    if members := schema.get("properties"):
        fields = (f"{key!r}: {_type(member, root, depth + 1)}" for key, member in members.items())
        return f"{{{', '.join(fields)}}}"
    match schema.get("type"):
        case "array":
            return f"list[{_type(schema.get('items'), root, depth + 1)}]"
        case "object":
            return "dict"
        case list(kinds):
            return " | ".join(_type({**schema, "type": kind}, root, depth) for kind in kinds)
    return _TYPES.get(schema.get("type", ""), "Any")
