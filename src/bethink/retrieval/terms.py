"""Search terms for text in any language. A word's script chooses its stemmer."""

import re
import unicodedata
from functools import lru_cache

import snowballstemmer

from bethink.core import words

_HANGUL = "\uac00-\ud7a3"
_WORD = re.compile(
    rf"[{words.UNSPACED}]|[{_HANGUL}]+|(?:[^\W_{words.UNSPACED}{_HANGUL}]|[{words.MARKS}])+"
)
_STEMMERS = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}
# Articles, conjunctions and prepositions are written as part of an Arabic word. Snowball's
# stemmer is not used, because it gives a noun and its plural different stems.
_ARABIC_PREFIX = re.compile(r"^(?:[وف]?[بك]?ال|و?لل)(?=..)|^[وب](?=....)")
_ARABIC_SUFFIX = re.compile(r"(?<=...)(?:ات|ان|ون|ين|يه|ت?(?:ها|هم|كم|نا|ه|ي|ك)|ا)$")
_ENGLISH = re.compile(r"\b(?:the|and|of|with|that|from|this|by|you|it|have|has)\b", re.I)


def terms(text: str) -> list[str]:
    """The stems of the words. A stop word counts only in capitals, as in "IT"."""
    return [term for word in _split(text) for term in _terms(word)]


def query_terms(query: str) -> list[str]:
    """A query of one stop word, such as "it", can only mean the acronym."""
    return terms(query) or (terms(query.upper()) if len(_split(query)) == 1 else [])


def proper_terms(text: str) -> list[str]:
    """The terms of the capitalised words: mostly parts of names."""
    return [term for word in _split(text) if word[0].isupper() for term in _terms(word)]


def name(title: str) -> str:
    """How running text would refer to a page: "Mercury (planet)" is "mercuri"."""
    return " ".join(terms(words.unqualified(title)))


def is_english(text: str) -> bool:
    """Whether the text is evidently English, by its function words."""
    return len(_ENGLISH.findall(text)) > text.count(" ") / 40


def _split(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text))


@lru_cache(maxsize=100_000)
def _terms(word: str) -> tuple[str, ...]:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "HANGUL":  # particles are suffixes, and a noun may be a single syllable
        return (word[0], *(word[at : at + 2] for at in range(len(word) - 1)))
    if script in _STEMMERS:
        plain = word.casefold().replace("ё", "е").replace("\u0301", "")
        return (snowballstemmer.stemmer(_STEMMERS[script]).stemWord(plain) or plain,)
    if script == "ARABIC":
        plain = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word)))
        plain = plain.translate(str.maketrans("ةى", "هي", "ـ"))
        return tuple(_ARABIC_SUFFIX.sub("", _ARABIC_PREFIX.sub("", plain)).split())
    is_acronym = len(word) > 1 and word.isascii() and word.isupper()
    letters = "".join(filter(str.isalnum, word))
    return tuple(words.terms(letters) or [word.lower()] * is_acronym)
