"""Reading numbers, dates and times so that two ways of writing one can be compared."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_SCALES = {
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "trillion": 12,
    "k": 3,
    "m": 6,
    "b": 9,
    "bn": 9,
}
NUMBER = re.compile(
    r"""(?P<sign>(?<![^\s(:\[,="])[-−][$€£]?)?
    (?P<digits>[1-9]\d{0,2}(?:
        (?:,\d\d)*(?:,\d{3})+(?!\d)(?:\.\d+)?  # 1,234.5 and 1,23,456
        | (?:[.\ \u00a0\u202f]\d{3})+,\d{1,2}(?!\d) | (?:\.\d{3}){2,}(?!\d)  # 1.234,5
        | (?:['’\u00a0\u202f]\d{3})+(?!\d)(?:\.\d+)?)
      | (?<![\d,])\d{1,9},\d{1,2}(?![\d,]) | \d{1,30}(?:\.\d{1,30})?)
    (?:[ -]?(?P<scale>thousand|million|billion|trillion|bn|(?<=\d)[kKMB])\b|(?P<percent>\ ?%))?""",
    re.X,
)
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "none first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_OTHER_WORDS = {word: value for value, word in enumerate(_ORDINALS.split())}
_OTHER_WORDS |= {"both": 2, "twice": 2, "dozen": 12}
_WORD = "|".join(sorted(_WORDS, key=len, reverse=True))
SPELLED = re.compile(
    rf"\b(?:{_WORD})\b(?:(?:[ -]|(?<=hundred) and )(?:{_WORD}|hundred|thousand|[mb]illion)\b)*",
    re.I,
)

MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(f"{name[:3].title()}(?:{name[3:]})?" for name in MONTHS.split()) + "|Sept"
_DAY = r"[0-3]?\d(?![\d:]|[.,]\d)"
DATE = re.compile(
    rf"""(?<!\d)(?P<y1>\d{{4}})[-/](?P<m1>\d\d)[-/](?P<d1>\d\d)(?!\d)
    | \b(?P<m2>{_MONTH})\.?\ (?P<d2>{_DAY})(?:st|nd|rd|th)?\b(?:,?\ (?P<y2>\d{{4}})\b)?
    | \b(?P<d3>{_DAY})(?:st|nd|rd|th|\.)?\ (?:of\ )?(?P<m3>{_MONTH})\b(?:,?\ (?P<y3>\d{{4}})\b)?
    | (?<![\d.])(?P<d4>[0-3]?\d)[/.](?P<m4>[0-3]?\d)[/.](?P<y4>\d{{4}})\b""",
    re.X,
)
TIME = re.compile(
    r"(?<![\d:.])(?P<hour>[0-2]?\d)(?::(?P<minute>[0-5]\d)(?::[0-5]\d)?|(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?",
    re.I,
)

# The size of each unit, in the smallest of its kind. Sizes of data have two conventions.
_UNITS: list[dict[str, tuple[float, ...]]] = [
    {"bytes?|size": (1,), "ki?b": (1e3, 2**10), "mi?b": (1e6, 2**20), "gi?b": (1e9, 2**30)}
    | {"ti?b": (1e12, 2**40)},
    {"ms|millis(?:econds?)?": (1,), "s|sec(?:ond)?s?": (1e3,), "min(?:ute)?s?": (6e4,)}
    | {"h|hrs?|hours?": (3.6e6,), "days?": (8.64e7,), "weeks?": (6.048e8,)},
    {"mm": (1,), "cm": (10,), "m|met(?:er|re)s?": (1e3,), "km|kilomet(?:er|re)s?": (1e6,)}
    | {"inch(?:es)?": (25.4,), "ft|feet": (304.8,), "mi|miles?": (1_609_344,)},
    {
        "g|grams?": (1,),
        "kg|kilo(?:gram)?s?": (1e3,),
        "oz|ounces?": (28.3495,),
        "lbs?|pounds?": (453.592,),
    },
    {"ml": (1,), "l|lit(?:er|re)s?": (1e3,), "gal(?:lon)?s?": (3785.41,)},
]


class Quantity(NamedTuple):
    value: float
    tolerance: float
    """Half of the last digit that it is written with."""

    def times(self, factor: float) -> "Quantity":
        return Quantity(self.value * factor, self.tolerance * factor)


def readings(number: re.Match[str]) -> list[Quantity]:
    """The likeliest first: 1.234 is a thousand times as much in much of Europe."""
    digits = re.sub(r"[ '’\u00a0\u202f]", "", number["digits"])
    if re.search(r",\d{1,2}$", digits) or digits.count(".") > 1:
        forms = [digits.replace(".", "").replace(",", ".")]
    else:
        forms = [digits.replace(",", "")]
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
            forms.append(digits.replace(".", ""))
    scale = 10.0 ** _SCALES.get((number["scale"] or "").lower(), 0)
    sign = -1 if number["sign"] else 1
    return [
        Quantity(sign * float(f), 0.5 / 10 ** len(f.partition(".")[2])).times(scale) for f in forms
    ]


def spelled(text: str) -> Quantity:
    """Of a match of `SPELLED`."""
    total, group, scale = 0.0, 0.0, 1.0
    for word in re.findall(r"[a-z]+", text.lower()):
        scale = 10.0 ** _SCALES.get(word, 0)
        if word in _SCALES:
            total, group = total + group * scale, 0
        else:
            group = group * 100 if word == "hundred" else group + _WORDS.get(word, 0)
    return Quantity(total + group, scale / 2)


def in_words(text: str, words: set[str]) -> Iterator[float]:
    """`words` are those of the text, in lower case."""
    yield from (value for word, value in (_WORDS | _OTHER_WORDS).items() if word in words)
    if not words.isdisjoint(_WORDS):
        yield from (spelled(one).value for one in SPELLED.findall(text))


@lru_cache(maxsize=1024)
def dates(text: str) -> list[tuple[int, int, int]]:
    """As year (0 if it has none), month and day. 03/05/2026 has two readings."""
    if not (date := DATE.fullmatch(text)):
        return []
    parts = {name[0]: text for name, text in date.groupdict().items() if text}
    names = [name[:3] for name in MONTHS.split()]
    month = int(parts["m"]) if parts["m"].isdigit() else names.index(parts["m"][:3].lower()) + 1
    year, day = int(parts.get("y", 0)), int(parts["d"])
    return [(year, month, day), *[(year, day, month)] * bool(date["d4"])]


@lru_cache(maxsize=1024)
def minutes(text: str) -> set[int]:
    """Since midnight. 2:30 has two readings."""
    if not (time := TIME.fullmatch(text)):
        return set()
    hour, minute = int(time["hour"]), int(time["minute"] or 0)
    if time["half"]:
        hours = {hour % 12 + 12 * (time["half"].lower() == "p")}
    else:
        hours = {hour} if time["hour"][0] == "0" or hour > 12 else {hour, (hour + 12) % 24}
    return {60 * one + minute for one in hours}


def conversions(quantity: Quantity, after: str) -> Iterator[tuple[str, Quantity]]:
    """In the other units of the one that follows it, each with a pattern for that unit's name."""
    unit = re.match(r"[ -]?°? ?([a-z]+)", after.lower())
    name, (value, tolerance) = unit[1] if unit else "", quantity
    if name in ("f", "fahrenheit"):
        yield "c|celsius|temp(?:erature)?", Quantity((value - 32) / 1.8, tolerance / 1.8)
    if name in ("c", "celsius"):
        yield "f|fahrenheit|temp(?:erature)?", Quantity(value * 1.8 + 32, tolerance * 1.8)
    yield from ((names, quantity.times(factor)) for names, factor in _factors(name))


@lru_cache(maxsize=1024)
def _factors(unit: str) -> list[tuple[str, float]]:
    found = []
    for kind in _UNITS:
        own = [size for names in kind if re.fullmatch(names, unit) for size in kind[names]]
        found += [(names, a / b) for a in own for names in kind for b in kind[names] if a != b]
    return found
