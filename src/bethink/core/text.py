"""Measuring and cutting text."""

import re
import string

_DENSE = re.compile(r"[^A-Za-z ]")
_NUMBERED = re.compile(r"[#* ]{0,8}(?:step |item )?(\d{1,3})[.):](?!\d)(.*)", re.I)
_BOLD = re.compile(r"^\*\*|(?<![\w)])\*\*(?=\w)|(?<=[^\s*])\*\*(?![\w(])")
_BULLETED = re.compile(r"()[-*•] (.*)")


def estimate_tokens(text: str) -> int:
    """Errs high: digits, signs and other scripts often take a token each."""
    dense = len(_DENSE.findall(text))
    return dense + (len(text) - dense) // 4 + 1


def shorten(text: str, length: int) -> str:
    """On one line, and at most this long."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length and len(text) <= length * 4 else line[: length - 1] + "…"


def ends(text: str, length: int) -> str:
    """At most about this long, by leaving out the middle."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]} […] {text[len(text) - half :]}"


def listed(text: str) -> list[tuple[int | None, str]]:
    """The items of a numbered list, or failing that of a bulleted one, each on one line.

    Lines that are indented further than an item belong to it.
    """
    for pattern in (_NUMBERED, _BULLETED):
        items: list[tuple[int | None, str]] = []
        margin = None
        for line in filter(str.strip, text.splitlines()):
            indent = len(line) - len(line.lstrip())
            if margin is not None and indent > margin + 1:
                items[-1] = items[-1][0], f"{items[-1][1]} {line.strip()}"
            elif found := pattern.match(line.strip()):
                margin = indent
                items.append((int(found[1]) if found[1] else None, found[2]))
        if items := [(n, item) for n, raw in items if (item := _BOLD.sub("", raw).strip())]:
            return items
    return []


def normal_answer(text: str) -> str:
    """Without case, punctuation or articles, as HotpotQA's own scoring has it."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", bare).split())
