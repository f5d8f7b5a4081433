"""A tool's schema, and the binding of its arguments, from a function's signature."""

import json
import math
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any

import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.redaction import is_secret_name
from bethink.core.tool import Arguments, Context, Tool
from bethink.tools import docstrings, schemas
from bethink.tools.annotations import Scope, is_context, signature_of

Function = Callable[..., Any]

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_EXTRA = "**"  # the field that holds the arguments for `**kwargs`
_OMITTED = object()  # the default of an optional key of `**kwargs: Unpack[...]`


def from_signature(function: Function) -> Tool:
    name, scope = docstrings.name_of(function), Scope(function)
    signature = _signature(name, function)
    fixed = set(_fixed_keywords(function))
    description, described = docstrings.read(function, {*signature, *fixed})
    used = (one for one in signature.values() if one.name not in fixed and not _is_unused(one))
    parameters = [each for one in used for each in _typed(name, one, scope)]
    shown = [one for one in parameters if not is_context(one.annotation)]
    try:
        model, schema = _model(name, shown, described, scope)
    except pydantic.PydanticUserError:
        shown = [one for one in shown if _is_expressible(name, one, scope)]
        model, schema = _model(name, shown, described, scope)
    named = {one.name for one in signature.values() if one.kind not in _VARIADIC}
    binder = _Binder(model, parameters, frozenset(schema["properties"]), frozenset(named | fixed))
    return Tool(name, description, schema, "external", function, binder.bind)


class _SchemaGenerator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


@dataclass(frozen=True)
class _Binder:
    model: type[pydantic.BaseModel]
    parameters: list[Parameter]
    properties: frozenset[str]
    reserved: frozenset[str]
    """Names that the model cannot set through `**kwargs`, such as those that a partial fixes."""

    def bind(self, args: dict[str, Json], context: Context) -> Arguments:
        checked = self._validate(args)
        has_varargs = any(one.kind is one.VAR_POSITIONAL for one in self.parameters)
        positional: list[Any] = []
        named: dict[str, Any] = {}
        for one in self.parameters:
            field = _field_name(one)
            if is_context(one.annotation):
                value: Any = context
            elif field in checked.model_fields_set or not _has_plain_default(one):
                value = getattr(checked, field)
            else:
                value = one.default  # the object itself, where pydantic would copy it
            if one.kind is one.VAR_POSITIONAL:
                positional += value
            elif one.kind is one.VAR_KEYWORD:
                named |= value
            elif one.kind is one.POSITIONAL_ONLY or (
                has_varargs and one.kind is not one.KEYWORD_ONLY
            ):
                positional.append(value)
            elif value is not _OMITTED:
                named[one.name] = value
        return positional, named

    def _validate(self, args: dict[str, Json]) -> pydantic.BaseModel:
        if _EXTRA in self.model.model_fields:
            extra = {k: v for k, v in args.items() if k not in self.properties}
            if taken := extra.keys() & self.reserved:
                raise ValueError(f"{min(taken)}: this argument cannot be set")
            args = {k: v for k, v in args.items() if k not in extra} | {_EXTRA: extra}
        try:
            try:
                return self.model.model_validate(args)
            except pydantic.ValidationError:  # a strict type takes a date or a tuple only as JSON
                return self.model.model_validate_json(json.dumps(args))
        except (Exception, SystemExit) as error:  # a user's validator may raise anything
            raise ValueError(schemas.describe_error(error).replace(f"{_EXTRA}.", "")) from None


def _has_plain_default(parameter: Parameter) -> bool:
    return parameter.default is not parameter.empty and not isinstance(parameter.default, FieldInfo)


def _field_name(parameter: Parameter) -> str:
    """Fields go by alias, so that a parameter may be called `schema`, `copy` or `_id`."""
    return _EXTRA if parameter.kind is parameter.VAR_KEYWORD else f"arg_{parameter.name}"


def _signature(name: str, function: Function) -> dict[str, Parameter]:
    try:
        parameters = dict(signature_of(function).parameters)
    except (ValueError, TypeError):
        raise SetupError(
            f"{name} has no signature to read: call it from a function of your own, or pass schema="
        ) from None
    if next(iter(parameters), None) in ("self", "cls"):
        raise SetupError(f"{name} is a method: pass it from an instance, as in tools=[shop.{name}]")
    is_wrapper = bool(getattr(function, "__closure__", None))
    if list(map(str, parameters.values())) == ["*args", "**kwargs"] and is_wrapper:
        raise SetupError(
            f"{name} takes only *args and **kwargs, so its real parameters are unknown: put "
            "@functools.wraps(function) on it, or pass schema="
        )
    return parameters


def _fixed_keywords(function: Any) -> Iterator[str]:
    while function is not None:
        if isinstance(function, partial):
            yield from function.keywords
            function = function.func
        else:
            function = getattr(function, "__wrapped__", None)


def _is_unused(parameter: Parameter) -> bool:
    return parameter.kind in _VARIADIC and parameter.name.startswith("_")


