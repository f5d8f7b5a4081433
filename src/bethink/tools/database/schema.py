"""Describing tables to a model: the schema with sample values, search, and hints for errors."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from bethink.core.redaction import redact
from bethink.core.text import shorten
from bethink.retrieval import Retriever, default_embedder
from bethink.retrieval.retriever import RELATED
from bethink.tools.database.engine import Catalog, Column, Table, literal

Sample = Sequence[Sequence[Any]]

SAMPLE_ROWS = 20
_SAMPLE_VALUES = 3
_SECRET_NAME = re.compile(
    r"passw|secret|token|credential|(api|access|private|auth|license|session|signing) ?key"
    r"|\b(pass|passphrase|passcode|pwd?|pin|salt|hash|hashed|digest|otp|totp|mfa|jwt|cookie|ssn|cvv"
    r"|cvc|iban|passport|encrypted|authorization|session id|social security|tax id|national id"
    r"|(card|cc|account|routing) (number|num|no)|credit card|security answer"
    r"|(recovery|backup|reset|verification|security|access|auth) code)s?\b"
)
_SECRET_TABLE = re.compile(r"\b(password|secret|token|credential|key|session)s?$")
_SECRET_VALUE = re.compile(  # a password hash, a random string, a card or social security number
    r"^\$\w+\$|^(pbkdf2|scrypt|argon2)|(?=[a-z_+/=]*\d)[\w+/=]{24}|^(\d{4}[ -]?){3}\d{3,4}$"
    r"|^\d{3}-\d\d-\d{4}$",
    re.I | re.A,
)
_UNKNOWN_COLUMN = re.compile(
    r"no such column: (.+)\.$|column (.+?) does not exist"
    r'|(?:Referenced column|column named) "(.+?)"',
    re.M,
)
_UNKNOWN_TABLE = re.compile(
    r"no such table: (.+)\.$|(?:relation|Table with name) (.+?) does not exist", re.M
)


class Schema:
    def __init__(self, catalog: Catalog) -> None:
        self.tables, self._warnings = catalog.tables, catalog.warnings

    def search(self, query: str, limit: int) -> list[Table]:
        """Tables that the query names come first."""
        related = (
            self.tables[hit.index]
            for hit in self._retriever.search(_words(query), limit)
            if hit.coverage or hit.similarity >= RELATED
        )
        return list(dict.fromkeys([*self.named_in(query), *related]))[:limit]

    def hint(self, message: str, sql: str) -> str:
        """The names near to one that an engine's message says is unknown."""
        if found := _UNKNOWN_TABLE.search(message):
            names = [table.name for table in self.tables]
            near = _nearest(found[found.lastindex or 0], names) or names * (len(names) <= 20)
            hints = [f" Similar tables: {', '.join(near)}."] * bool(near)
            return "".join([*hints, *(f" {warning}." for warning in self._warnings[:3])])
        if not (found := _UNKNOWN_COLUMN.search(message)):
            return ""
        used = self.named_in(sql)
        tables = dict.fromkeys([*used, *self.tables])  # of equally near columns, theirs come first
        names = [f"{table.name}.{column.name}" for table in tables for column in table.columns]
        near = _nearest(found[found.lastindex or 0], names)
        hints = [f" Similar columns: {', '.join(near)}."] * bool(near)
        for table in used[:4]:
            columns = ", ".join(column.name for column in table.columns)
            hints.append(f" {table.name} has: {shorten(columns, 400)}.")
        return "".join(hints)

    def named_in(self, text: str) -> list[Table]:
        text = text.casefold()
        return [
            table
            for table in self.tables
            if (name := _bare(table.name)) in text
            and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        ]

    @cached_property
    def _retriever(self) -> Retriever:
        return Retriever(map(_search_text, self.tables), default_embedder())


def shown_columns(table: Table) -> list[Column]:
    """Those whose values are read unasked. A view may be slow, so it has none."""
    if table.is_view or _SECRET_TABLE.search(_words(table.name)):
        return []
    return [column for column in table.columns if not _names_a_secret(column.name)]


def sample_query(table: Table) -> str | None:
    """For the first rows by key, which new rows do not change."""
    if not (columns := shown_columns(table)):
        return None
    keys = ", ".join(table.primary_key)
    names = ", ".join(column.name for column in columns)
    return f"SELECT {names} FROM {table.name} {keys and f'ORDER BY {keys}'} LIMIT {SAMPLE_ROWS}"


def describe(table: Table, sample: Sample = ()) -> str:
    """As a CREATE statement. `sample` is the result of `sample_query`."""
    # In a table of settings, one cell names the secret that another holds.
    rows = [row for row in sample if not any(_names_a_secret(str(cell)) for cell in row)]
    values = dict(zip(shown_columns(table), zip(*rows, strict=True), strict=False))
    keys = table.primary_key
    lines = [
        f"CREATE {'VIEW' if table.is_view else 'TABLE'} {table.name} ({_remark(table.comment)}"
    ]
    for column in table.columns:
        parts = [column.name, column.type, "PRIMARY KEY" * (keys == [column.name])]
        parts.append(f"REFERENCES {column.references}" if column.references else "")
        remark = _remark(column.comment, _examples(values.get(column, ())))
        remark *= not _names_a_secret(column.name)  # the comment on a file's column may quote it
        lines.append(f"  {' '.join(filter(None, parts))},{remark}")
    lines += [f"  PRIMARY KEY ({', '.join(keys)})"] * (len(keys) > 1)
    return "\n".join([*lines, ");"])


def _names_a_secret(text: str) -> bool:
    return _SECRET_NAME.search(_words(text)) is not None


def _examples(values: Iterable[Any]) -> str:
    distinct = {str(value): value for value in values if value not in (None, "")}
    texts = [text for text, value in distinct.items() if not isinstance(value, float)]
    if any(_SECRET_VALUE.search(text[:200]) or redact(text) != text for text in texts):
        return ""
    shown = [
        literal(shorten(text, 40)) if isinstance(value, str) else shorten(text, 40)
        for text, value in list(distinct.items())[:_SAMPLE_VALUES]
    ]
    return f"e.g. {', '.join(shown)}" if shown else ""


def _remark(*parts: str | None) -> str:
    """On one line, so that no text from the database can leave its comment."""
    text = "; ".join(shorten(part, 400) for part in parts if part)
    return f" -- {text}" if text else ""


def _search_text(table: Table) -> str:
    """The table's name counts twice."""
    columns = (f"{column.name} {column.comment or ''}" for column in table.columns)
    return _words(" ".join([table.name, table.name, table.comment or "", *columns]))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _bare(name: str) -> str:
    return name.rpartition(".")[2].strip('"').casefold()


def _nearest(wrong: str, names: Sequence[str]) -> list[str]:
    wanted = _bare(wrong)[:100]

    def likeness(name: str) -> float:
        shorter, longer = sorted([wanted, name], key=len)
        is_part = len(shorter) > 2 and shorter in longer
        return max(difflib.SequenceMatcher(None, wanted, name).ratio(), 0.7 * is_part)

    scores = {name: likeness(name) for name in set(map(_bare, names))}
    near = [name for name in names if scores[_bare(name)] >= 0.6]
    return sorted(near, key=lambda name: -scores[_bare(name)])[:5]
