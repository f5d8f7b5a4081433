"""A text that the agent saw, and whether it holds a claim."""

import calendar
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from bethink.core.events import Claim
from bethink.judges.grounding.statements import NUMBER

_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALES |= {"k": 3, "m": 6, "b": 9, "bn": 9}
_SPELT = [
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty",
    "none first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
]
_IN_WORDS = {word: Decimal(value) for row in _SPELT for value, word in enumerate(row.split())}
_STROKED = str.maketrans("øØłŁđĐı", "oOlLdDi")  # Unicode does not part these from their marks
_MONTHS = " ".join(calendar.month_name).casefold()  # a date in figures names its month too
_AFTERNOON = re.compile(r"(?<![\d:])(1[3-9]|2[0-3]):[0-5]\d")
_ISO_MONTH = re.compile(r"\b\d{4}-(0[1-9]|1[0-2])-\d\d")


def folded(text: str) -> str:
    """Its words alone, without case or accents, and with a space on each side of each."""
    words = re.findall(r"[^\W\d_]+|\d+", _plain(text))
    return f" {' '.join(words)} "


def _plain(text: str) -> str:
    if not text.isascii():
        parted = unicodedata.normalize("NFKD", text)
        text = re.sub("[\u0300-\u036f]", "", parted).translate(_STROKED)
    return text.casefold()


@dataclass
class Evidence:
    step: int
    text: str
    asked: str = ""
    """The arguments of the call that gave it."""
    is_miss: bool = False
    """Then it says nothing for what was asked, even where it repeats it."""

    def holds(self, claim: Claim) -> bool:
        if self.is_miss and folded(claim.text) in folded(self.asked):
            return False
        match claim.kind:
            case "number":
                return self._holds_number(claim.text)
            case "name":
                return self._holds_name(folded(claim.text).split())
            case "url":
                address = re.escape(re.sub(r"^(?:https?://)?(?:www\.)?|/$", "", claim.text))
                return re.search(rf"{address}(?![\w-]|\.\w)", self.text, re.I) is not None
            case "citation" if claim.text.startswith("["):
                return claim.text in self.text
        parts = filter(str.strip, map(folded, re.split(r"\.\.\.|…", claim.text)))
        return all(self._may_hold(part.split()) and part in self._words for part in parts)

    def _may_hold(self, words: list[str]) -> bool:
        """Most texts are ruled out by this, which is far quicker than parting them into words."""
        return all(word in self._letters or word in _MONTHS for word in words)

    def _holds_name(self, words: list[str]) -> bool:
        """Middle names may stand between its words, and a register puts the last one first."""
        if not (self._may_hold(words) and all(f" {word}" in self._words for word in words)):
            return False
        spaced = r" (?:\w+ ){0,2}".join(words)
        return bool(
            re.search(rf" (?:{spaced}s?|{' '.join(words[-1:] + words[:-1])}) ", self._words)
        )

    def _holds_number(self, text: str) -> bool:
        if _ISO_MONTH.match(text) and _ISO_MONTH.search(self.text):
            return text in self.text
        return all(
            self._rounds_to(_value(number))
            or (number["percent"] and self._rounds_to(_value(number).scaleb(-2)))
            for number in NUMBER.finditer(text)
        )

    def _rounds_to(self, wanted: Decimal) -> bool:
        """Whether a number here does, at the precision that the wanted one is written with."""
        half = Decimal(5).scaleb(int(wanted.as_tuple().exponent) - 1)
        return wanted in self._numbers or any(abs(n - wanted) <= half for n in self._numbers)

    @cached_property
    def _letters(self) -> str:
        return _plain(self.text)

    @cached_property
    def _words(self) -> str:
        months = {calendar.month_name[int(month)] for month in _ISO_MONTH.findall(self.text)}
        return folded(" ".join([self.text, *sorted(months)]))

    @cached_property
    def _numbers(self) -> set[Decimal]:
        written = {number[0]: number for number in NUMBER.finditer(self.text)}
        # In a list, 120,340 is two numbers.
        listed = (Decimal(part) for text in written if "," in text for part in _parts(text))
        spelt = (value for word, value in _IN_WORDS.items() if f" {word} " in self._words)
        hours = (Decimal(hour) - 12 for hour in _AFTERNOON.findall(self.text))
        return {*map(_value, written.values()), *listed, *spelt, *hours}


def _parts(number: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)?", number)


def _value(number: re.Match[str]) -> Decimal:
    value = Decimal(number["digits"].replace(",", ""))
    return value.scaleb(_SCALES[number["scale"].lower()]) if number["scale"] else value
