"""`approval=function`: adapting a function of some arguments to the tool's own signature."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.tool import Arguments, Context, Tool
from bethink.tools.annotations import names_context, signature_of

Function = Callable[..., Any]

_CONTEXT = "<context>"  # the keyword under which it is bound, which no parameter can have


def with_approval(tool: Tool, predicate: Function) -> Tool:
    """The predicate gets the validated arguments that it names, and a `Context` if it asks."""
    parameters = _parameters(tool, predicate)
    contexts = {one.name for one in parameters if _wants_context(one, tool)}

    def approval(*args: Any, **kwargs: Any) -> bool | Awaitable[bool]:
        context = kwargs.pop(_CONTEXT, None)
        given = _by_name(tool, args, kwargs)
        positional: list[Any] = []
        named: dict[str, Any] = {}
        for one in parameters:
            if one.kind is one.VAR_KEYWORD:
                named |= given
                continue
            default = None if one.default is one.empty else one.default
            value = context if one.name in contexts else given.pop(one.name, default)
            if one.kind is one.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[one.name] = value
        answer = predicate(*positional, **named)
        return _awaited(answer) if inspect.isawaitable(answer) else bool(answer)

    return replace(_binding_context(tool) if contexts else tool, approval=approval)


async def _awaited(answer: Awaitable[Any]) -> bool:
    return bool(await answer)


def _parameters(tool: Tool, predicate: Function) -> list[inspect.Parameter]:
    try:
        parameters = list(signature_of(predicate).parameters.values())
    except ValueError as error:
        raise SetupError(f"cannot read the signature of {tool.name}'s approval: {error}") from None
    takes_any = tool.parameters.get("additionalProperties", not tool.properties) is not False

    def is_known(one: inspect.Parameter) -> bool:
        is_argument = takes_any or one.name in tool.properties or one.kind is one.VAR_KEYWORD
        return one.kind is not one.VAR_POSITIONAL and (is_argument or _wants_context(one, tool))

    for one in parameters:
        # One with a default may be a setting, as in `lambda amount, limit=100: ...`.
        if not is_known(one) and (one.default is one.empty or not any(map(is_known, parameters))):
            raise SetupError(
                f"the approval function of {tool.name} takes {str(one)!r}, which the tool does "
                f"not. It may take any of: {', '.join([*tool.properties, 'context', '**kwargs'])}"
            )
    return parameters


def _wants_context(parameter: inspect.Parameter, tool: Tool) -> bool:
    if parameter.name in tool.properties:
        return False
    return parameter.name == "context" or names_context(parameter.annotation)


def _by_name(tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the defaults of those that the model left out."""
    schemas = ((name, one) for name, one in tool.properties.items() if isinstance(one, dict))
    given = {name: schema["default"] for name, schema in schemas if "default" in schema} | kwargs
    if args:
        given |= signature_of(tool.function).bind_partial(*args).arguments
    return {name: value for name, value in given.items() if not isinstance(value, Context)}


def _binding_context(tool: Tool) -> Tool:
    """The same tool, whose `bind` also gives the context, for its approval function alone."""

    def bind(args: dict[str, Json], context: Context) -> Arguments:
        positional, named = tool.bind(args, context)
        return positional, {**named, _CONTEXT: context}

    reconcile = tool.reconcile and without_context(tool.reconcile)
    return replace(tool, bind=bind, function=without_context(tool.function), reconcile=reconcile)


def without_context(function: Function) -> Function:
    @wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        kwargs.pop(_CONTEXT, None)
        return function(*args, **kwargs)

    return wrapper
