"""The rows of a CSV file, with its delimiter detected."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise


def spans_columns(rows: list[list[str]]) -> bool:
    """The first row has gaps, where cells were merged over the names that the second has."""
    match rows:
        case [upper, lower] if all(lower) and not re.search(r"\d", "".join(lower)):
            return any(name and not gap for gap, name in pairwise(upper[1 : len(lower)]))
    return False


def rows_of(
    text: str, is_header: Callable[[list[str]], bool] = lambda cells: False, *, strict: bool = False
) -> list[tuple[int, list[str]]]:
    """Each with its line. The delimiter is one that gives a header, and the most even rows.

    With `strict`, a quote that is not closed raises csv.Error, and swallows no row.
    """

    def fit(delimiter: str) -> tuple[int, tuple[int, int]]:
        rows = _rows(text[:50_000], delimiter)
        return next((len(cells) for _, cells in rows if is_header(cells)), 0), shape(rows)

    if stated := re.match(r"\"?sep=(.)\"?\n", text):
        return _rows("\n" + text[stated.end() :], stated[1], strict)
    delimiter = max(",;\t|", key=fit)
    return _rows(text, "\x1f" if fit(delimiter)[0] == 1 else delimiter, strict)  # for one column


def _rows(text: str, delimiter: str, strict: bool = False) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    # A space after a closing quote is harmless, but strict mode would refuse it.
    text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.M) if strict else text
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows: list[tuple[int, list[str]]] = []
    try:
        rows.extend((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    except csv.Error:
        line = rows[-1][0] + 1 if rows else 1
        raise csv.Error(f"has a quote at line {line} that does not close its cell") from None
    return [(number, cells) for number, cells in rows if any(cells)]


def shape(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows agree on a width of more than one, and that width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))
