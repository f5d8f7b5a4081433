"""Normalising JSON Schemas, and validating values against them."""

from collections.abc import Callable, Iterable

import pydantic

from bethink.core.errors import SetupError
from bethink.core.messages import Json, encodable
from bethink.core.redaction import redact

MAX_DEPTH = 32

_PYTHON_TYPES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "set": "array",
    "float": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
}
_SUBSCHEMA_KEYS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"}
_SCHEMA_MAP_KEYS = {"properties", "patternProperties", "$defs", "definitions"}


def normalize(schema: Json, depth: int = 0) -> Json:
    """Use JSON's names for Python's types, and drop the titles, which only cost tokens."""
    if depth > MAX_DEPTH:
        raise SetupError(f"a tool's schema is nested more than {MAX_DEPTH} deep")
    if isinstance(schema, list):
        return [normalize(item, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Json] = {}
    for key, value in schema.items():
        if key == "title" or (key, value) == ("type", "any"):
            continue
        if key == "type" and isinstance(value, str):
            result[key] = _PYTHON_TYPES.get(value, value)
        elif key in _SCHEMA_MAP_KEYS and isinstance(value, dict):
            result[key] = {name: normalize(inner, depth + 1) for name, inner in value.items()}
        else:
            result[key] = normalize(value, depth + 1) if key in _SUBSCHEMA_KEYS else value
    return result


def describe_error(error: BaseException) -> str:
    """What pydantic found wrong, or what a user's validator raised, without any credentials."""
    if not isinstance(error, pydantic.ValidationError):
        return redact(encodable(f"{type(error).__name__}: {error}"))
    return redact("; ".join(_at_path(one["loc"], one["msg"]) for one in error.errors()[:10]))


def _at_path(where: Iterable[str | int], what: str) -> str:
    path = ".".join(map(str, where))
    return f"{path}: {what}" if path else what


def checker(name: str, schema: dict[str, Json]) -> Callable[[Json], None]:
    """A function that raises ValueError for a value that does not fit `schema`."""
    import jsonschema
    import referencing
    from referencing.exceptions import Unresolvable

    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SetupError(
            f"the schema of {name} is not valid: {_at_path(error.path, error.message)}"
        ) from error
    validator = dialect(schema, registry=referencing.Registry())  # empty, so no $ref is fetched

    def check(value: Json) -> None:
        try:
            errors = [_at_path(error.path, error.message) for error in validator.iter_errors(value)]
        except Unresolvable as error:
            errors = [f"the schema refers to {error.ref}, which it does not hold"]
        if errors:
            raise ValueError("; ".join(errors))

    return check
