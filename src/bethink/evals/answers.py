"""Matching an answer against the expected one, by whole words and numbers."""

import re
import unicodedata
from decimal import Decimal

from bethink.core.messages import Json, as_text
from bethink.core.words import MARKS, UNSPACED

_CURRENCY = "$¢£¥€₹₩₽"
_TOKEN = re.compile(
    rf"""(?P<dotted> \d+(?:\.\d+){{2,}} )
    | (?P<number> (?:(?<![\w)])-)? (?:\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)? | (?<![\w.])\.\d+) )
    | [{UNSPACED}<>=≤≥≠%{_CURRENCY}]
    | (?:[^\W\d_{UNSPACED}]|[{MARKS}])+ (?:[+#]+(?!\w) | (?<=\b\w)-(?!\w))?""",
    re.X,
)
_DENIAL = re.compile(rf"(?<! why)(?<! or)(?: not| never|n t)(?: (?:an?|the|in|[{_CURRENCY}]))*$")


def alternatives(expected: Json) -> list[str]:
    given = expected if isinstance(expected, list) else [expected]
    return [as_text(one) for one in given if one is not None]


def holds(text: str, wanted: str) -> bool:
    """Case, punctuation, a leading article and the form of a number make no difference."""
    if equals(text, wanted):
        return True
    if (tokens := _normalize(wanted)) in ("", "a"):  # a sign, or the "A" of a multiple choice
        return re.search(rf"(?<!\w){re.escape(wanted.strip().upper())}(?!\w)", text) is not None
    return f" {tokens} " in f" {_tokens(text)} "


def affirms(text: str, wanted: str) -> bool:
    """It holds `wanted` somewhere that is not directly after an English "not"."""
    tokens, words = f" {_tokens(text)}", _normalize(wanted)
    places = re.finditer(rf"(?= {re.escape(words)}(?: |$))", tokens) if words else ()
    is_denied = [bool(_DENIAL.search(tokens[max(0, m.start() - 30) : m.start()])) for m in places]
    return equals(text, wanted) or (holds(text, wanted) and not (is_denied and all(is_denied)))


def equals(text: str, wanted: str) -> bool:
    return (_normalize(text) or text.strip()) == (_normalize(wanted) or wanted.strip())


def _normalize(text: str) -> str:
    return re.sub(r"^(?:a|an|the) ", "", _tokens(text))


def _tokens(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    text = re.sub(rf"(?<!\w)-([{_CURRENCY}])", r"\1-", text)
    return " ".join(_number(m[0]) if m["number"] else m[0] for m in _TOKEN.finditer(text))


def _number(written: str) -> str:
    plain = f"{Decimal(written.replace(',', '')):f}"
    return plain.rstrip("0").rstrip(".") if "." in plain else plain
