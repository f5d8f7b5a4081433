"""Finding the table in a sheet: its header, and the titles and footnotes that are not data."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest

from bethink.core.text import shorten
from bethink.tools.database.sheets import MISSING, Row
from bethink.tools.decoding import UnreadableError

_HEAD = 50  # rows in which to look for the header
_VALUE = re.compile(r"[-+(−]?[$€£¥]? ?\d[\d.,:/'TZ+\s-]*[%$€£¥)]?")
_PERIOD = re.compile(r"(19|20)\d\d([-/]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d+")
_UNIT = re.compile(r"[(\[].*[)\]]|\W*|[A-Z]{3}|[a-z°µ/²³]{1,5}|°[CF]|k?Wh?")
_FOOTNOTE = re.compile(r"[#*`]|\(?\d+ (rows?|records?)|(source|notes?|generated|exported)\b", re.I)


class Layout:
    """`notes` says what was left out or assumed. It is complete once `body` has been read."""

    def __init__(self, rows: Iterable[Row]) -> None:
        rest = iter(rows)
        if not (head := list(islice(rest, _HEAD))):
            raise UnreadableError("is empty")
        grid = [cells for _, cells in head]
        top = next(at for at, cells in enumerate(grid) if not _is_title(cells, grid[at + 1 :]))
        self.notes = [f"title: {_join(grid[:top])}"] * bool(top)
        first, *below = grid[top:]
        self._header: list[str] = []
        if _is_header(first, below):
            self._header, top = first, top + 1
            if len(below) > 1 and _is_subheader(first, below[0], below[1:]):
                first, top = _merge(first, below[0]), top + 1
        else:
            self.notes.append("the file has no header row")
            first = [""] * max(map(len, grid))
        self.names = first
        """May be empty or repeated."""
        self._rows = chain(head[top:], rest)

    def body(self) -> Iterator[list[str]]:
        """Each row has a cell for each name."""
        width, previous = len(self.names), None
        footer: list[list[str]] = []
        for number, cells in self._rows:
            follows_gap, previous = previous is not None and number > previous + 1, number
            if cells == self._header:  # repeated on each page, or by joining files
                continue
            is_lone = width > 1 and bool(cells[0]) and not any(cells[1:])
            is_prose = is_lone and " " in cells[0] and (follows_gap or bool(footer))
            if any(cells[width:]):
                raise UnreadableError(
                    f"has more cells in row {number} than the {width} that its header names: "
                    "quote any value that holds the delimiter, and keep one table in a sheet"
                )
            cells = (cells + [""] * width)[:width]
            if is_prose or (is_lone and _FOOTNOTE.match(cells[0])):
                footer.append(cells)
            else:
                yield from [*footer, cells]
                footer = []
        if footer:
            self.notes.append(f"footnote, not among the rows: {_join(footer)}")


def _is_title(cells: list[str], below: list[list[str]]) -> bool:
    """A title ends before the table's last column. It is short, or a whole header follows it."""
    width = max(map(_filled, [cells, *below]))
    if any(cells[width - 1 :]) or _spans_columns(cells):
        return False
    has_header_below = any(_filled(row) == width and not _has_values(row) for row in below[:5])
    return (
        _filled(cells) <= width / 2
        or cells[0].startswith("# ")
        or (has_header_below and any(map(_has_values, below)))
    )


def _spans_columns(cells: list[str]) -> bool:
    """Whether names stand over groups of columns, with the gaps that merged cells leave."""
    pattern = "".join("x" if cell else "-" for cell in cells)
    return not _has_values(cells) and bool(re.search(r".x-+x|^-+x-", pattern))


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """Compares the row with the columns of numbers and dates below it."""
    numeric = [(name, column) for name, column in _numeric_columns(first, below) if name]
    return (
        any(not _VALUE.fullmatch(name) for name, _ in numeric)
        or all(
            _PERIOD.fullmatch(name) and not any(map(_PERIOD.fullmatch, column))
            for name, column in numeric
        )
        or [name for name, _ in numeric[:4]] == ["1", "2", "3", "4"]
    )


def _is_subheader(first: list[str], second: list[str], below: list[list[str]]) -> bool:
    """A second row of names under merged cells, or a row of units."""
    labels = [label for label, _ in _numeric_columns(second, below) if label.lower() not in MISSING]
    if not labels or _has_values(second) or len(second) > len(first):
        return False
    is_only_labels = sum(bool(re.search(r"\w", cell)) for cell in second) <= len(labels)
    return not all(first[1:]) or (is_only_labels and all(map(_UNIT.fullmatch, second)))


def _numeric_columns(row: list[str], below: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Those of mostly numbers or dates, each with the row's cell above it."""
    for above, *cells in zip_longest(row, *below, fillvalue=""):
        column = list(filter(None, cells))
        if sum(bool(_VALUE.fullmatch(cell)) for cell in column) > len(column) / 2:
            yield above, column


def _has_values(cells: list[str]) -> bool:
    return any(map(_VALUE.fullmatch, cells))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _merge(upper: list[str], lower: list[str]) -> list[str]:
    names, group = [], ""
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group, name = above or group, "" if name.lower() in MISSING else name
        names.append(name if name == group else f"{group if name else above} {name}".strip())
    return names


def _join(rows: Iterable[list[str]]) -> str:
    return shorten(" ".join(cell for cells in rows for cell in cells if cell), 120)
