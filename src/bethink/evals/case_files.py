"""Reading the records of cases from JSON Lines, JSON or CSV."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.evals.records import read_text
from bethink.tools.decoding import UnreadableError, json_records
from bethink.tools.documents.tables import rows_of

TASK_NAMES = ("task", "question", "input", "prompt", "query")

_OBJECTS = ("world", "deps", "decisions", "end_state")
_ALIASES = {
    "task": TASK_NAMES,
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
    **{name: (name,) for name in (*_OBJECTS, "history", "files", "turns")},
    "simulated_user": ("simulated_user",),
    "max_turns": ("max_turns",),
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each with its location. One that cannot be read is given as a ValueError."""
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
        return any(_normalize_name(cell) in TASK_NAMES for cell in cells)

    try:
        rows = iter(rows_of(text, is_header, strict=True))
    except csv.Error as error:
        raise SetupError(f"{path} {error}") from None
    if not (header := next((cells for _, cells in rows if is_header(cells)), None)):
        raise SetupError(f"{path} has no column named {' or '.join(TASK_NAMES)}")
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
    if _normalize_name(column) in (*_OBJECTS, "max_turns") and re.match(r"[{\d]", text):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    if text.startswith("[") and _normalize_name(column) not in TASK_NAMES:
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if all(isinstance(one, str | dict) for one in read(text)):
                    return read(text)
    return text


def _normalize_name(name: object) -> str:
    return "_".join(re.findall(r"[^\W_]+", str(name).casefold()))


def fields_of(record: Mapping[str, Json]) -> dict[str, Any]:
    """The arguments for a `Case`. Raises ValueError."""
    keys = {_normalize_name(key): key for key, value in record.items() if value not in (None, "")}
    found = {own: next((keys[n] for n in ns if n in keys), None) for own, ns in _ALIASES.items()}
    fields = {own: record[key] for own, key in found.items() if key is not None}
    tasks = [keys[name] for name in TASK_NAMES if name in keys]
    if len(tasks) > 1 and "task" not in keys:
        raise ValueError(f"has both {tasks[0]} and {tasks[1]}: put the whole prompt under task")
    if (any_order := _BOOLEANS.get(str(fields.pop("any_order", False)).lower())) is None:
        raise ValueError("has an any_order that is neither true nor false")
    others = {key: value for key, value in record.items() if key not in found.values()}
    return {"task": "", **fields, "any_order": any_order, "data": others}
