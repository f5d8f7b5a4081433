"""What a case expects of a call or of a state, and whether a value meets that."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from bethink.core.messages import Call, Json, as_text
from bethink.core.text import shorten


def parse_calls(given: Any) -> tuple[Call, ...]:
    """Raises ValueError, with a message to follow the name of what holds them."""
    match given:
        case Call():
            return (given,)
        case {"tool": str(tool), **rest} | {"name": str(tool), **rest}:
            args = next((rest[key] for key in ("args", "arguments", "kwargs") if key in rest), {})
            if isinstance(args, dict):
                return (Call(tool, args),)
        case str():
            pattern = r"""([\w.-]+)\s*(\((?:"(?:\\.|[^"\\])*"|'[^']*'|[^()"'])*\))?[\s,;|>→]*"""
            if not re.sub(pattern, "", text := normalize("NFKC", given).replace("->", " ").strip()):
                return tuple(
                    Call(tool.rstrip("."), _args(args)) for tool, args in re.findall(pattern, text)
                )
        case [*several]:
            return tuple(call for one in several for call in parse_calls(one))
    raise ValueError(f"names a call that cannot be read: {given!r:.80}")


def _args(written: str) -> dict[str, Json]:
    constants = {"true": True, "false": False, "null": None}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        call = ast.parse(f"f{written or '()'}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {
                str(one.arg): constants.get(one.value.id, one.value.id)
                if isinstance(one.value, ast.Name)
                else ast.literal_eval(one.value)
                for one in call.keywords
            }
    raise ValueError(f'has the arguments {written:.80}, which are not in the form (name="value")')


def format_call(wanted: Call) -> str:
    return str(wanted) if wanted.args else wanted.tool


def matches(wanted: Call, call: Call) -> bool:
    """Arguments that `wanted` leaves out may be anything."""
    agree = (name in call.args and is_same(v, call.args[name]) for name, v in wanted.args.items())
    return is_same(wanted.tool, call.tool) and all(agree)


def is_same(one: Json, other: Json) -> bool:
    return bool(one == other or str(one).casefold() == str(other).casefold())


def difference(wanted: Json, actual: Json, path: str = "") -> str:
    """The first way in which `actual` falls short, or "". Its objects may have more keys."""
    if isinstance(wanted, Mapping) and wanted and isinstance(actual, Mapping):
        parts = [(f"{path}.{key}".lstrip("."), v, actual.get(key)) for key, v in wanted.items()]
    elif isinstance(wanted, list) and isinstance(actual, list) and len(wanted) == len(actual):
        parts = [(f"{path}[{n}]", one, actual[n]) for n, one in enumerate(wanted)]
    elif wanted == actual and isinstance(wanted, bool) == isinstance(actual, bool):
        return ""
    else:
        return f"{path} is {shorten(as_text(actual), 100)}, and not {shorten(as_text(wanted), 100)}"
    return next(filter(None, (difference(one, other, where) for where, one, other in parts)), "")
