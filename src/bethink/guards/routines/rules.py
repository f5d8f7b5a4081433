"""A routine: which read follows a call, and where in that call its arguments are found."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product

from bethink.core.messages import Call, Json
from bethink.core.state import Receipt
from bethink.core.tool import Context, Tool
from bethink.judges.outcomes import has_failed, is_miss

MAX_READS = 8
"""A routine that would make more reads after one call makes none."""
_MAX_RESULT, _MAX_VALUE = 50_000, 200  # characters
_MAX_DEPTH, _MAX_CANDIDATES = 6, 16

_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z_-]*\d?")
_PATH = r"(?:result|args)(?:\.keys\(\)|\.[\w*-]+|\[[*0]\])*"
_ARGUMENT = rf"([\w-]+)=({_PATH})"
_RULE = re.compile(rf"after (\S+): ([^\s(]+)\(({_ARGUMENT}(?:, {_ARGUMENT})*)\)")

Fields = Mapping[str, list[str | int]]
"""The values in a call and its result, by paths such as `result.orders[*].id`."""


@dataclass(frozen=True)
class Routine:
    after: str
    tool: str
    paths: tuple[tuple[str, str], ...]
    """For each argument, where its value is found."""

    def __str__(self) -> str:
        return f"after {self.after}: {self.tool}({', '.join(map('='.join, self.paths))})"

    def calls(self, fields: Fields, tool: Tool) -> list[Call]:
        """One for each item of a list. There are none unless the tool takes them all."""
        columns = {name: fields.get(path, []) for name, path in self.paths}
        count = max(map(len, columns.values()))
        if count > MAX_READS or any(len(values) not in (1, count) for values in columns.values()):
            return []
        rows = (
            {name: _typed(values[n % len(values)], tool, name) for name, values in columns.items()}
            for n in range(count)
        )
        calls = {call.key: call for call in (Call(tool.name, row) for row in rows)}
        return list(calls.values()) if all(_fits(call, tool) for call in calls.values()) else []


@lru_cache(maxsize=1024)
def parse(text: str) -> Routine | None:
    if found := _RULE.fullmatch(text):
        return Routine(found[1], found[2], tuple(re.findall(_ARGUMENT, found[3])))
    return None


def is_allowed(tool: Tool) -> bool:
    """It only reads, never involves a person, and runs no model or program."""
    return not (tool.effect != "read" or tool._is_deferred or tool._is_nested or tool.polling)


def candidates(after: str, fields: Fields, read: Call, tool: Tool) -> Iterator[Routine]:
    """The routines that would have made this read. None has a constant, which may be private."""
    given = {k: v for k, v in sorted(read.args.items()) if v != tool._defaults.get(k, ...)}
    choices = [
        [(name, path) for path, values in fields.items() if str(value) in map(str, values)]
        for name, value in given.items()
    ]
    routines = (Routine(after, tool.name, paths) for paths in product(*choices) if paths)
    return (one for one in islice(routines, _MAX_CANDIDATES) if parse(str(one)) == one)


def fields_of(receipt: Receipt) -> Fields:
    """A result that is not JSON counts as one value."""
    result: Json = receipt.observation.text.strip()
    if has_failed(receipt.observation) or is_miss(receipt.observation) or len(result) > _MAX_RESULT:
        return {}
    with suppress(ValueError, RecursionError):
        result = json.loads(result) if result.startswith(("{", "[", '"')) else result
    roots = {"result": result, "args": receipt.call.args}
    values = {str(value).casefold() for _, value in _walk(list(roots.values()), "", set())}
    fields = defaultdict(list)
    for name, root in roots.items():
        for path, value in _walk(root, name, values):
            fields[path].append(value)
    firsts = {p.replace("[*]", "[0]"): found[:1] for p, found in fields.items() if "[*]" in p}
    return {**fields, **firsts}


def _walk(node: Json, path: str, values: set[str], depth: int = 0) -> Iterator[tuple[str, Json]]:
    """A key that does not look like a field's name, or is also among the `values`, is data."""
    if isinstance(node, list) and depth <= _MAX_DEPTH:
        for item in node:
            yield from _walk(item, f"{path}[*]", values, depth + 1)
    elif isinstance(node, dict) and depth <= _MAX_DEPTH:
        for key, item in node.items():
            if not _FIELD_NAME.fullmatch(key) or key.casefold() in values:
                yield f"{path}.keys()", key
                key = "*"
            yield from _walk(item, f"{path}.{key}", values, depth + 1)
    elif type(node) is int or (isinstance(node, str) and 0 < len(node) <= _MAX_VALUE):
        yield path, node


def _typed(value: str | int, tool: Tool, name: str) -> str | int:
    schema = tool.properties.get(name)
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "integer" and re.fullmatch(r"-?[0-9]+", str(value)):
        return int(value)
    return str(value) if kind == "string" else value


def _fits(call: Call, tool: Tool) -> bool:
    try:
        tool.bind(call.args, Context())
    except ValueError:
        return False
    return True
