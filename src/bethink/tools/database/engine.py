"""What the database engines have in common. Their methods run in a worker process."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

READ_ONLY = "The database is read-only, and a call runs one SELECT statement."

_FILE_TYPES = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], "csv"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


@dataclass(frozen=True)
class Limits:
    seconds: float
    rows: int
    memory: int
    """In bytes."""

    @property
    def characters(self) -> int:
        """Of a whole result."""
        return max(16_000, 80 * self.rows)


@dataclass(frozen=True)
class Column:
    name: str
    """As SQL must spell it, with any quotes."""
    type: str
    key: int = 0
    """Its position in the primary key, from 1."""
    references: str | None = None
    comment: str | None = None


@dataclass(frozen=True)
class Table:
    name: str
    """As SQL must spell it, with any schema and quotes."""
    columns: tuple[Column, ...]
    is_view: bool = False
    comment: str | None = None

    @property
    def primary_key(self) -> list[str]:
        return [one.name for one in sorted(self.columns, key=lambda one: one.key) if one.key]


@dataclass(frozen=True)
class Catalog:
    tables: list[Table]
    warnings: list[str]
    """What could not be read, for the user and the model."""


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    notes: list[str]


class Engine(Protocol):
    """Picklable. Each call has a connection of its own, and raises ToolError."""

    @property
    def dialect(self) -> str: ...

    def is_ready(self) -> bool:
        """False if `catalog` must be called before the next query."""

    def catalog(self, limits: Limits) -> Catalog: ...

    def query(self, sql: str, limits: Limits) -> Rows: ...


def file_type(path: Path) -> str | None:
    """Of a file that holds tables and is not itself a database."""
    name = path.name.lower()
    return next((kind for suffix, kind in _FILE_TYPES.items() if name.endswith(suffix)), None)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def collect(columns: Sequence[str], rows: Iterable[Sequence[Any]], limits: Limits) -> Rows:
    """As many rows as the limits allow, as JSON values. The notes say what was left out."""
    width = max(40, min(2000, limits.characters // max(len(columns), 1)))
    result, size, is_cut = Rows([name[:200] for name in columns], [], []), 0, False
    for row in rows:
        values = [_as_json(value) for value in row]
        cells = [_truncate(value, width) for value in values]
        size += len(repr(cells))
        if result.rows and (len(result.rows) == limits.rows or size > limits.characters):
            result.notes.append(
                f"Only the first {len(result.rows)} rows are shown, and there are more. "
                "Aggregate, filter, or page with ORDER BY, LIMIT and OFFSET."
            )
            break
        result.rows.append(cells)
        is_cut |= cells != values
    if is_cut:
        result.notes.append(f"Values are truncated at {width} characters: use substr() for more.")
    return result


def _as_json(value: Any) -> Any:
    match value:
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal() if value.is_finite() and value.as_tuple().exponent == 0:
            return int(value) if value.adjusted() < 100 else str(value)
        case Decimal():  # as text if a float would lose digits
            is_exact = value.is_finite() and Decimal(repr(float(value))) == value
            return float(value) if is_exact else str(value)
        case bytes():
            return f"x'{value.hex()}'" if len(value) <= 32 else f"[{len(value):,} bytes]"
        case list() | tuple():
            return [_as_json(item) for item in value]
        case dict():
            return {str(key): _as_json(item) for key, item in value.items()}
    return str(value)


def _truncate(value: Any, width: int) -> Any:
    text = str(value)
    return value if len(text) <= width else f"{text[:width]}… [{len(text):,} characters]"
