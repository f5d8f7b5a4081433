"""Holds JSON to an SDK's TypedDicts. Pydantic would skip unknown fields and lazy iterables."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from services.script import require


def check_shape(value, kind):
    problem = _problem(value, kind, "body")
    require(not problem, problem)


def subschemas(schema):
    """A JSON Schema, and every one inside it."""
    if isinstance(schema, dict):
        yield schema
        named = [one for key in ("properties", "$defs") for one in schema.get(key, {}).values()]
        listed = [one for key in ("anyOf", "oneOf", "prefixItems") for one in schema.get(key, ())]
        for inner in [*named, *listed, schema.get("items")]:
            yield from subschemas(inner)


def _problem(value, kind, path):
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return _problem(value, args[0], path)
    if origin in (Union, UnionType):
        problems = [_problem(value, one, path) for one in args]
        return all(problems) and max(problems, key=_nearness)
    if is_typeddict(kind) and isinstance(value, dict):
        return _problem_in_fields(value, _fields(kind), path)
    if origin is Literal:
        fits = value in args
    elif origin in (dict, Mapping):
        fits = isinstance(value, dict)
    elif origin and isinstance(value, list):
        problems = (_problem(one, args[0], f"{path}.{n}") for n, one in enumerate(value))
        return next(filter(None, problems), None)
    else:
        fits = kind in (object, Any, type(value)) or (kind, type(value)) == (float, int)
    return None if fits else f"{path}: {value!r:.60} is not valid here"


def _problem_in_fields(value, fields, path):
    if any(_problem(value[tag], fields.get(tag), "") for tag in {"type", "role"} & set(value)):
        return f"{path}: {value!r:.60} is not valid here"
    for name, kind in fields.items():
        if get_origin(kind) is Required and name not in value:
            return f"{path}.{name}: Field required"
    for name, one in value.items():
        if name not in fields:
            return f"{path}.{name}: Extra inputs are not permitted"
        if problem := _problem(one, fields[name], f"{path}.{name}"):
            return problem
    return None


def _nearness(problem):
    """Of a union's members, the one that was followed furthest is the one that was meant."""
    return problem.partition(":")[0].count(".")


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)
