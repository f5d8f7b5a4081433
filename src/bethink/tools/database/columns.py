"""Choosing the type of a column of text. Every value must fit, or the column stays text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection

from bethink.tools.database.engine import literal
from bethink.tools.database.sheets import MISSING

_MISSING = ", ".join(map(literal, MISSING))
_UNIT = "[$€£¥₹%]"
_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_OFFSET = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Reading:
    """A way to read a column."""

    expression: str
    convention: str | None = None
    """What it assumes: ".", ",", "day first" or "month first"."""
    note: str = ""


class TextColumn:
    """A column of the table `raw`."""

    def __init__(self, connection: DuckDBPyConnection, name: str) -> None:
        self._connection, self.name = connection, name
        self._value = f"(CASE WHEN lower({name}) NOT IN ({_MISSING}) THEN {name} END)"

    @cached_property
    def readings(self) -> list[Reading]:
        """Those that fit every value. There are two if the values are ambiguous."""
        if not (first := self.example):
            return []
        if first.lower() in ("true", "false") and self._all_match("(?i)true|false"):
            return [Reading(f"{self._value}::BOOLEAN")]
        if not re.search(r"\d", first) or len(first) > 40:
            return []
        found = list(self._numbers()) or list(self._dates(first))
        if len(found) == 2 and self._all(f"{found[0].expression} = {found[1].expression}"):
            return [Reading(found[0].expression, note=found[0].note)]
        return found

    @cached_property
    def example(self) -> str | None:
        return self._first("true")

    def has(self, text: str) -> bool:
        return self._first(f"contains({self.name}, {literal(text)})") is not None

    def why_text(self) -> str:
        """For a column in which most values are numbers, one that is not."""
        if not self.example or self._all_match(r"\D*"):
            return ""
        is_number = " OR ".join(self._matches(number_pattern(mark)) for mark in ".,")
        if self._one(f"avg(({is_number})::INT)") < 0.5 or self._all_match(r"\+?\d+"):
            return ""
        stray = self._first(f"NOT ({is_number})")
        return f"text, since {literal(stray[:40])} is not a number" if stray else "mixed formats"

    def _numbers(self) -> Iterator[Reading]:
        for mark in ".,":
            if not self._all_match(number_pattern(mark)):
                continue
            digits = number_text(self._value, mark)
            units, whole, scale, has_exponent = self._one(
                f"(list(DISTINCT regexp_extract({self._value}, '{_UNIT}')), "
                rf"max(length(regexp_extract({digits}, '\d+'))), "
                rf"max(length(regexp_extract({digits}, '\.(\d*)', 1))), "
                f"bool_or({digits} ILIKE '%e%'))"
            )
            symbols = set(filter(None, units))
            is_phone = self._one(rf"bool_or(regexp_full_match({self._value}, '\+[\d ]{{7,}}'))")
            if len(symbols) > 1 or ("%" in symbols and "" in units) or whole > 18 or is_phone:
                return
            kind = f"DECIMAL(38, {scale})" if scale else "BIGINT"
            kind = "DOUBLE" if has_exponent or scale > 6 else kind
            unit = "".join(symbols)
            yield Reading(f"{digits}::{kind}", mark, f"in {unit}" if unit else "")

    def _dates(self, first: str) -> Iterator[Reading]:
        value = self._value
        if re.match(_ISO, first):
            kind = "TIMESTAMP" if self._one(f"max(length({value}))") > 10 else "DATE"
            if self._all_match(_ISO) and self._all(f"try_cast({value} AS {kind}) IS NOT NULL"):
                yield Reading(f"{value}::{kind}")
            elif self._all_match(_ISO + _OFFSET) and self._all(
                f"try_cast({value} AS TIMESTAMPTZ) IS NOT NULL"
            ):
                yield Reading(f"timezone('UTC', {value}::TIMESTAMPTZ)", note="in UTC")
            return
        for convention, dates in _date_formats(first):
            formats = ", ".join(literal(date + time) for date in dates for time in _TIMES)
            parsed = f"try_strptime({value}, [{formats}])"
            if self._all(f"year({parsed}) > 999"):
                kind = "TIMESTAMP" if self.has(":") else "DATE"
                is_short = not re.search(r"\d{4}", first)
                yield Reading(
                    f"{parsed}::{kind}",
                    convention,
                    "two-digit years, read as 1969 to 2068" * is_short,
                )

    def _matches(self, pattern: str) -> str:
        return f"regexp_full_match({self._value}, {literal(pattern)})"

    def _all_match(self, pattern: str) -> bool:
        return self._all(self._matches(pattern))

    def _all(self, condition: str) -> bool:
        return self._first(f"({condition}) IS NOT TRUE") is None

    def _first(self, condition: str) -> str | None:
        sql = f"SELECT {self.name} FROM raw WHERE {self._value} IS NOT NULL AND {condition} LIMIT 1"
        return next((str(row[0]) for row in self._connection.execute(sql).fetchall()), None)

    def _one(self, aggregate: str) -> Any:
        return self._connection.execute(f"SELECT {aggregate} FROM raw").fetchall()[0][0]


def number_pattern(mark: str) -> str:
    """With this decimal separator. A leading zero makes a code, such as 01234, and not a number."""
    group = f"(?:[{',' if mark == '.' else '.'}'’]|{_SPACE})"
    lakh = r"|[1-9]\d?(,\d\d)+,\d{3}" * (mark == ".")
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({group}\d{{3}})+{lakh})"
    plain = rf"({whole}([{mark}]\d+)?|[{mark}]\d+)"
    amount = rf"({_UNIT}{_SPACE}?[-−]?)?{plain}({_SPACE}?{_UNIT})?"
    return rf"[-+−]?{amount}|\({amount}\)|{plain}-|[-+]?\d([{mark}]\d+[eE][-+]?|[eE][-+])\d{{1,2}}"


def number_text(value: str, mark: str) -> str:
    """SQL that rewrites a match of `number_pattern` as a plain number."""
    digits = rf"regexp_replace({value}, '^[^\d{mark}]+|-$|[^\d{mark}eE+-]', '', 'g')"
    sign = rf"if(regexp_matches({value}, '^\D*[-−(]|-$'), '-', '')"
    return f"({sign} || replace({digits}, ',', '.'))"


def _date_formats(first: str) -> Sequence[tuple[str | None, Sequence[str]]]:
    if found := re.match(r"\d{4}([/.])\d\d?\1\d", first):
        return [(None, [found[1].join(["%Y", "%m", "%d"])])]
    if not (found := re.match(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)\b", first)):
        return [(None, _NAMED_MONTHS)] if re.search("[a-z]{3}", first, re.I) else []
    mark, year = found[1], "%Y" if len(found[2]) == 4 else "%y"
    if mark == ".":  # nobody puts the month first here, but 1.2.10 is a version
        return [(None, [f"%d.%m.{year}"])] if len(found[0]) > 7 else []
    return [
        ("day first", [mark.join(["%d", "%m", year])]),
        ("month first", [mark.join(["%m", "%d", year])]),
    ]
