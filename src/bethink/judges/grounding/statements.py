"""Picking out of a text the things that could be looked up: quotes, addresses, names, numbers."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from bethink.core.events import Claim
from bethink.judges.grounding.quantities import (
    DATE,
    NUMBER,
    SPELLED,
    TIME,
    Quantity,
    conversions,
    readings,
    spelled,
)

LONGEST = 20_000  # characters of an answer that are looked at

_CODE = re.compile(r"```.*?(?:```|\Z)", re.S)
_TITLES = re.compile(
    r"""^[ \t]*\#+[ \t].* | ^\|.*\n(?=\|[ :]*-) | ^\*\*[^*\n]+\*\*[ \t]*\n(?=\s*\S)  # headings
    | \*\*[^*\n]{1,40}(?::\*\*|\*\*:) | ^[ \t]*[A-Z][A-Za-z ]{1,30}:(?=\ )  # labels""",
    re.M | re.X,
)
_NUMBERING = re.compile(
    r"""^[ \t>\#*]*\d{1,2}[.)][ \t]+ | ^[ \t>]*[-*•][ \t]+ | \(\d\)
    | \b(?:Step|Option|Part|Passenger|Item|Leg|Segment)[ ](?:\d{1,2}|[A-Z])\b
    | \b[A-Z]\d\b  # a grade, such as P2""",
    re.M | re.X,
)
_UNIT = re.compile(
    r"(?<=\d)[A-Za-z]+|(?<=\d[ °-])(?:[KMGT]i?[Bb](?:ps)?|[A-Z]{1,3}|[kMG]?Hz)\b|(?<=°)[CF]"
)
_WHOLES = re.compile(
    r"""(?P<url>(?:https?://|www\.)[^\s<>"'`\]]+|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+)
    |(?P<citation>\b10\.\d{4,9}/[^\s"]+|\barXiv:\s?\d{4}\.\d{4,5}
        |\b[A-Z][\w-]+\ et\ al\.,?\ \(?\d{4}\)?|\([A-Z][\w-]+(?:\ (?:&|and)\ [A-Z][\w-]+)?,\ \d{4}\)
        |\[\d{1,3}\])
    |(?<!\w)["“«](?P<quote>[^"“”«»\n]{3,600})["”»]""",
    re.X,
)
ID = re.compile(
    r"""(?<![\w.-])(?=[\w-]{4})(?:
        [A-Za-z][A-Za-z_]*\d\w*(?:-\d\w*)* | [A-Z]{2,}(?:-[A-Z]*\d\w*)+  # HAT088, INV-2026-17
        | [0-9a-f]{8}(?:-[0-9a-f]{4,12}){4} | \d+(?!x\d|T\d\d:)[A-Za-z]+\d\w* | \d+[A-Z]{4,}\b)""",
    re.X,
)
PHONE = re.compile(
    r"(?:\+\d{1,3}[ .-]?)?\(?\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|\+\d(?:[ .-]?\d){8,13}\b"
)
_CURRENCY = r"[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|dollars?|euros?)\b"
CARRIES_SIGN = re.compile(
    r"refund|credit|owe|debt|debit|less|lower|cheaper|sav|differen|decreas|drop|down|fell|loss|lost"
    r"|below|minus|negative|overdra|short|back|charge|paid|pay|spent|withdr|discount|south|west",
    re.I,
)
_DURATION = re.compile(r"\b(\d{1,3}) ?h(?:ou)?r?s?,? (?:and )?(\d\d?) ?m(?:in|\b)")
_ENDING = re.compile(r"(?:ending|ends|last (?:four|4))\b[^\d.]{0,15}$|[*•xX]{3} ?$")
_STROKED = str.maketrans("øØłŁđĐı", "oOlLdDi")  # Unicode does not part these from their marks
_SIGN_OFF = re.compile(
    r"^(?:\w+ )?(?:regards|sincerely|cheers|best|wishes|thanks),[ \t]*\n(?:.{0,40}\n?){0,3}\Z",
    re.I | re.M,
)
_GERMAN = re.compile(r"\b(?:der|die|das|und|ist|nicht|wurde|Ihre?|beträgt|eine?|für|mit)\b", re.I)
# These scripts have no capitals, so a name is known by a common surname or by the words around it.
_UNSPACED_NAME = (
    r"(?<=[是叫为為：])[王李张張刘劉陈陳杨楊赵趙吴吳徐孙孫朱胡郭何林罗郑梁宋唐韩冯邓曹彭][一-鿿]{1,2}(?!\w)"
    r"|(?:(?<=住在)|(?<=位于)|(?<=来自))[一-鿿]{2,4}(?!\w)"
    r"|(?<![一-鿿])[一-鿿]{2,4}(?=さん|様)(?<!客)"
)
_WORD = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+)*")
_JOINS = re.compile(r"[ ](?:(?:of|the|de|del|der|van|von|la|le|da|di|du|bin|al)[ ])*")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:|]|\n)[\s*_(\"“]*\Z")
_ASIDE = re.compile(r"(?:\(|[-–—] |\*\*)[A-Z][a-z]+ [a-z]")  # as in "(Paid by card)"
_LINE_END = re.compile(r"[ *_]*(?:\n|\Z)")
_NO_NAME = frozenset(
    """a about according after all also although an and answer are as at based because before
    both but by can could did do does done during error false for from had has have he hello her
    here hi his how however i if in is it its let my neither no none not note nothing ok okay on
    once only or our please result she since so sorry source sources success sure thank thanks
    that the their then there therefore these they this those to today true unable unfortunately
    unknown was we were what when where which while who why will with would yes you
    shall should goodbye bye cheers great good welcome dear regards understood certainly perfect
    your mr mrs ms dr am pm tl us usd eur gbp utc id pdf csv json url api faq""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Statement:
    """A claim, with the text on each side of it on its line."""

    claim: Claim
    before: str = ""
    after: str = ""

    @cached_property
    def quantities(self) -> list[Quantity]:
        """The readings of a plain number. "About 1,200" is as precise as its last other digit."""
        text = self.claim.text
        if SPELLED.fullmatch(text):
            return [spelled(text)]
        found = readings(number) if (number := NUMBER.fullmatch(text)) else []
        if re.search(
            r"(?:about|around|roughly|approximately|nearly|almost|over|~) ?\W?$", self.before
        ):
            zeros = len(text) - len(text.rstrip("0,")) - text[len(text.rstrip("0,")) :].count(",")
            return [Quantity(one.value, one.tolerance * 10**zeros) for one in found]
        return found

    @cached_property
    def is_money(self) -> bool:
        before, after = f"(?:{_CURRENCY}) ?$", f" ?(?:{_CURRENCY})"
        is_inside = re.search(_CURRENCY, self.claim.text)
        return bool(
            is_inside or re.search(before, self.before) or re.match(after, self.after, re.I)
        )

    @cached_property
    def is_percentage(self) -> bool:
        return self.claim.text.endswith("%") or self.after.startswith((" percent", " per cent"))

    @cached_property
    def is_signed_in_words(self) -> bool:
        return bool(CARRIES_SIGN.search(f"{self.before} {self.after}"))

    @cached_property
    def in_other_units(self) -> list[tuple[str, Quantity]]:
        line, at = f"{self.before}{self.claim.text}{self.after}", len(self.before)
        for length in (one for one in _DURATION.finditer(line) if one.start() <= at < one.end()):
            whole = Quantity(60 * int(length[1]) + int(length[2]), 0.5)
            return [("min(?:ute)?s?", whole), *conversions(whole, "min")]
        return [other for one in self.quantities for other in conversions(one, self.after)]

    @cached_property
    def words(self) -> list[str]:
        return folded(self.claim.text).split()

    @cached_property
    def form(self) -> Literal["date", "time", "phone", "ending", "plain"]:
        """Of a number. An "ending" is the last digits of a card or an account."""
        text = self.claim.text
        if DATE.fullmatch(text):
            return "date"
        if TIME.fullmatch(text):
            return "time"
        if PHONE.fullmatch(text):
            return "phone"
        return "ending" if _ENDING.search(self.before) else "plain"


def folded(text: str) -> str:
    """Its words alone, without case or accents, and with a space on each side of each."""
    words = re.findall(r"[^\W\d_]+|\d+", plain(text))
    return f" {' '.join(words)} "


def plain(text: str) -> str:
    if not text.isascii():
        parted = unicodedata.normalize("NFKD", text)
        text = re.sub("[\u0300-\u036f]", "", parted).translate(_STROKED)
    return text.casefold()


@lru_cache(maxsize=32)  # the next turns look at an answer again
def statements(answer: str) -> tuple[Statement, ...]:
    """Each once. What is part of another, such as the day of a date, is not listed again."""
    text = _SIGN_OFF.sub("", _NUMBERING.sub("\n", _CODE.sub("\n", answer[:LONGEST])))
    text = _TITLES.sub(_figures_of, text)
    found = [Statement(_whole(match)) for match in _WHOLES.finditer(text)]
    text = _WHOLES.sub(" ~ ", text)
    for pattern in (DATE, TIME, PHONE, ID):
        kind: Literal["id", "number"] = "id" if pattern is ID else "number"
        found += (Statement(Claim(kind, match[0])) for match in pattern.finditer(text))
        text = pattern.sub(" ~ ", text)
    is_german = len({word.lower() for word in _GERMAN.findall(text)}) > 2  # nouns have capitals
    prose = _UNIT.sub("~", text)
    for name in names(prose):
        if not is_german or (
            re.fullmatch(r"(?:[A-Z]\S+ )+[A-Z]\S+", name) and not _GERMAN.match(name)
        ):
            found.append(_in_context(Claim("name", name), prose, prose.find(name)))
    if not text.isascii():
        found += (Statement(Claim("name", name)) for name in re.findall(_UNSPACED_NAME, text))
    # "One" and "two" are as often a manner of speaking as a figure.
    in_words = (one for one in SPELLED.finditer(text) if spelled(one[0]).value > 12)
    for number in (*NUMBER.finditer(text), *in_words):
        found.append(_in_context(Claim("number", number[0]), text, number.start()))
    return tuple({one.claim: one for one in reversed(found)}.values())[::-1]


def _figures_of(title: re.Match[str]) -> str:
    """A heading's capitals make no names, but its ids and amounts are claims like any other."""
    return " ~ ".join(re.findall(r"(?<!\S)\S*\d[\d.,]{3}\S*|\$\d+|\b[A-Z\d]{6}\b", title[0])) + "\n"


def _in_context(claim: Claim, text: str, start: int) -> Statement:
    end = start + len(claim.text)
    before, after = text[max(start - 100, 0) : start], text[end : end + 60]
    return Statement(
        claim, before.rpartition("\n")[2].rstrip("*"), after.partition("\n")[0].lstrip("*")
    )


def without_json(answer: str) -> str:
    """Of a typed answer, only the values: its keys and quotation marks claim nothing."""

    def values(value: object) -> Iterator[str]:
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from values(inner)
        elif not isinstance(value, bool | None):
            yield str(value)

    try:
        return "\n".join(values(json.loads(answer))) if answer[:1] in "{[" else answer
    except (ValueError, RecursionError):
        return answer


def _whole(match: re.Match[str]) -> Claim:
    if match["quote"]:
        return Claim("quote", match["quote"])
    text = match[0].rstrip(".,;:!?*")
    if text.count(")") > text.count("("):
        text = text.removesuffix(")")
    return Claim("url" if match["url"] else "citation", text)


def names(text: str) -> Iterator[str]:
    """Runs of capitalised words. One that only opens a sentence is not taken for a name."""
    is_phrase = len(text.split(maxsplit=4)) <= 3 and not re.search("[:~\n]", text)
    for run in _capitalised_runs(text):
        opens = _SENTENCE_START.search(text, max(run[0].start() - 8, 0), run[0].start())
        opens = opens or _ASIDE.search(text, max(run[0].start() - 2, 0), run[0].end() + 2)
        while run and re.split("['’]", run[0][0].lower())[0] in _NO_NAME:
            run, opens = run[1:], None
        while run and re.split("['’]", run[-1][0])[0] == "I":
            run = run[:-1]
        if opens and len(run) == 1:
            stands_alone = is_phrase or _LINE_END.match(text, run[0].end())
            if not stands_alone or run[0][0].endswith(("ed", "ing", "able", "ible")):
                continue
        if run and len(name := text[run[0].start() : run[-1].end()]) > 1:
            yield re.sub(r"['’]s$", "", name)


def _capitalised_runs(text: str) -> Iterator[list[re.Match[str]]]:
    run: list[re.Match[str]] = []
    for word in _WORD.finditer(text):
        if word[0][0].isupper():
            after_initial = run and len(run[-1][0]) == 1 and text[run[-1].end()] == "."
            after_initial = after_initial and (len(word[0]) == 1 or word[0].lower() not in _NO_NAME)
            if run and not _JOINS.fullmatch(
                text, run[-1].end() + bool(after_initial), word.start()
            ):
                yield run
                run = []
            run.append(word)
    if run:
        yield run
