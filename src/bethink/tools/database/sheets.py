"""Reading the cells of CSV files and Excel sheets as text."""

import csv
import datetime
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any
from zipfile import ZipFile

from bethink.tools.decoding import UnreadableError, decode
from bethink.tools.documents.tables import shape

MISSING = ("", "-", "–", "—", "na", "n/a", "#n/a", "null", "none", "nan", "\\n")
"""In lower case, what stands for no value among numbers or dates."""

Row = tuple[int, list[str]]
"""A row that is not empty, with its number in the file."""

_MAX_WORKBOOK = 200 * 2**20
_NUMBERS = re.compile(r"[^,;\t|\n]+(\n-?[\d.]+(,\d+)?)+")  # one column, with decimal commas


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Iterable[Row]
    decimal: str | None
    """The separator that is usual in this kind of file, if one is."""


def read_csv(data: bytes, encoding: str | None) -> list[Sheet]:
    text = decode(data, encoding).replace("\xa0", " ")  # a query would spell it as a space
    if stated := re.match(r'"?sep=(.)"?.*', text):
        delimiter, text = stated[1], text[stated.end() :]
    else:
        delimiter = _delimiter(text[:100_000])
    return [Sheet("", _csv_rows(text, delimiter), None if delimiter == ";" else ".")]


def _delimiter(start: str) -> str:
    """The one that splits most rows, and most evenly. A decimal comma does not split a header."""
    heads = {one: list(islice(_csv_rows(start, one, strict=False), 200)) for one in ";\t|,"}
    split = {one: sum(len(cells) > 1 for _, cells in rows) for one, rows in heads.items()}
    best = max(heads, key=lambda one: (split[one], shape(heads[one])))
    lines = "\n".join(best.join(cells) for _, cells in heads[best])
    is_one_column = split[best] * 2 <= len(heads[best]) and shape(heads[best])[0] < 2
    return "\x1f" if is_one_column or _NUMBERS.fullmatch(lines) else best


def _csv_rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(2**30)
    reader = csv.reader(io.StringIO(text + "\n\0"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        if row and row[-1].endswith("\0"):  # the end marker, which an open quote swallows
            if strict and row != ["\0"]:
                raise UnreadableError(f"has a quote at line {line} that is never closed")
        elif any(cells := [cell.strip() for cell in row]):
            yield line, cells
        line = reader.line_num + 1


def read_excel(data: bytes) -> list[Sheet]:
    """The visible sheets that have cells."""
    import openpyxl

    try:
        if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > _MAX_WORKBOOK:
            raise UnreadableError(f"is over {_MAX_WORKBOOK >> 20} MB unpacked: save it as CSV")
        values = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
        formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    except (MemoryError, UnreadableError):
        raise
    except Exception:  # openpyxl has no error type of its own for a damaged file
        raise UnreadableError(
            "is damaged, has a password, or is not an .xlsx workbook: save it as one"
        ) from None
    visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
    return [
        Sheet(sheet.title, _excel_rows(sheet, formulas[sheet.title]), ".")
        for sheet in visible
        if any(cell.value is not None for cell in sheet._cells.values())
    ]


def _excel_rows(sheet: Any, formulas: Any) -> Iterator[Row]:
    grid: dict[int, dict[int, str]] = defaultdict(dict)
    blank = set()
    for (row, column), cell in sheet._cells.items():  # `iter_rows` would fill in every gap
        if text := _text(cell.value, cell.number_format or ""):
            grid[row][column] = text
        elif cell.value is None and cell.data_type == "n":
            blank.add((row, column))
    for cells in formulas.iter_rows() if blank else ():
        for cell in cells:
            if cell.data_type == "f" and (cell.row, cell.column) in blank:
                raise UnreadableError(
                    f"has a formula in {cell.coordinate} with no saved result: "
                    "open the file in a spreadsheet program and save it"
                )
    for merged in sheet.merged_cells.ranges:  # a label, but not an amount, holds for every row
        if isinstance(
            label := sheet.cell(merged.min_row, merged.min_col).value, str | datetime.date
        ):
            for row in filter(grid.__contains__, range(merged.min_row, merged.max_row + 1)):
                grid[row][merged.min_col] = _text(label, "")
    columns = sorted({column for cells in grid.values() for column in cells})
    yield from ((row, [grid[row].get(column, "") for column in columns]) for row in sorted(grid))


def _text(value: object, number_format: str) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float):
        # A fourth decimal shows that the point in 1.234 does not separate thousands.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{value:.15g}")
    if type(value) is int and re.fullmatch("0+", number_format):  # a code with leading zeros
        return str(value).zfill(len(number_format))
    return "" if value is None else str(value).replace("\xa0", " ").strip()
