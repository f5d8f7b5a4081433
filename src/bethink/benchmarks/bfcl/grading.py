"""Whether calls are the ones that a case wants, by the rules of BFCL's AST checker for Python."""

import re
from collections.abc import Sequence
from typing import Any

from bethink import Call
from bethink.benchmarks.bfcl.cases import Accepted, Case

_LEFT_OUT = ""
_IGNORED = re.compile(r"[ ,./_*^-]")
_TYPES: dict[str, type] = {
    "integer": int,
    "float": float,
    "number": float,
    "boolean": bool,
    "array": list,
    "tuple": list,
    "dict": dict,
    "object": dict,
}


def is_right(calls: Sequence[Call], case: Case) -> bool:
    """Each call must be a different one of those wanted, in any order, and none may be missing."""
    if len(calls) != len(case.expected):
        return False
    schemas = {function["name"]: function["parameters"] for function in case.functions}
    candidates = [
        [
            number
            for number, wanted in enumerate(case.expected)
            if call.tool in wanted and _fits(call.args, schemas[call.tool], wanted[call.tool])
        ]
        for call in calls
    ]
    return _can_be_paired(candidates)


def _can_be_paired(candidates: list[list[int]]) -> bool:
    """A call that has taken the only candidate of a later one is moved to another of its own."""
    taken_by: dict[int, int] = {}

    def place(call: int, tried: set[int]) -> bool:
        for wanted in candidates[call]:
            if wanted not in tried:
                tried.add(wanted)
                if wanted not in taken_by or place(taken_by[wanted], tried):
                    taken_by[wanted] = call
                    return True
        return False

    return all(place(call, set()) for call in range(len(candidates)))


def _fits(args: dict[str, Any], schema: Any, accepted: Accepted) -> bool:
    declared = schema["properties"]
    return (
        _needed(accepted) | {*schema.get("required", ())} <= args.keys()
        and args.keys() <= declared.keys() & accepted.keys()
        and all(_is_accepted(value, declared[name], accepted[name]) for name, value in args.items())
    )


def _is_accepted(value: Any, schema: Any, accepted: list[Any]) -> bool:
    declared = _declared_type(schema)
    if declared is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    in_key = _type_in_key(accepted, declared)
    if type(value) not in (declared, in_key):
        return False
    if in_key is not declared:  # as a rule the name of a variable, which is compared exactly
        return value in accepted
    if declared is dict:
        return any(_same_members(value, one) for one in accepted)
    if declared is list:
        return _is_accepted_list(value, _declared_type(schema.get("items")), accepted)
    return _normal(value) in map(_normal, accepted)


def _is_accepted_list(items: list[Any], declared: type, accepted: list[Any]) -> bool:
    """In order. The checker does not take 1 for 1.0 in here, unless the list is optional."""
    lists = [one for one in accepted if isinstance(one, list)]
    given = set(map(type, items))
    if _LEFT_OUT in accepted:
        lists.append([])
    elif not any(given <= {declared, _type_in_key(one, declared)} for one in lists):
        return False
    same = _same_members if declared is dict else _same
    return any(len(items) == len(one) and all(map(same, items, one)) for one in lists)


def _same_members(given: Any, accepted: Any) -> bool:
    """The key gives a list of accepted values for each member, one level deep."""
    if not (isinstance(given, dict) and isinstance(accepted, dict)):
        return False
    members = {name: one if isinstance(one, list) else [one] for name, one in accepted.items()}
    return _needed(members) <= given.keys() <= members.keys() and all(
        any(_same(value, one) for one in members[name]) for name, value in given.items()
    )


def _same(given: Any, accepted: Any) -> bool:
    return bool(_normal(given) == _normal(accepted))


def _normal(value: Any) -> Any:
    return _IGNORED.sub("", value).lower().replace("'", '"') if isinstance(value, str) else value


def _needed(accepted: Accepted) -> set[str]:
    return {name for name, values in accepted.items() if _LEFT_OUT not in values}


def _declared_type(schema: Any) -> type:
    """To the checker, "any" is a string."""
    return _TYPES.get(str(schema.get("type")), str) if isinstance(schema, dict) else str


def _type_in_key(values: list[Any], otherwise: type) -> type:
    return next((type(value) for value in values if value != _LEFT_OUT), otherwise)
