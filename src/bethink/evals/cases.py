"""Cases, and reading them from JSON Lines, JSON or CSV."""

import ast
import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from bethink.core.errors import SetupError
from bethink.core.messages import Call, Json, digest, encodable, storable
from bethink.evals.records import read_text
from bethink.runtime.job import MAX_TASK
from bethink.tools.decoding import UnreadableError, json_records
from bethink.tools.documents.tables import rows_of

_MAX_ID = 100
_ALIASES = {
    "task": ("task", "question", "input", "prompt", "query"),
    "expected": (
        *("expected", "expected_answer", "expected_output", "expected_result"),
        *("answer", "ground_truth", "target", "reference"),
    ),
    "id": ("id", "case_id", "case"),
    "calls": ("calls", "expected_calls"),
    "forbidden": ("forbidden", "forbidden_calls"),
    "any_order": ("any_order",),
    "rubric": ("rubric",),
    "group": ("group", "category"),
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Case:
    """A task, and what a good run of it looks like. The agent sees only the task.

    Args:
        expected: What the answer must hold, or a list of answers that would do.
        id: By default a digest of the task, which stays when the cases are reordered.
        calls: Must be made, in this order. Each is a tool's name, or `refund(order=5)`.
        forbidden: Must not be made.
        rubric: What a model is to check in the run.
        group: Cases of one group get a figure of their own.
        data: Anything else, for your own graders. From a file, its other fields.
    """

    task: str
    expected: Json = None
    _: KW_ONLY
    id: str = ""
    calls: Sequence[str | Call] = ()
    any_order: bool = False
    forbidden: Sequence[str | Call] = ()
    rubric: str = ""
    group: str = ""
    data: Mapping[str, Json] = field(default_factory=dict)
    _problem: str = field(default="", repr=False)
    """Why it cannot be run. It is reported as an error, and the other cases go on."""


Given = str | os.PathLike[str] | Iterable[Case | Mapping[str, Json] | str]


def load_cases(given: Given) -> list[Case]:
    """Gives each case a unique id."""
    cases, seen = [], Counter[str]()
    for case in parse_cases(given):
        id = case.id or digest(case.task)[:8]
        seen[id] += 1
        cases.append(replace(case, id=id if seen[id] == 1 else f"{id}~{seen[id]}"))
    return cases


def parse_cases(given: Given) -> list[Case]:
    if isinstance(given, str | os.PathLike):
        source, located = str(given), _records(Path(given).expanduser())
    elif isinstance(given, Iterable) and not isinstance(given, Mapping):
        source, located = "the list", ((f"case {n}", one) for n, one in enumerate(given, 1))
    else:
        raise SetupError(f"cases are a file or a list of them, not {given!r:.80}")
    cases = []
    for location, record in located:
        try:
            cases.append(_validate(record))
        except ValueError as error:
            cases.append(Case("", id=location.replace(" ", "-"), _problem=f"{location} {error}"))
    if all(case._problem for case in cases):
        raise SetupError(f"{source} holds no case" + (f": {cases[0]._problem}" if cases else ""))
    return cases


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    text = re.sub(
        r"\A\s*```\w*(\n.*)```\s*\Z", r"\1", read_text(path), flags=re.S
    )  # pasted from a chat
    suffix = Path(path.name.removesuffix(".gz")).suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson") or re.match(r"\s*[\[{]", text)
    return _values(text, path) if is_json and suffix not in (".csv", ".tsv") else _rows(text, path)


def _values(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    try:
        found = list(json_records(text))
    except UnreadableError as error:
        numbered = enumerate(text.split("\n"), 1)
        lines = [(n, _line(line)) for n, line in numbered if not re.match(r"\s*(#|//|$)", line)]
        if sum(isinstance(value, dict) for _, value in lines) < len(lines) / 2:
            raise SetupError(f"{path} {error}") from None
        found = lines
    is_array = len({line for line, _ in found}) < len(found)
    for number, (line, value) in enumerate(found, 1):
        yield f"record {number}" if is_array else f"line {line}", value


def _line(line: str) -> Any:
    try:
        return json.loads(line.strip().rstrip(","), strict=False)
    except (ValueError, RecursionError) as error:
        return ValueError(f"is not JSON: {getattr(error, 'msg', 'too large or too deep')}")


def _rows(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    def is_header(cells: list[str]) -> bool:
        return any(_normalize_name(cell) in _ALIASES["task"] for cell in cells)

    try:
        rows = iter(rows_of(text, is_header, strict=True))
    except csv.Error as error:
        raise SetupError(f"{path} {error}") from None
    if not (header := next((cells for _, cells in rows if is_header(cells)), None)):
        raise SetupError(f"{path} has no column named {' or '.join(_ALIASES['task'])}")
    names = Counter(filter(None, map(_normalize_name, header)))
    if twice := [name for name, count in names.items() if count > 1]:
        raise SetupError(f"{path} has two columns named {twice[0]!r}")
    for line, cells in rows:
        if any(cells[len(header) :]):
            yield f"line {line}", ValueError("has more cells than the header: quote its text")
        elif cells != header:
            pairs = zip(header, cells, strict=False)
            yield f"line {line}", {name: _cell(name, cell) for name, cell in pairs if name and cell}


def _cell(column: str, text: str) -> Json:
    """A list of texts or of calls, as JSON or Python writes it, or else text."""
    if text.startswith("[") and _normalize_name(column) not in _ALIASES["task"]:
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if all(isinstance(one, str | dict) for one in read(text)):
                    return read(text)
    return text


def _normalize_name(name: object) -> str:
    return "_".join(re.findall(r"[^\W_]+", str(name).casefold()))


def _validate(record: Any) -> Case:
    """Raises ValueError, with a message to follow the record's location."""
    if isinstance(record, ValueError):
        raise record
    case = _case(record) if isinstance(record, Mapping) else record
    case = Case(case) if isinstance(case, str) else case
    if not isinstance(case, Case):
        raise ValueError("is not an object")
    if not isinstance(case.task, str) or not case.task.strip():
        raise ValueError(f"has no text under {' or '.join(_ALIASES['task'])}")
    if len(case.task) > MAX_TASK:
        raise ValueError(f"has a task that is longer than {MAX_TASK:,} characters")
    if len(id := " ".join(str(case.id).split())) > _MAX_ID or not id.isprintable():
        raise ValueError(f"has an id that is not up to {_MAX_ID} printable characters")
    try:
        expected = storable(case.expected)
    except (TypeError, ValueError, RecursionError):
        raise ValueError("expects something that is not JSON") from None
    calls, forbidden = _calls(case.calls), _calls(case.forbidden)
    task, group = encodable(case.task), encodable(str(case.group))
    return replace(
        case, task=task, expected=expected, id=id, calls=calls, forbidden=forbidden, group=group
    )


def _case(record: Mapping[str, Json]) -> Case:
    keys = {_normalize_name(key): key for key, value in record.items() if value not in (None, "")}
    found = {own: next((keys[n] for n in ns if n in keys), None) for own, ns in _ALIASES.items()}
    fields = {own: record[key] for own, key in found.items() if key is not None}
    tasks = [keys[name] for name in _ALIASES["task"] if name in keys]
    if len(tasks) > 1 and "task" not in keys:
        raise ValueError(f"has both {tasks[0]} and {tasks[1]}: put the whole prompt under task")
    if (any_order := _BOOLEANS.get(str(fields.pop("any_order", False)).lower())) is None:
        raise ValueError("has an any_order that is neither true nor false")
    others = {key: value for key, value in record.items() if key not in found.values()}
    return Case(fields.pop("task", ""), **fields, any_order=any_order, data=others)


def _calls(given: Any) -> tuple[Call, ...]:
    match given:
        case Call():
            return (given,)
        case {"tool": str(tool), **rest} | {"name": str(tool), **rest}:
            args = rest.get("args", rest.get("arguments", {}))
            if isinstance(args, dict):
                return (Call(tool, args),)
        case str():
            pattern = r"""([\w.-]+)\s*(\((?:"(?:\\.|[^"\\])*"|'[^']*'|[^()"'])*\))?[\s,;|>→]*"""
            if not re.sub(pattern, "", text := normalize("NFKC", given).replace("->", " ").strip()):
                return tuple(
                    Call(tool.rstrip("."), _args(args)) for tool, args in re.findall(pattern, text)
                )
        case [*several]:
            return tuple(call for one in several for call in _calls(one))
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
