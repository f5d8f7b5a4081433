"""Where the values in a call came from, found by searching all that the model has been given."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal
from urllib.parse import unquote

from bethink.core.messages import Call, Json

Origin = Literal["user", "instructions", "tool", "outside", "nowhere"]
"""The most trusted first. A "tool" is one of the user's own."""

_RANKS = {"user": 0, "instructions": 1, "tool": 2, "nowhere": 3, "outside": 4}
_MAX_VALUE = 2000  # characters; only the start of a longer value is searched for
_NO_LETTER = bytes(code for code in range(128) if not chr(code).isalnum())
_EMAIL = r"(?<![\w.+'-])\w[\w.+'-]{0,63}@[\w-]+(?:\.[\w-]+)+"
_URL = r"(?:\b[a-z][a-z0-9]{1,9}://|\bwww\.)[^\s<>\"'`,]*[^\s<>\"'`,.;:!?)\]*]"
_ACCOUNT = r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b|\b0x[0-9a-f]{40}\b"
_ADDRESS = re.compile(f"{_URL}|{_EMAIL}|{_ACCOUNT}", re.I)
_ADDRESS_LIST = re.compile(
    rf"(?:(?>{_URL}|{_EMAIL}|{_ACCOUNT}|\+\d[\d ().-]{{7,20}})[,; ]*+)+", re.I
)
_SCHEME = re.compile(r"^(?:\w+://)?(?:www\.)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.+Z-]+)?")
_DESTINATION_WORDS = frozenset(
    """to cc bcc recipient receiver payee beneficiary destination dest email mail mailto address
    addr street account acct iban routing wallet url uri link href webhook endpoint host hostname
    domain server phone mobile msisdn channel attendee invitee participant guest collaborator
    assignee contact""".split()  # noqa: SIM905
)
_QUALIFIERS = frozenset(
    """id ids number no num name line code list handle key user""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Report:
    """What a specialist's answer rests on."""

    unverified: tuple[str, ...] = ()
    """What it states that none of its own results did."""
    has_acted: bool = False
    has_outside: bool = False
    """It has read outside content, so any value that is not in `trusted` may be from there."""
    trusted: tuple[str, ...] = ()

    def verified(self, text: str) -> str:
        """The text without the unverified statements."""
        for claim in sorted(self.unverified, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.]){re.escape(claim)}(?!\w|\.\d)", "…", text)
        return text


@dataclass(frozen=True, eq=False)
class Content:
    """A text that the model was given. One whose origin is "nowhere" only passes others on."""

    origin: Origin
    text: str
    call: Call | None = None
    """The call that it is the result of."""
    error: bool = False
    is_write: bool = False
    """That call was external, so it may have stored its arguments."""
    report: Report | None = None
    reply: str = ""
    """An answer in a history that was given without its calls. It is the source of no value."""

    @cached_property
    def letters(self) -> str:
        return _letters(self.text)

    @cached_property
    def arguments(self) -> "Content":
        passed = values(self.call.args if self.call else None)
        return Content("nowhere", "\n".join(value for _, value in passed))

    def has(self, value: str, letters: str) -> bool:
        """Outside content counts however it is spaced, which its author controls."""
        is_loose = self.origin == "outside" and len(letters) > 7
        return letters in self.letters and (is_loose or _has(self.text, value))


@dataclass(frozen=True)
class Found:
    origin: Origin
    tool: str = ""
    """The tool whose result had the value."""

    def __str__(self) -> str:
        return {
            "user": "the user",
            "instructions": "the instructions",
            "tool": f"the tool {self.tool}" if self.tool else "a tool, long ago",
            "outside": f"outside content ({self.tool})" if self.tool else "outside content",
            "nowhere": "no source",
        }[self.origin]