def _typed(name: str, parameter: Parameter, scope: Scope) -> Iterator[Parameter]:
    """It with its annotation evaluated. `**kwargs: Unpack[Keys]` gives one for each key."""
    try:
        kind = scope.evaluate(parameter.annotation)
    except Exception as error:
        raise SetupError(
            f"cannot evaluate the type of {name}'s parameter {parameter.name} ({error}): define or "
            "import that type at the top of the module, or apply @bethink.tool where it is in scope"
        ) from error
    if parameter.kind is parameter.VAR_KEYWORD and "Unpack" in str(typing.get_origin(kind)):
        [keys] = typing.get_args(kind)
        for key, hint in typing.get_type_hints(keys, None, scope.names, True).items():
            is_required = key in keys.__required_keys__
            if (origin := typing.get_origin(hint)) in (typing.Required, typing.NotRequired):
                is_required, [hint] = origin is typing.Required, typing.get_args(hint)
            default = parameter.empty if is_required else _OMITTED
            yield Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=hint)
    elif kind is Any and _is_resource(parameter.default):
        yield parameter.replace(annotation=type(parameter.default))
    else:
        yield parameter.replace(annotation=kind)


def _is_resource(default: Any) -> bool:
    """Whether it is something like a connection, which no JSON value could replace."""
    if default is Parameter.empty or isinstance(default, FieldInfo):
        return False
    try:
        pydantic.TypeAdapter(type(default))
    except pydantic.PydanticUserError:
        return True
    return False


def _is_expressible(name: str, parameter: Parameter, scope: Scope) -> bool:
    """One that is not is hidden from the model, if it has a default to use."""
    try:
        _model(name, [parameter], {}, scope)
    except pydantic.PydanticUserError as error:
        is_pydantic_advice = error.code in ("typed-dict-version", "class-not-fully-defined")
        if _has_plain_default(parameter) and not is_pydantic_advice:
            return False
        advice = error.message
        if not is_pydantic_advice:
            advice = (
                f"JSON cannot express {parameter.annotation!r:.80}. Take text, numbers, a "
                "dataclass or a pydantic model instead, or fix its value with functools.partial"
            )
        raise SetupError(f"{name}'s parameter {parameter.name} cannot be used: {advice}") from error
    return True


def _model(
    name: str, parameters: list[Parameter], described: dict[str, str], scope: Scope
) -> tuple[type[pydantic.BaseModel], dict[str, Json]]:
    notes = {one.name: _description(one, described.get(one.name)) for one in parameters}
    fields: dict[str, Any] = {_field_name(one): _field(one, notes[one.name]) for one in parameters}
    model = pydantic.create_model(name, __config__={"extra": "forbid"}, **fields)
    model.model_rebuild(raise_errors=False, _types_namespace=scope.names)
    schema = schemas.normalize(model.model_json_schema(schema_generator=_SchemaGenerator))
    if extra := schema["properties"].pop(_EXTRA, None):
        values = extra["additionalProperties"]
        description = extra.get("description", "Further arguments, by name.")
        schema["additionalProperties"] = {
            **(values if values is not True else {}),
            "description": description,
        }
    for key, member in schema["properties"].items():
        if notes.get(key):  # a `Field` that is the default would have replaced it
            member["description"] = notes[key]
        default = member.get("default")
        is_secret = is_secret_name(key) and isinstance(default, str) and default
        if is_secret or (isinstance(default, float) and not math.isfinite(default)):
            del member["default"]
    return model, schema


def _field(parameter: Parameter, description: str | None) -> tuple[Any, Any]:
    kind, default, alias = parameter.annotation, parameter.default, parameter.name
    if parameter.kind is parameter.VAR_POSITIONAL:
        kind, default = list[kind], pydantic.Field(default_factory=list)  # type: ignore[valid-type]
    elif parameter.kind is parameter.VAR_KEYWORD:
        kind, default, alias = dict[str, kind], pydantic.Field(default_factory=dict), _EXTRA  # type: ignore[valid-type]
    field = pydantic.Field(alias=alias, description=description)
    return Annotated[kind, field], ... if default is parameter.empty else default


def _description(parameter: Parameter, documented: str | None) -> str | None:
    found = [documented, *_descriptions(parameter.annotation), *_descriptions(parameter.default)]
    return " ".join(dict.fromkeys(filter(None, found))) or None


def _descriptions(kind: Any) -> Iterator[str | None]:
    """Those in `Annotated`: plain text, `Field(description=)` and `Doc`."""
    origin = typing.get_origin(kind)
    if isinstance(kind, FieldInfo):
        yield kind.description
    elif origin is Annotated:
        for item in kind.__metadata__:
            yield item if isinstance(item, str) else getattr(item, "documentation", None)
            yield from _descriptions(item)
    elif origin in (typing.Union, UnionType):
        for member in typing.get_args(kind):
            yield from _descriptions(member)
