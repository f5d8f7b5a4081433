"""Tools from typed functions and from JSON Schemas."""

import inspect
import re
import typing
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypedDict, Unpack, overload

import docstring_parser
import pydantic

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.tool import Arguments, Context, Effect, Tool, Toolset
from bethink.tools import schemas
from bethink.tools.approval import with_approval, without_context

Function = Callable[..., Any]


class Options(TypedDict, total=False):
    """See `Tool` for each but `schema`."""

    effect: Effect
    name: str
    description: str
    schema: dict[str, Json]
    approval: bool | Function
    once: bool | None
    polling: bool
    bounded: bool
    idempotent: bool
    reconcile: Function
    timeout: float


_OPTION_TYPES: dict[str, tuple[Any, str]] = {
    "approval": (bool | Callable, "True, False or a function of the tool's arguments"),
    "once": (bool | None, "True, False or None"),
    "reconcile": (Callable | None, "a function"),
    **dict.fromkeys(["polling", "bounded", "idempotent"], (bool, "True or False")),
    **dict.fromkeys(["name", "description"], (str, "text")),
}


@overload
def tool(function: Function, /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None, /, **options: Unpack[Options]
) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a function, sync or async. Works as a decorator, bare or with options.

    The name, description and parameters come from the signature and the docstring. With
    `schema` they come from that instead: a JSON Schema of the arguments, or a whole definition
    with `name`, `description` and `parameters`.
    """
    if unknown := options.keys() - Options.__annotations__.keys():
        raise SetupError(f"a tool has no option {min(unknown)!r}")
    _check(options)
    overrides: dict[str, Any] = dict(options)
    schema, approval = overrides.pop("schema", None), options.get("approval")

    def define(function: Function) -> Tool:
        made = replace(_base_tool(function, schema), **overrides)
        if isinstance(function, Tool) and (reconcile := options.get("reconcile")):
            made = replace(made, reconcile=without_context(reconcile))
        if callable(approval):
            made = with_approval(made, approval)
        if not re.fullmatch(r"\w[\w.-]{0,63}", made.name, re.ASCII):
            raise SetupError(
                f"{made.name!r} cannot name a tool: pass name=, with at most 64 letters, "
                "digits, '_', '-' or '.'"
            )
        return made

    return define if function is None else define(function)


def _check(options: Options) -> None:
    checks.one_of("effect", options.get("effect", "external"), typing.get_args(Effect))
    checks.positive(int | float, timeout=options.get("timeout", 1))
    for name, (kind, wanted) in _OPTION_TYPES.items():
        if name in options and not isinstance(value := options.get(name), kind):
            raise SetupError(f"{name} must be {wanted}, not {value!r:.80}")


def _base_tool(function: Function, schema: dict[str, Json] | None) -> Tool:
    """A tool that is given again keeps all that the new options do not change."""
    if isinstance(function, Tool):
        if schema is not None:
            raise SetupError(f"{function.name} has a schema already: pass its .function instead")
        return function
    if not callable(function):
        raise SetupError(f"a tool must be a function, not {function!r}")
    return _from_signature(function) if schema is None else _from_schema(function, schema)


def flattened(given: Iterable[Any]) -> Iterator[Tool | Toolset]:
    """Tools, plain functions and collections of them, such as `Documents`, one by one."""
    for item in given:
        if isinstance(item, type):
            raise SetupError(f"{item.__name__} is a class: pass one made from it, as a tool")
        if isinstance(item, Tool | Toolset):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, str | dict):
            yield from flattened(item)
        else:
            yield tool(item)


def gather_tools(given: Iterable[Any]) -> tuple[Tool, ...]:
    """The tools, without the toolsets. Their names must be unique."""
    tools: dict[str, Tool] = {}
    ready = (one for one in flattened(given) if isinstance(one, Tool))
    for one in sorted(ready, key=lambda one: one._yields_name):
        if tools.setdefault(one.wire_name, one) is not one and not one._yields_name:
            raise SetupError(
                f"two tools are named {one.name!r}; give one a name= or its server a prefix="
            )
    return tuple(tools.values())


def from_definition(definition: dict[str, Json]) -> Tool:
    """A tool that validates calls and does nothing."""
    return tool(lambda **_: None, schema=definition)


def _introduce(function: Function) -> tuple[str, docstring_parser.Docstring]:
    named = function.func if isinstance(function, partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    return name, docstring_parser.parse(inspect.getdoc(named) or "")


def _from_signature(function: Function) -> Tool:
    name, doc = _introduce(function)
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise SetupError(f"cannot read the signature of {name}: {error}") from error
    if next(iter(signature.parameters), None) == "self":
        raise SetupError(f"{name} is a method: make the tool of an object's, as tool(shop.{name})")
    fixed = function.keywords if isinstance(function, partial) else {}
    every = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in fixed
    ]
    described = {param.arg_name: param.description for param in doc.params}
    # Fields go by alias, so that a parameter may be called `schema`, `copy` or `_id`.
    fields: dict[str, Any] = {
        f"arg_{parameter.name}": _field(parameter, described.get(parameter.name))
        for parameter in every
        if parameter.annotation not in (Context, Context | None)
    }
    try:
        arguments = pydantic.create_model(name, __config__={"extra": "forbid"}, **fields)
        parameters = schemas.normalize(arguments.model_json_schema())
    except pydantic.PydanticUserError as error:
        cause = error.message.split(". ")[0]
        raise SetupError(f"{name} has a parameter that JSON cannot express: {cause}") from error

    def bind(args: dict[str, Json], context: Context) -> Arguments:
        try:
            checked = arguments.model_validate(args)
        except pydantic.ValidationError as error:
            raise ValueError(schemas.describe_error(error)) from None
        values = {p.name: getattr(checked, f"arg_{p.name}", context) for p in every}
        by_position = [values.pop(p.name) for p in every if p.kind is p.POSITIONAL_ONLY]
        return by_position, values

    return Tool(name, (doc.description or "").strip(), parameters, "external", function, bind)


def _field(parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    extra: dict[str, Any] = {"description": description} if description else {}
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, pydantic.Field(alias=parameter.name, **extra)], default


def _from_schema(function: Function, schema: dict[str, Json]) -> Tool:
    name, doc = _introduce(function)
    definition = schema.get("function", schema)
    if "name" in definition:
        keys = ("parameters", "inputSchema", "input_schema")
        name, schema = (
            definition["name"],
            next((definition[k] for k in keys if k in definition), {}),
        )
    parameters = schemas.normalize({"type": "object", **schema})
    if parameters.get("properties"):  # a function that is given a stray argument would crash
        parameters.setdefault("additionalProperties", False)
    check = schemas.checker(name, parameters)

    def bind(args: dict[str, Json], context: Context) -> Arguments:
        check(args)
        return [], deepcopy(args)

    description = definition.get("description") or (doc.description or "").strip()
    return Tool(name, description, parameters, "external", function, bind)
