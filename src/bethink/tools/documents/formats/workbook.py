"""Excel workbooks. A sheet is read as a CSV file is, with values as Excel shows them."""

import datetime
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bethink.tools.documents import lines
from bethink.tools.documents.formats.office import checked_zip
from bethink.tools.documents.formats.page import File, Page, parsing
from bethink.tools.documents.formats.records import table_pages


def pages(file: File) -> Iterator[Page]:
    with parsing("an Excel workbook"):
        import openpyxl

        # It warns of each extension, such as a sparkline, that it would not save again.
        warnings.filterwarnings("ignore", module="openpyxl")
        values = openpyxl.load_workbook(checked_zip(file), data_only=True, rich_text=True)
        formulas = openpyxl.load_workbook(checked_zip(file))
        sheets = {one.title: _rows(one, formulas[one.title]) for one in values.worksheets}
    several = sum(map(bool, sheets.values())) > 1
    for name, rows in sheets.items():
        for page in table_pages(rows, file.title, f"sheet {name}, row"):
            yield replace(page, text=f"Sheet {name}.\n{page.text}") if several else page


def _rows(sheet: Any, formulas: Any) -> list[tuple[int, list[str]]]:
    grid: dict[int, dict[int, str]] = defaultdict(dict)
    # Not `iter_rows`, which makes a cell for every position up to the last formatted one.
    for (row, column), cell in sheet._cells.items():
        if text := _text(cell, formulas.cell(row, column)):
            grid[row][column] = text
    for merged in sheet.merged_cells.ranges:  # a label that spans rows belongs to each of them
        if text := grid.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in filter(grid.__contains__, range(merged.min_row, merged.max_row + 1)):
                grid[row][merged.min_col] = text
    columns = sorted({column for cells in grid.values() for column in cells})
    return [(row, [grid[row].get(column, "") for column in columns]) for row in sorted(grid)]


def _text(cell: Any, source: Any) -> str:
    if cell.value is None and source.data_type == "f" and cell.data_type not in ("s", "str"):
        text = str(getattr(source.value, "text", source.value))  # saved without its result
    elif isinstance(cell.value, list):
        text = "".join(_styled(str(run), getattr(run, "font", None)) for run in cell.value)
    else:
        text = _styled(_formatted(cell.value, cell.number_format or ""), cell.font)
    if cell.hyperlink and cell.hyperlink.target:
        text = lines.link(text, cell.hyperlink.target)
    return (f"{text} (comment: {cell.comment.text})" if cell.comment else text).strip()


def _styled(text: str, font: Any) -> str:
    if font and font.vertAlign == "superscript":
        text = lines.superscript(text)
    elif font and font.vertAlign == "subscript":
        text = lines.subscript(text)
    return lines.struck_out(text) if font and font.strike else text


def _formatted(value: object, pattern: str) -> str:
    """Numbers keep their full precision, with the format's unit and leading zeros."""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    pattern = pattern.partition(";")[0]
    if "%" in re.sub(r'"[^"]*"|\\.', "", pattern):
        return f"{value * 100:.13g}%"
    number = str(value) if isinstance(value, int) else f"{value:.15g}"
    if re.fullmatch("0+", pattern):
        return number.zfill(len(pattern))
    units = re.findall(r'\[\$([^\]-]*)[^\]]*\]|"([^"]*)"|([$€£¥₹₩])', pattern)
    return " ".join([number, *"".join(map("".join, units)).split()])
