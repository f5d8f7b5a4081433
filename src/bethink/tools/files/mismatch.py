"""Messages that help a model correct an edit whose passage does not match."""

import difflib
import re
from collections import Counter, defaultdict
from itertools import islice

_LINE_NUMBER = re.compile(r"^ *\d+\t", re.M)
_MAX_SHOWN = 40  # lines
_MAX_WIDTH = 300  # characters of a line
_MAX_COMPARED = 20_000  # lines
_MAX_PLACES = 10


def not_found(text: str, old: str) -> str:
    problem = "`old` is not in the file."
    if (bare := _LINE_NUMBER.sub("", old)) and bare in text:
        return f"{problem} Leave out the line numbers."
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    if (start := _closest(lines, wanted)) is None:
        return f"{problem} Nothing like it is either: read the file again."
    passage = lines[start : start + len(wanted)]
    if "".join("".join(wanted).split()) in "".join("".join(passage).split()):
        problem += " It differs only in spaces, tabs or line breaks."
    numbered = enumerate(passage[:_MAX_SHOWN], start + 1)
    shown = "\n".join(f"{number}\t{line[:_MAX_WIDTH]}" for number, line in numbered)
    return f"{problem} The closest passage, with line numbers, is:\n{shown}"


def ambiguous(text: str, old: str) -> str:
    places = [text.find(old)]
    while len(places) < _MAX_PLACES and (place := text.find(old, places[-1] + 1)) >= 0:
        places.append(place)
    lines = ", ".join(str(text.count("\n", 0, place) + 1) for place in places)
    return (
        f"`old` is in the file more than once, at lines {lines}. Give more of the text around it."
    )


def _closest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the passage most probably starts. Each of its lines votes, by its length."""
    places = defaultdict[str, list[int]](list)
    for number, line in enumerate(lines):
        places[_normalized(line)].append(number)
    keys = [_normalized(line) for line in wanted[:_MAX_SHOWN]]
    longest = keys.index(max(keys, key=len))
    similar = difflib.get_close_matches(keys[longest], list(islice(places, _MAX_COMPARED)), n=1)
    keys[longest] = next(iter(similar), keys[longest])
    votes = Counter[int]()
    for offset, key in enumerate(keys):
        for number in places[key] if key else ():
            votes[max(number - offset, 0)] += len(key)
    return votes.most_common(1)[0][0] if votes else None


def _normalized(line: str) -> str:
    return " ".join(line[:_MAX_WIDTH].split())
