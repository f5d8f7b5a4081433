"""Importing files into DuckDB. What had to be assumed or left out becomes a comment."""

import csv
import glob
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import duckdb

from bethink.core.text import shorten
from bethink.tools.credentials import holds_credentials
from bethink.tools.database.columns import Reading, TextColumn, number_text
from bethink.tools.database.engine import file_type, literal, quote
from bethink.tools.database.layout import Layout
from bethink.tools.database.sheets import Sheet, read_csv, read_excel
from bethink.tools.decoding import UnreadableError, read_bytes

VERSION = 2
"""Raise it when a file would be read differently, so that cached copies are made again."""

_MAX_COLUMNS = 2000
_MAX_SUBTOTALS = 2000
_TOTAL = re.compile(
    r"((grand )?totals?|totale?s?|sum|summe|gesamt\w*|totaal|итого|合计|合計)\b", re.I
)
_SUBTOTAL = (
    r"(?i)\b((sub-?|sous-)?total[es]?|(zwischen)?summe|gesamt|(sub)?totaal)\b|итого|小计|小計"
)


@dataclass(frozen=True)
class Options:
    encoding: str | None
    decimal: str | None
    day_first: bool | None


def import_files(
    connection: duckdb.DuckDBPyConnection, files: dict[str, Path], options: Options, scratch: Path
) -> list[str]:
    """Returns warnings. A file or sheet that cannot be read is left out, with the reason."""
    importer = _Importer(connection, options, scratch / "rows.csv")
    for name, path in files.items():
        importer.add_file(name.encode(errors="replace").decode(), path)
    return importer.warnings


