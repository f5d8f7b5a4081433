"""Extracting the verdict from a judge's reply."""

import re
from collections.abc import Sequence

_MAX_LENGTH = 20_000  # characters, from the end
_SCALE = re.compile(r"(?<=\d)[ *]{0,3}(?:/|out of) ?\d+|\b\d+ ?(?:-|–|to) ?\d+\b")
_PARENTHETICAL = re.compile(r"\([^()]*[a-z][^()]*\)")
_HEADING = (
    r"(?:verdict|rating|score|answer|best(?: choice| one)?)(?: is|\W{0,3}:)\W{0,4}(?:choice )?"
)
_NEGATION = r"(?:\bnot|n[’']t|\bcannot|\bnever)(?: \w+){0,2}? \**"
_IDIOM = r"\b(?:make|to be) "


def verdict_in(reply: str, labels: Sequence[str]) -> list[str]:
    """At most one label: one alone on the last line, else a highlighted one, else the last.

    With two labels, negating one selects the other.
    """
    named = {label.lower(): label for label in labels}
    label = f"({'|'.join(map(_whole_word, sorted(named, key=len, reverse=True)))})"
    text = _PARENTHETICAL.sub(
        lambda aside: aside[0] * (aside[0][1:-1] in named), reply[-_MAX_LENGTH:].lower()
    )
    text = _SCALE.sub("", text) if all(map(str.isdecimal, labels)) else text
    denied = re.findall(_NEGATION + label, text)
    text = re.sub(f"(?:{_NEGATION}|{_IDIOM}){label}", "", text)
    for pattern in (
        rf"(?m)^\W{{0,6}}{label}\W*\Z",
        _HEADING + label,
        rf"\*\*{label}\W?\*\*",
        label,
    ):
        if found := re.findall(pattern, text):
            return [named[found[-1]]]
    if denied and len(named) == 2:
        return [named[other] for other in named if other != denied[-1]]
    return []


def _whole_word(label: str) -> str:
    before = r"(?<!\w)(?<!\d\.)" if label[0].isalnum() else ""
    return before + re.escape(label) + (r"(?!\w)" if label[-1].isalnum() else "")
