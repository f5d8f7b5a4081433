"""Parsing values as models write them: JSON, Python literals, and mixtures of the two.

Nothing here completes a value. Text that ends inside one raises `CutOffError`.
"""

import json
import math
import re
from dataclasses import dataclass

from bethink.core.errors import ReplyError
from bethink.core.messages import Json, encodable

MAX_DEPTH = 64

_SPACE = re.compile(r"(?:\s|//[^\n]*+\n|\#\ [^\n]*+\n)*+")
_QUOTES = {'<|"|>': '<|"|>', '"""': '"""', "'''": "'''", '"': '"', "'": "'", "“": "”", "‘": "’"}
_OPENING_QUOTE = re.compile("|".join(map(re.escape, _QUOTES)))
# A quote closes its string only before punctuation, so "it's" needs no escape.
_CLOSING_QUOTE = {
    opening: re.compile(
        rf"\\.|({re.escape(closing)})(?=\s*+(?:[,:，：}}\])）］】]|//|\#\ |\Z))", re.S
    )
    for opening, closing in _QUOTES.items()
}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", **{c: c for c in "\\/\"'"}}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,999})(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)
_WORD = re.compile(r"[^\s,，{}\[\]()）\"]++")
_IDENTIFIER = re.compile(r"[$*<]*+[A-Za-z_][\w.]*+(?:>|[+*].*)?", re.ASCII)
_KEY = re.compile(r"[\w$-]++")
_KEYWORD = re.compile(r"(\w++)\s*+(?:=(?!=)|:(?=\s))")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_MEMBER = r'"\w+": ?(?:"[^"\\\x00-\x1f]*"|0|-?[1-9][0-9]{0,17}|true|false|null)'
_FLAT = re.compile(rf"\{{{_MEMBER}(?:, ?{_MEMBER})*\}}")


class Identifier(str):
    """A word with no quotes around it, which reads as the name of a variable."""


class Number(float):
    """Keeps the digits as they were written. pydantic makes a `Decimal` from a float's `str`."""

    digits: str

    def __str__(self) -> str:
        return self.digits


class CutOffError(ReplyError):
    def __init__(self) -> None:
        super().__init__("The call was cut off before its end, so nothing was run.")


@dataclass
class Cursor:
    text: str
    at: int = 0

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.at)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self.peek(pattern):
            self.at = found.end()
        return found

    def take_one_of(self, characters: str) -> bool:
        """Skip space, and step over the next character if it is one of these."""
        self.take(_SPACE)
        found = self.at < len(self.text) and self.text[self.at] in characters
        self.at += found
        return found

    def unexpected(self, wanted: str) -> ReplyError:
        if self.at >= len(self.text):
            return CutOffError()
        found = self.text[self.at : self.at + 20]
        return ReplyError(f"The arguments cannot be read: expected {wanted} at {found!r}.")


def read_whole(text: str) -> Json:
    """Read text that is one value and nothing more."""
    if _FLAT.fullmatch(text) and len(flat := json.loads(text)) == text.count('":'):
        return flat  # most arguments are like this, with no key twice, and it is far quicker
    cursor = Cursor(text)
    value = read_value(cursor)
    cursor.take(_SPACE)
    if cursor.at < len(text):
        raise cursor.unexpected("nothing more")
    return value


def read_value(cursor: Cursor, depth: int = 0) -> Json:
    if depth > MAX_DEPTH:
        raise ReplyError(f"The arguments are nested more than {MAX_DEPTH} deep.")
    if cursor.take_one_of("{"):
        return _object(cursor, depth)
    for opening, closing in ("[]", "()"):
        if cursor.take_one_of(opening):
            return _array(cursor, closing, depth)
    if (string := _string(cursor)) is not None:
        return string
    word = cursor.take(_WORD)
    if word is None:
        raise cursor.unexpected("a value")
    if number := _NUMBER.fullmatch(word[0]):
        if not any(number.groups()):
            return int(word[0])
        if math.isfinite(float(word[0])):
            value = Number(word[0])
            value.digits = word[0]
            return value
    if word[0] in ("...", "…"):
        raise ReplyError("The arguments hold a placeholder. Write every value out.")
    text = Identifier(word[0]) if _IDENTIFIER.fullmatch(word[0]) else word[0]
    return _CONSTANTS.get(text.lower(), text)


def read_arguments(cursor: Cursor, closing: str) -> tuple[list[Json], dict[str, Json]]:
    """Read `1, b=2` as Python would, up to `closing`; with none, while commas follow."""
    positional: list[Json] = []
    named: dict[str, Json] = {}
    while not cursor.take_one_of(closing):
        if keyword := cursor.take(_KEYWORD):
            put(named, keyword[1], read_value(cursor))
        else:
            positional.append(read_value(cursor))
        if not closing and not cursor.take_one_of(",，"):
            break
        if closing and _at_end(cursor, closing):
            break
    return positional, named


def put(arguments: dict[str, Json], name: str, value: Json) -> None:
    if arguments.setdefault(name, value) != value:
        raise ReplyError(f"Two different values were given for {name}.")


def _at_end(cursor: Cursor, closing: str) -> bool:
    if cursor.take_one_of(",，"):
        return False
    if cursor.take_one_of(closing):
        return True
    raise cursor.unexpected(f"a comma or {closing[0]}")


def _object(cursor: Cursor, depth: int) -> dict[str, Json]:
    members: dict[str, Json] = {}
    while not cursor.take_one_of("}"):
        key = _string(cursor)
        if key is None and (bare := cursor.take(_KEY)):
            key = bare[0]
        if key is None or not cursor.take_one_of(":：="):
            raise cursor.unexpected("a name and a colon")
        put(members, key, read_value(cursor, depth + 1))
        if _at_end(cursor, "}"):
            break
    return members


def _array(cursor: Cursor, closing: str, depth: int) -> list[Json]:
    items = []
    while not cursor.take_one_of(closing):
        items.append(read_value(cursor, depth + 1))
        if _at_end(cursor, closing):
            break
    return items


def _string(cursor: Cursor) -> str | None:
    opening = cursor.take(_OPENING_QUOTE)
    if opening is None:
        return None
    for closing in _CLOSING_QUOTE[opening[0]].finditer(cursor.text, cursor.at):
        if closing[1]:
            body, cursor.at = cursor.text[cursor.at : closing.start()], closing.end()
            if re.search(rf"(?<!\\){re.escape(opening[0])}\s*+(?:\+|\.format\(|%\s)", body):
                raise ReplyError("The arguments hold an expression. Write every value out.")
            return _unescape(body)
    raise CutOffError


def _unescape(body: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, escape[0])

    # JSON writes an emoji as two escapes, which the round trip through UTF-16 joins.
    halves = _ESCAPE.sub(character, body).encode("utf-16-le", "surrogatepass")
    return encodable(halves.decode("utf-16-le", "surrogatepass"))
