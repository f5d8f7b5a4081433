"""Tools from typed functions and from JSON Schemas."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.tool import Arguments, Context, Effect, Tool, Toolset
from bethink.tools import docstrings, schemas
from bethink.tools.annotations import names_context, signature_of
from bethink.tools.approval import with_approval, without_context
from bethink.tools.signatures import from_signature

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
    outside: bool
    bounded: bool
    idempotent: bool
    reconcile: Function
    timeout: float
    preview: Function
    calls: Iterable[Any]


_OPTION_TYPES: dict[str, tuple[Any, str]] = {
    "approval": (bool | Callable, "True, False or a function of the tool's arguments"),
    "once": (bool | None, "True, False or None"),
    **dict.fromkeys(["reconcile", "preview"], (Callable | None, "a function")),
    **dict.fromkeys(["polling", "outside", "bounded", "idempotent"], (bool, "True or False")),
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
    if "calls" in options:
        overrides = _calling(gather_tools([overrides.pop("calls")])) | overrides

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


def _calling(tools: tuple[Tool, ...]) -> dict[str, Any]:
    """The options of a tool that only calls these. They have their own checks and timeouts."""
    effect = "world" if any(one.effect == "world" for one in tools) else "read"
    effect = "external" if any(one._is_deferred for one in tools) else effect
    return {
        "calls": tools,
        "effect": effect,
        "once": False,
        "timeout": math.inf,
        "_is_nested": True,
        "_origin": "nowhere",
    }


def _check(options: Options) -> None:
    checks.validate(Effect, effect=options.get("effect", "external"))
    checks.validate(checks.Positive, timeout=options.get("timeout", 1))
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
    return from_signature(function) if schema is None else _from_schema(function, schema)


def flattened(given: Iterable[Any]) -> Iterator[Tool | Toolset]:
    """Tools, plain functions and collections of them, such as `Documents`, one by one."""
    for item in given:
        if isinstance(item, type):
            raise SetupError(f"{item.__name__} is a class: pass one made from it, as a tool")
        if isinstance(item, list | tuple):  # checking for a protocol is slow
            yield from flattened(item)
        elif isinstance(item, Tool | Toolset):
            yield item
        elif isinstance(item, Iterable) and not (isinstance(item, str | dict) or callable(item)):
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


def _from_schema(function: Function, schema: dict[str, Json]) -> Tool:
    definition, name = schema.get("function", schema), docstrings.name_of(function)
    if "name" in definition:
        keys = (key for key in ("parameters", "inputSchema", "input_schema") if key in definition)
        name, schema = definition["name"], definition.get(next(keys, ""), {})
    parameters = schemas.normalize({"type": "object", **schema})
    if parameters.get("properties"):  # a function that is given a stray argument would crash
        parameters.setdefault("additionalProperties", False)
    check = schemas.checker(name, parameters)
    contexts = _context_parameters(name, function, parameters)

    def bind(args: dict[str, Json], context: Context) -> Arguments:
        check(args)
        return [], deepcopy(args) | dict.fromkeys(contexts, context)

    description = definition.get("description") or docstrings.read(function, ())[0]
    return Tool(name, description, parameters, "external", function, bind)


def _context_parameters(name: str, function: Function, schema: dict[str, Json]) -> list[str]:
    """Also refuses a function that could not be called with the schema's arguments."""
    try:
        signature = signature_of(function)
    except (ValueError, TypeError):
        return []
    properties = schema.get("properties") or {}
    outside = (one for one in signature.parameters.values() if one.name not in properties)
    contexts = [one.name for one in outside if names_context(one.annotation)]
    taken = properties.keys() & signature.parameters.keys()
    try:
        if schema.get("additionalProperties") is False:
            signature.bind(**dict.fromkeys([*taken, *schema.get("required", ()), *contexts]))
    except TypeError as error:
        raise SetupError(
            f"the function of {name} does not fit its schema ({error}): give it a parameter for "
            "each property, or **kwargs"
        ) from None
    return contexts
