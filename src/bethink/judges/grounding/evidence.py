"""A text that the agent saw, and whether it holds a claim."""

import calendar
import json
import re
import string
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from bethink.core.events import Claim
from bethink.core.messages import Json
from bethink.judges.grounding import quantities
from bethink.judges.grounding.quantities import DATE, MONTHS, NUMBER, TIME, Quantity
from bethink.judges.grounding.statements import CARRIES_SIGN, ID, Statement, folded, plain

_CALENDAR = f"{MONTHS} monday tuesday wednesday thursday friday saturday sunday"
_MAX_JSON = 200_000  # characters, in which lists are counted and summed
_NEAR_DIGITS = re.compile(r"[0-9](?:[^0-9]{0,16}[0-9])*.{0,16}\S*", re.S)
_NO_MARKS = str.maketrans(dict.fromkeys(string.punctuation, " "))
_UNIX_TIME = re.compile(r"\b(1\d{9})(?:\d{3})?\b")
_PLACE_CODE = re.compile(
    r"(?i:country|state|province|origin|destination|airport|region)\w*\W{1,4}[A-Z]{2,3}\b"
)


@dataclass
class Evidence:
    step: int
    text: str
    asked: str = ""
    """The arguments of the call that gave it."""
    is_miss: bool = False
    """Then it says nothing for what was asked, even where it repeats it."""

    def holds(self, said: Statement) -> bool:
        claim = said.claim
        if self.is_miss and folded(claim.text) in folded(self.asked):
            return False
        match claim.kind:
            case "number":
                return self._holds_quantity(said)
            case "id":
                return self._holds_id(said.words)
            case "name" if claim.text >= "一":  # its script has no spaces between words
                return claim.text in self.text
            case "name":
                return self._holds_name(said.words)
            case "url":
                address = re.escape(re.sub(r"^(?:https?://)?(?:www\.)?|/$", "", claim.text))
                return re.search(rf"{address}(?![\w-]|\.\w)", self.text, re.I) is not None
            case "citation" if claim.text.startswith("["):
                return claim.text in self.text
        parts = filter(str.strip, map(folded, re.split(r"\.\.\.|…", claim.text)))
        return all(self._may_hold(part.split()) and part in self._words for part in parts)

    def has(self, claim: Claim) -> bool:
        return self.holds(Statement(claim))

    def has_common_word(self, word: str) -> bool:
        """It is written here without a capital, so it is no name."""
        stem = word.lower().removesuffix("s")
        return stem in self.text and bool(
            re.search(rf"(?<![A-Za-z]){re.escape(stem)}s?(?![a-z])", self.text)
        )

    @cached_property
    def has_place_code(self) -> bool:
        return bool(_PLACE_CODE.search(self.text))

    def _may_hold(self, words: list[str]) -> bool:
        """Most texts are ruled out by this, which is far quicker than parting them into words."""
        return all(word in self._letters or word in _CALENDAR for word in words)

    def _holds_id(self, words: list[str]) -> bool:
        pattern = r"(?<![^\W_])" + r"[\W_]?".join(words) + r"(?![^\W_])"
        return self._may_hold(words) and bool(re.search(pattern, self._letters))

    def _holds_name(self, words: list[str]) -> bool:
        """Middle names may stand between its words, and a register puts the last one first."""
        if not (self._may_hold(words) and all(f" {word}" in self._words for word in words)):
            return False
        spaced = r" (?:\w+ ){0,2}".join(words)
        return bool(
            re.search(rf" (?:{spaced}s?|{' '.join(words[-1:] + words[:-1])}) ", self._words)
        )

    def _holds_quantity(self, said: Statement) -> bool:
        text = said.claim.text
        match said.form:
            case "date":
                return any(map(self._holds_date, quantities.dates(text)))
            case "time":
                return not self._times.isdisjoint(quantities.minutes(text))
            case "phone":
                digits = re.sub(r"\D", "", text)[-9:]
                return bool(re.search(r"[ ().-]{0,2}".join(digits) + r"(?!\d)", self.text))
            case "ending":
                return bool(re.search(rf"{re.escape(text)}(?!\d)", self.text))
        is_copied = not said.is_money and text in self.text
        if is_copied and re.search(rf"(?<![\w.,-]){re.escape(text)}(?!\d|[.,]\d)", self.text):
            return True
        return any(self._holds_number(one, said) for one in said.quantities) or any(
            self._has_number(*converted) and re.search(f" (?:{unit}) ", self._words)
            for unit, converted in said.in_other_units
        )

    def _holds_date(self, wanted: tuple[int, int, int]) -> bool:
        year, month, day = wanted
        if any((m, d) == (month, day) and (y == year or 0 in (y, year)) for y, m, d in self._dates):
            return True
        if str(day) not in self.text:
            return False
        if day in self._ordinals:
            return True
        has_parts = self._has_number(day) and (not year or str(year) in self.text)
        return (
            has_parts and not self._dates and f" {MONTHS.split()[(month - 1) % 12]} " in self._words
        )

    def _holds_number(self, wanted: Quantity, said: Statement) -> bool:
        value, tolerance = wanted
        if self._has_number(value, tolerance) or (not said.is_money and value in self.counts):
            return True
        if self._has_number(-value, tolerance):
            is_bare = len(self.text) < 25 and not re.search("[a-z]", self.text)  # a calculator's
            if value < 0 or said.is_signed_in_words or is_bare:
                return value > 0 or said.is_money or bool(CARRIES_SIGN.search(self.text))
        if said.is_percentage:
            return self._has_number(*wanted.times(0.01))
        if not self._has_number(round(value * 100, 4)):
            return False
        is_in_cents = value % 1 or "currency" in self._letters
        return "cent" in self._letters or bool(said.is_money and is_in_cents)

    def _has_number(self, value: float, tolerance: float = 0) -> bool:
        """Whether one here rounds to it."""
        numbers, tolerance = self._sorted, tolerance * 1.0001
        at = bisect_left(numbers, value - tolerance)
        return at < len(numbers) and numbers[at] <= value + tolerance

    @cached_property
    def _figures(self) -> str:
        """Its digits and what is near them, since the patterns for numbers are slow on prose."""
        spans: list[list[int]] = []
        for near in _NEAR_DIGITS.finditer(self.text):
            start = self.text.rfind(" ", 0, max(near.start() - 12, 0)) + 1
            if spans and start <= spans[-1][1]:
                spans[-1][1] = near.end()
            else:
                spans.append([start, near.end()])
        return "\n".join(dict.fromkeys(self.text[start:end] for start, end in spans))

    @cached_property
    def _ordinals(self) -> set[int]:
        return set(map(int, re.findall(r"\b(\d\d?)(?:st|nd|rd|th)\b", self._figures)))

    @cached_property
    def _letters(self) -> str:
        return plain(self.text)

    @cached_property
    def _words(self) -> str:
        """A date in figures names its month and its day of the week too."""
        names = set[str]()
        for year, month, day in self._dates:
            with suppress(ValueError, IndexError):
                names.add(MONTHS.split()[month - 1])
                names.add(_CALENDAR.split()[12 + calendar.weekday(year, month, day)] * bool(year))
        return folded(" ".join([self.text, *sorted(names)]))

    @cached_property
    def _dates(self) -> set[tuple[int, int, int]]:
        found = {day for one in DATE.finditer(self._figures) for day in quantities.dates(one[0])}
        found |= {(at.year, at.month, at.day) for at in self._unix_times}
        if re.search(r":\d\d\+1\b(?!:)", self.text):  # an arrival on the next day
            for day in list(found):
                with suppress(ValueError, OverflowError):
                    found.add((date(*day) + timedelta(1)).timetuple()[:3])
        return found

    @cached_property
    def days(self) -> set[int]:
        """Its whole dates, as ordinals."""
        found = set()
        for day in self._dates:
            with suppress(ValueError):
                found.add(date(*day).toordinal())
        return found

    @cached_property
    def _times(self) -> set[int]:
        found = {at for one in TIME.finditer(self._figures) for at in quantities.minutes(one[0])}
        return found | {60 * at.hour + at.minute for at in self._unix_times}

    @cached_property
    def _unix_times(self) -> list[datetime]:
        return [datetime.fromtimestamp(int(one), UTC) for one in _UNIX_TIME.findall(self._figures)]

    @cached_property
    def numbers(self) -> list[float]:
        """Those that are no part of an id, a date or a time, in order."""
        text = TIME.sub(" ", DATE.sub(" ", ID.sub(" ", self._figures)))
        written = {one[0]: one for one in NUMBER.finditer(text)}
        found = [one.value for number in written.values() for one in quantities.readings(number)]
        # In a list, 120,340 is two numbers.
        listed = (re.findall(r"\d+(?:\.\d+)?", one) for one in written if "," in one)
        return [*found, *(float(part) for parts in listed for part in parts)]

    @cached_property
    def _sorted(self) -> list[float]:
        spelled = quantities.in_words(self.text, set(self._letters.translate(_NO_MARKS).split()))
        return sorted({*self.numbers, *spelled, *self.totals})

    @cached_property
    def _lists(self) -> list[list[Json]]:
        with suppress(ValueError, RecursionError):
            if self.text[:1] in ("{", "[") and len(self.text) < _MAX_JSON:
                return list(_lists_in(json.loads(self.text)))
        return []

    @cached_property
    def counts(self) -> set[int]:
        """Of the items in each list, of those that share a value, and of lines."""
        counts = {len(items) for items in self._lists}
        if (lines := self.text.strip().count("\n") + 1) > 1 or self.step:  # any task has one line
            counts.add(lines)
        for items in self._lists:
            for column in _columns(items):
                counts |= set(
                    Counter(one for one in column if isinstance(one, str | bool)).values()
                )
        return counts

    @cached_property
    def totals(self) -> list[float]:
        """Of each column of numbers in a list."""
        columns = (column for items in self._lists for column in _columns(items) if len(column) > 1)
        numeric = (c for c in columns if all(type(n) in (int, float) and abs(n) < 1e30 for n in c))
        return [round(sum(column), 6) for column in numeric]


def _lists_in(value: Json) -> Iterator[list[Json]]:
    if isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        if isinstance(value, list) or all(isinstance(one, dict) for one in items):
            yield items
        for item in items:
            yield from _lists_in(item)


def _columns(items: list[Json]) -> list[list[Json]]:
    columns: dict[str, list[Json]] = {}
    for item in items:
        for name, value in _fields(item):
            columns.setdefault(name, []).append(value)
    return list(columns.values())


def _fields(item: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    if isinstance(item, dict):
        for name, value in item.items():
            yield from _fields(value, f"{path}.{name}")
    else:
        yield path, item
