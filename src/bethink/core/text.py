"""Measuring and cutting text."""

import re
import string
from collections.abc import Sequence

_SPARSE = f"{string.ascii_letters} ".encode()


def estimate_tokens(text: str) -> int:
    """Errs high: digits, signs and other scripts often take a token each."""
    dense = len(text.encode("ascii", "replace").translate(None, _SPARSE))
    return dense + (len(text) - dense) // 4 + 1


def shorten(text: str, length: int) -> str:
    """On one line, and at most this long."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 1] + "…"


def ends(text: str, length: int) -> str:
    """At most about this long, by leaving out the middle."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]} […] {text[len(text) - half :]}"


def shared_start(*texts: Sequence[object]) -> int:
    """For how many letters, or tokens, they all begin alike."""
    differences = (len(set(column)) > 1 for column in zip(*texts, strict=False))
    return next((at for at, differs in enumerate(differences) if differs), min(map(len, texts)))


def with_returns(text: str, place: int) -> int:
    """Where a place in the text with its CRLFs made LFs is in the text itself."""
    for line_end in re.finditer("\r\n", text):
        if line_end.start() >= place:
            break
        place += 1
    return place


def normal_answer(text: str) -> str:
    """Without case, punctuation or articles, as HotpotQA's own scoring has it."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", bare).split())