class _Importer:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, options: Options, scratch: Path
    ) -> None:
        self.warnings: list[str] = []
        self._connection, self._options, self._scratch = connection, options, scratch
        self._tables: set[str] = set()

    def add_file(self, name: str, path: Path) -> None:
        stem = re.sub(r"\.\w+(\.gz)?$", "", name, flags=re.I)
        with self._reporting(name):
            if file_type(path) == "parquet":
                source = f"read_parquet({_exact(path)}, hive_partitioning = false)"
                self._create(stem, f"FROM {source}", [f"from {name}"], {})
                return
            data = read_bytes(path)
            if holds_credentials(path.name, data[:20_000]):
                raise UnreadableError("holds credentials")
            is_csv = file_type(path) == "csv"
            sheets = read_csv(data, self._options.encoding) if is_csv else read_excel(data)
            for sheet in sheets:
                origin = f"{name}, sheet {sheet.name}" if sheet.name else name
                with self._reporting(origin):
                    self._add_sheet(f"{stem} {sheet.name}" if sheets[1:] else stem, origin, sheet)

    @contextmanager
    def _reporting(self, origin: str) -> Iterator[None]:
        try:
            yield
        except (UnreadableError, duckdb.Error, MemoryError) as error:
            cause = "is too large" if isinstance(error, MemoryError) else str(error)
            cause = f"cannot be read: {cause}" if isinstance(error, duckdb.Error) else cause
            self.warnings.append(shorten(f"{origin} is left out: it {cause}", 400))

    def _add_sheet(self, table: str, origin: str, sheet: Sheet) -> None:
        layout = Layout(sheet.rows)
        if len(layout.names) > _MAX_COLUMNS:
            raise UnreadableError(f"has more than {_MAX_COLUMNS:,} columns")
        total = self._load_raw(layout)
        taken: set[str] = set()
        columns = {}
        for number, name in enumerate(layout.names):
            column = TextColumn(self._connection, f"c{number}")
            if name or column.example:
                columns[_unique(shorten(name, 100) or f"column{number + 1}", taken)] = column
        conventions = self._conventions(columns.values())
        chosen = {
            name: self._choose(column, conventions, sheet, f"{origin}, column {name}")
            for name, column in columns.items()
        }
        select = ", ".join(f"{one.expression} AS {quote(name)}" for name, one in chosen.items())
        notes = {name: one.note for name, one in chosen.items() if one.note}
        self._create(
            table, f"SELECT {select} FROM raw", [f"from {origin}", *total, *layout.notes], notes
        )

    def _load_raw(self, layout: Layout) -> list[str]:
        """Fills the table `raw` with text. Returns notes on the rows that are totals."""
        last: list[str] = []
        with self._scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            for last in layout.body():
                writer.writerow(last)
        columns = ", ".join(f"c{number}: 'VARCHAR'" for number in range(len(layout.names)))
        self._connection.execute(
            f"CREATE OR REPLACE TEMP TABLE raw AS FROM read_csv({_exact(self._scratch)}, "
            f"""columns = {{{columns}}}, auto_detect = false, header = false, delim = ',', """
            """quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)"""
        )
        return [*self._drop_subtotals(len(last)), *self._drop_total()] if last else []

    def _drop_subtotals(self, width: int) -> list[str]:
        """Rows with such a label, and the sum of the rows since the one before. A last row that
        is alone in having a label is left to `_drop_total`."""
        cells = ", ".join(f"c{at}" for at in range(width))
        labelled = self._connection.execute(
            f"SELECT rowid, {cells} FROM raw WHERE regexp_matches(concat_ws(' ', {cells}), ?) "
            f"ORDER BY rowid LIMIT {_MAX_SUBTOTALS}",
            [_SUBTOTAL],
        ).fetchall()
        [(end,)] = self._connection.execute("SELECT max(rowid) FROM raw").fetchall()
        first, found = 0, {}
        for number, *row in labelled if labelled and labelled[0][0] != end else ():
            # One row alone may equal the next by chance, so then the label must be unmistakable.
            is_plain = any(re.search(r"(?i)sub-?total", cell or "") for cell in row)
            if number - first >= 2 - is_plain and self._is_sum(row, first, number):
                found[number] = ", ".join(filter(None, row))
                first = number + 1
        delete = "DELETE FROM raw WHERE rowid IN (SELECT unnest(?::INT8[]))"
        self._connection.execute(delete, [list(found)])
        shown = shorten("; ".join(found.values()), 300)
        return [f"rows of subtotals are left out: {shown}"] * bool(found)

    def _drop_total(self) -> list[str]:
        [(end, *last)] = self._connection.execute(
            "SELECT rowid, * FROM raw ORDER BY rowid DESC LIMIT 1"
        ).fetchall()
        if not _TOTAL.match(next(filter(None, last), "")):
            return []
        shown = shorten(", ".join(filter(None, last)), 120)
        if not self._is_sum(last, 0, end):
            return [f"the last row may be a total: {shown}"]
        self._connection.execute("DELETE FROM raw WHERE rowid = ?", [end])
        return [f"a row of totals is left out: {shown}"]

    def _is_sum(self, row: list[str | None], first: int, last: int) -> bool:
        """Whether the row at `last` adds up those from `first`. A label is not enough, since Total
        is also the name of a company."""
        tests = [
            f"abs(sum({number}) / nullif(arg_max({number}, rowid), 0) - 2) < 1e-4"
            for at, cell in enumerate(row)
            if re.search(r"\d", cell or "")
            for number in (f"try_cast({number_text(f'c{at}', mark)} AS DOUBLE)" for mark in ".,")
        ]
        query = f"SELECT {', '.join(tests)} FROM raw WHERE rowid BETWEEN ? AND ?"
        return bool(tests) and any(self._connection.execute(query, [first, last]).fetchall()[0])

    def _conventions(self, columns: Iterable[TextColumn]) -> set[str | None]:
        """Those that the user stated, or else those that unambiguous columns show."""
        shown = {column.readings[0].convention for column in columns if len(column.readings) == 1}
        if self._options.decimal:
            shown = shown - {".", ","} | {self._options.decimal}
        if self._options.day_first is not None:
            order = "day first" if self._options.day_first else "month first"
            shown = shown - {"day first", "month first"} | {order}
        return shown

    def _choose(
        self, column: TextColumn, conventions: set[str | None], sheet: Sheet, place: str
    ) -> Reading:
        readings = column.readings
        if not readings:
            return Reading(column.name, note=column.why_text())
        if len(readings) == 1:
            return readings[0]
        if len(likely := [one for one in readings if one.convention in conventions]) == 1:
            return likely[0]
        if readings[0].convention == sheet.decimal and not likely:
            notes = [readings[0].note, "commas are read as thousands separators" * column.has(",")]
            return replace(readings[0], note="; ".join(filter(None, notes)))
        is_number = readings[0].convention == "."
        doubt = "decimal separator" if is_number else "order of day and month"
        note = f"text, since the {doubt} in {literal(column.example or '')} is ambiguous"
        self.warnings.append(f"{place} is {note}: pass {'decimal' if is_number else 'day_first'}=")
        return Reading(column.name, note=note)

    def _create(self, name: str, query: str, notes: list[str], columns: dict[str, str]) -> None:
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFC", name)).strip("_").lower() or "data"
        table = quote(_unique(name, self._tables))
        self._connection.execute(f"CREATE TABLE imported.main.{table} AS {query}")
        self._connection.execute(
            f"COMMENT ON TABLE imported.main.{table} IS {literal('; '.join(notes))}"
        )
        for column, note in columns.items():
            self._connection.execute(
                f"COMMENT ON COLUMN imported.main.{table}.{quote(column)} IS {literal(note)}"
            )


def _exact(path: Path) -> str:
    """DuckDB takes a path as a pattern."""
    return literal(glob.escape(str(path)))


def _unique(name: str, taken: set[str]) -> str:
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    name = next(one for one in candidates if one.lower() not in taken)
    taken.add(name.lower())
    return name
