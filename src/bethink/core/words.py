"""Split text into search terms, names and sentences."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer

# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff\u102b-\u103e"
"""Vowel signs and the like, which belong to a word though they are not letters."""
_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_QUALIFIER = re.compile(r"\s+\([^()]*\)$")
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"')\]”’]*\s+(?=[^\sa-z])|(?<=[。！？])|\n+")
_ABBREVIATED = re.compile(
    r"(?:\b[A-Z]|\b(?:Mrs?|Ms|Dr|St|Mt|No|Jr|Sr|Prof|vs|e\.g|i\.e|ca?))\.\s+$"
)
_STOP_WORDS = frozenset(
    """a about also an and are as at be been both but by can did do does for from had has have he
    her him his how i if in into is it its me my of on or s she that the their them there these
    they this to was we were what when where which who whom whose why will with would you
    your""".split()  # noqa: SIM905
)


@lru_cache(maxsize=100_000)
def _term(word: str) -> str:
    plain = unicodedata.normalize("NFKD", word.casefold())
    plain = "".join(letter for letter in plain if letter.isalnum())
    # A stemmer is stateful, so threads cannot share one.
    return "" if plain in _STOP_WORDS else snowballstemmer.stemmer("english").stemWord(plain)


def split(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text))


def terms(text: str) -> list[str]:
    """The stems of the words, without case, accents or stop words."""
    return [term for word in split(text) if (term := _term(word))]


def proper_terms(text: str) -> list[str]:
    """The terms of the capitalised words: mostly parts of names."""
    return [term for word in split(text) if word[0].isupper() and (term := _term(word))]


def name(title: str) -> str:
    """How running text would refer to a page: "Mercury (planet)" is "mercuri"."""
    return " ".join(terms(unqualified(title)))


def unqualified(title: str) -> str:
    return _QUALIFIER.sub("", title)


def sentences(text: str) -> list[str]:
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        tail = text[max(start, end.start() - 6) : end.end()]
        if "\n" in end[0] or not _ABBREVIATED.search(tail):
            found.append(text[start : end.end()])
            start = end.end()
    return [" ".join(words) for part in (*found, text[start:]) if (words := part.split())]
