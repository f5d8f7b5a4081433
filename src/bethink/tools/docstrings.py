"""A function's name and documentation, split between the tool and its parameters."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import docstring_parser

_SECTION = re.compile(r"(?:Args|Arguments|Params|Parameters):|(?:Other )?Parameters|Arguments")
_ENTRY = re.compile(
    r"[:@](?:param|parameter|arg|argument|key|keyword|type) (?:[^:]* )?[\\*]*(\w+):"
)
_INDENTED_ENTRY = re.compile(r"[\\*]*(\w+)(?: ?\(.*\))?(?: ?:.*)?")


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def read(function: Callable[..., Any], names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The descriptions of these parameters, and before them all the rest of the docstring."""
    text = _docstring(function)
    entries = docstring_parser.parse(text).params if ":" in text or "---" in text else []
    by_name = {one.arg_name.lstrip("\\*"): one.description or "" for one in entries}
    described = {name: description for name, description in by_name.items() if name in names}
    rest = _without(text, described, keeps_heading=len(described) < len(by_name))
    return rest, described


def _docstring(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and "__doc__" not in vars(function):
        return _docstring(function.func)
    if inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "__name__"):
        return inspect.getdoc(function) or ""
    own, call = function.__doc__ or "", type(function).__call__
    is_generated = own.startswith(f"{type(function).__name__}(")  # by `dataclass`
    parts = ["" if is_generated else own, inspect.isfunction(call) and call.__doc__]
    return "\n\n".join(inspect.cleandoc(part) for part in parts if part)


def _without(text: str, described: dict[str, str], *, keeps_heading: bool) -> str:
    """Lines are removed from the original text, since the parser drops unknown sections."""
    kept: list[str] = []
    in_section, entry_lines = False, list[str]()
    for line in text.splitlines() if described else [text]:
        bare = line.strip()
        entry = _ENTRY.match(bare) or (in_section and _INDENTED_ENTRY.fullmatch(bare))
        if bare and entry_lines and entry_lines[0] == bare:
            entry_lines.pop(0)
        elif entry and entry[1] in described:
            entry_lines = [one.strip() for one in described[entry[1]].splitlines() if one.strip()]
            if entry_lines and bare.endswith(entry_lines[0]):
                entry_lines.pop(0)
        elif described and (_SECTION.fullmatch(bare) or (in_section and set(bare) == {"-"})):
            in_section = True
            kept += [line] if keeps_heading else []
        else:
            in_section = in_section and not (line[:1].strip() and not keeps_heading)
            kept.append(line)
    return re.sub(r"\n\s*\n", "\n\n", "\n".join(kept)).strip()
