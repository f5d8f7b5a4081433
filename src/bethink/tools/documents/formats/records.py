"""CSV and JSON. Each record is a page, with every value beside its name."""

import re
from collections import Counter
from collections.abc import Iterator
from html import unescape
from itertools import zip_longest

from bethink.core.messages import Json, as_text
from bethink.tools.decoding import json_records
from bethink.tools.documents import lines, tables
from bethink.tools.documents.formats.page import File, Page

Fields = list[tuple[str, str]]

_LARGE_RECORD = 1000  # characters; the objects nested in a larger one get pages of their own
_VALUE_KINDS = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T][\d:.Z+-]+)?)"
    r"|(?P<number>[-+(]?[$€£]? ?\d[\d.,' ]*[%$€£)]?)|(?P<address>\S+@\S+\.\w+|https?://\S+)"
)
_COLUMN_NAME = re.compile(
    r"\b(id|name|title|text|description|type|category|status|date|notes?|comments?|question|answer"
    r"|e-?mail|address|city|country|item|product|key|value|term)\b|_",
    re.I,
)


def csv_pages(file: File) -> Iterator[Page]:
    yield from table_pages(tables.rows_of(file.text()), file.title, "line")


def table_pages(rows: list[tuple[int, list[str]]], title: str, unit: str) -> Iterator[Page]:
    """`rows` are numbered, and `unit` says what the numbers count."""
    # Spreadsheets put a title or notes above the header, in fewer cells than it has.
    filled = [sum(map(bool, cells)) for _, cells in rows[:50]]
    top = next((i for i, count in enumerate(filled) if count > max(filled) / 2), 0)
    top += tables.spans_columns([cells for _, cells in rows[top : top + 2]])
    for number, cells in rows[:top]:
        yield Page(title, " | ".join(filter(None, cells)), f"{unit} {number}")
    if not rows:
        return
    header, *body = (cells for _, cells in rows[top:])
    has_header = _is_header(header, body[:50])
    if has_header is None:  # a table is right whether or not its first row is a header
        yield Page(title, lines.table([header, *body]), f"{unit} {rows[top][0]} on")
        return
    if has_header and _is_units(body[:2]):
        header = [
            f"{name} ({unit})" if unit else name
            for name, unit in zip_longest(header, body[0], fillvalue="")
        ]
        top += 1
    for number, cells in rows[top + has_header :]:
        fields = [*zip_longest(header if has_header else [], cells, fillvalue="")]
        text = ",".join(f'"{cell}"' if "," in cell else cell for cell in cells)
        place = f"{unit} {number}"
        yield (
            _page(fields, title, place) if has_header else Page(_title(fields, title), text, place)
        )


def _is_header(first: list[str], body: list[list[str]]) -> bool | None:
    """Compares the first row with the values below it. None where all is text and nothing tells."""
    if not body:
        return False
    is_like_body = False
    for cell, *column in zip_longest(first, *body, fillvalue=""):
        kinds = Counter(_kind(value) for value in column if value)
        if cell and (usual := max(kinds, key=kinds.__getitem__, default=None)):
            if _kind(cell) != usual and {_kind(cell), usual} != {"year", "number"}:
                return True
            is_like_body |= _kind(cell) == usual
    if sum(_kind(cell) == "year" for cell in first) > 1 or any(
        len(cell) < 30 and not _kind(cell) and _COLUMN_NAME.search(cell) for cell in first
    ):
        return True
    return False if is_like_body else None


def _is_units(rows: list[list[str]]) -> bool:
    """Whether the first row has only short labels, such as "kg", over the second's numbers."""
    if len(rows) < 2 or rows[0][0]:
        return False
    labels = [(cell, below) for cell, below in zip_longest(*rows, fillvalue="") if cell]
    return all(len(cell) < 9 and not _kind(cell) and _kind(below) for cell, below in labels)


def _kind(cell: str) -> str | None:
    match = _VALUE_KINDS.fullmatch(cell[:200])
    return match.lastgroup if match else None


def json_pages(file: File) -> Iterator[Page]:
    for line, record in json_records(file.text()):
        yield from _json_pages(record, [], file.title, f"line {line}", 0)


def _json_pages(value: Json, outer: Fields, title: str, place: str, depth: int) -> Iterator[Page]:
    """`outer` has the short fields of the objects around this one, which may identify it."""
    record = dict(value) if isinstance(value, dict) else {"text": value}
    if isinstance(record.get("sentences"), list) and "text" not in record:
        record["text"] = " ".join(map(as_text, record.pop("sentences")))
    nested = {k: v if isinstance(v, list) else [v] for k, v in record.items()}
    nested = {k: v for k, v in nested.items() if any(isinstance(item, dict) for item in v)}
    if nested and (depth > 20 or len(as_text(record)) < _LARGE_RECORD):
        nested = {}
    fields = [(k, as_text(v)) for k, v in record.items() if k not in nested and v is not None]
    if any(text for _, text in fields):
        yield _page(fields, title, place, outer)
    identifying = [*outer, *[field for field in fields if len(field[1]) < 80][:3]][-8:]
    for key, items in nested.items():
        for item in items:
            yield from _json_pages(item, [*identifying, ("in", key)], title, place, depth + 1)


def _page(fields: Fields, fallback: str, place: str, outer: Fields | None = None) -> Page:
    """A field named `text` is the page's prose, and follows the other fields."""
    context = lines.record(outer) + "\n" if outer else ""
    names = [name.lower() for name, _ in fields]
    if names.count("text") != 1 or names.count("title") > 1:
        return Page(_title(fields, fallback), context + lines.record(fields), place)
    named = {name.lower(): value for name, value in fields}
    title = unescape(named.get("title") or named.get("name") or fallback)
    shown = ("text", "title") if len(title) < 200 else ("text",)
    others = [(name, value) for name, value in fields if value and name.lower() not in shown]
    head = lines.record(others) + "\n" if others else ""
    return Page(title, context + head + named["text"] or title, place)


def _title(fields: Fields, fallback: str) -> str:
    named = {name.lower(): value for name, value in fields}
    words = (value for _, value in fields if re.search(r"[^\W\d]{2}", value) and len(value) < 80)
    return named.get("title") or named.get("name") or next(words, fallback)