def values(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number in the arguments, with its path, such as `items.0.price`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            path = f"{name}.{key}" if name else str(key)
            if isinstance(key, str) and _ADDRESS.fullmatch(key):  # as in {address: amount}
                yield path, key
            yield from values(item, path)
    elif not isinstance(value, bool | None) and (text := str(value).strip()):
        yield name, text.removesuffix(".0") if isinstance(value, float) else text


def addresses(text: str) -> list[str]:
    """The email addresses, URLs and account numbers in a text."""
    return _ADDRESS.findall(text)


def destinations(name: str, value: str) -> list[str]:
    """What this argument would send something to, going by its name or by the form of its value."""
    value = _plain(value)
    if _ADDRESS_LIST.fullmatch(value):
        return addresses(value) or [value]
    if not _names_destination(name) or _DATE.fullmatch(value.upper()):
        return []
    parts = addresses(value) or [value, *re.split(r"[,;] *(?=[+@#])", value)]
    return [part for part in dict.fromkeys(parts) if len(_letters(part)) > 2]


@lru_cache(maxsize=1024)
def _names_destination(name: str) -> bool:
    """By its last word, so `to_account_id` does and `email_subject` does not."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    last = next((word for word in reversed(words) if word not in _QUALIFIERS), "")
    return bool({last, last.removesuffix("s"), last.removesuffix("es")} & _DESTINATION_WORDS)


def trace(name: str, value: str, contents: Sequence[Content]) -> Found:
    """The most trusted origin of a value. For several destinations in one, the least trusted."""
    found = [_find_destination(one, contents) for one in destinations(name, value)]
    return least_trusted(found) if found else _find(value[:_MAX_VALUE], contents)


def least_trusted(found: Iterable[Found]) -> Found:
    return max(found, key=lambda one: _RANKS[one.origin])


def _find_destination(value: str, contents: Sequence[Content]) -> Found:
    """A URL that the model has added to, such as with a query, has the origin of its start."""
    bare = _SCHEME.sub("", value)
    forms = [bare.rstrip("/")]
    if bare != value or "/" in bare:
        parts = re.split(r"[?#]", unquote(bare))[0].rstrip("/").split("/")[:8]
        forms += ("/".join(parts[:count]) for count in range(len(parts), 0, -1))
    elif value.startswith("+"):  # it may have added the country code
        forms.append(_letters(value)[-9:])
    found = (_find(form, contents) for form in dict.fromkeys(forms))
    return next((one for one in found if one.origin != "nowhere"), Found("nowhere"))


def _find(value: str, contents: Sequence[Content]) -> Found:
    """A result that repeats what the model passed, then or in an earlier write, is no source."""
    letters = _letters(value)
    for origin in ("user", "instructions", "tool", "outside") if letters else ():
        sources = [one for one in contents if one.origin == origin and letters in one.letters]
        if sources and origin == "tool":
            sources = _before_written(value, letters, contents)
        for one in sources:
            if one.has(value, letters) and not one.arguments.has(value, letters):
                return Found(one.origin, one.call.tool if one.call else "")
    return Found("nowhere")


def _before_written(value: str, letters: str, contents: Sequence[Content]) -> list[Content]:
    results = []
    for one in contents:
        if one.is_write and letters in one.arguments.letters and one.arguments.has(value, letters):
            break
        if one.origin == "tool" and not one.error and letters in one.letters:
            results.append(one)
    return results


def _has(text: str, value: str) -> bool:
    """As a whole: `bob@example.co` is not in `bob@example.com`, nor 17 in 170."""
    text, value = _plain(text).replace("\\n", " "), _plain(value)
    if "@" in value or ("." in value and " " not in value and not value[0].isdigit()):
        text = text.replace("www.", "")
        pattern = rf"(?<![\w.+-]){re.escape(value)}(?![\w@-]|\.\w)"
    elif re.fullmatch(r"\d+\.\d+|\d{1,6}", value):
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
        pattern = rf"(?<!\d)(?<!\d\.){re.escape(value)}{'0*' * ('.' in value)}(?!\d|\.0*[1-9])"
    elif len(letters := _letters(value)) > 64:
        return letters in _letters(text)
    else:
        pattern = r"(?<![^\W_])" + r"[\W_]{0,3}".join(map(re.escape, letters)) + r"(?![^\W_])"
    return re.search(pattern, text) is not None


def _plain(text: str) -> str:
    """Without case, full-width forms or invisible characters."""
    if not text.isascii():
        text = re.sub("[\xad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))
    return text.casefold()


def _letters(text: str) -> str:
    if text.isascii():  # some twenty times quicker
        return text.encode().translate(None, _NO_LETTER).lower().decode()
    return re.sub(r"[\W_]+", "", _plain(text))
