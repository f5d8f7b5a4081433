"""Picking out of a text the things that could be looked up: quotes, addresses, names, numbers."""

import json
import re
from collections.abc import Iterator

from bethink.core.events import Claim

LONGEST = 20_000  # characters of an answer that are looked at

_CODE = re.compile(r"```.*?(?:```|\Z)", re.S)
_LAYOUT = re.compile(
    r"""^[ \t]*\#+[ \t].* | ^\|.*\n(?=\|[ :]*-) | ^\*\*[^*\n]+\*\*[ \t]*\n(?=\s*\S)  # headings
    | \*\*[^*\n]{1,40}(?::\*\*|\*\*:)  # a label
    | ^[ \t>]*(?:\d{1,2}[.)]|[-*•])[ \t]+ | \(\d\)
    | \b(?:Step|Option|Part)[ ](?:\d{1,2}|[A-Z])\b | \b[A-Z]\d\b  # a grade, such as P2""",
    re.M | re.X,
)
_WHOLES = re.compile(
    r"""(?P<url>(?:https?://|www\.)[^\s<>"'`\]]+|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+)
    |(?P<citation>\b10\.\d{4,9}/[^\s"]+|\barXiv:\s?\d{4}\.\d{4,5}
        |\b[A-Z][\w-]+\ et\ al\.,?\ \(?\d{4}\)?|\([A-Z][\w-]+(?:\ (?:&|and)\ [A-Z][\w-]+)?,\ \d{4}\)
        |\[\d{1,3}\])
    |(?P<date>\b\d{4}-\d\d-\d\d\b)
    |(?<!\w)["“«](?P<quote>[^"“”«»\n]{3,600})["”»]""",
    re.X,
)
NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d{1,30}(?:\.\d{1,30})?)"
    r"(?:[ -]?(?P<scale>thousand|million|billion|trillion|bn|(?<=\d)[kKMB])\b|(?P<percent> ?%))?"
)
_WORD = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+)*")
_JOINS = re.compile(r"[ ](?:(?:of|the|de|del|der|van|von|la|le|da|di|du|bin|al)[ ])*")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:|]|\n)[\s*_(\"“]*\Z")
_LINE_END = re.compile(r"[ *_]*(?:\n|\Z)")
_NO_NAME = frozenset(
    """a about according after all also although an and answer are as at based because before
    both but by can could did do does done during error false for from had has have he hello her
    here hi his how however i if in is it its let my neither no none not note nothing ok okay on
    once only or our please result she since so sorry source sources success sure thank thanks
    that the their then there therefore these they this those to today true unable unfortunately
    unknown was we were what when where which while who why will with would yes you
    your mr mrs ms dr am pm tl us usd eur gbp utc id pdf csv json url api faq""".split()  # noqa: SIM905
)


def statements(answer: str) -> list[Claim]:
    """Each once. What is part of an address, a citation or a quote is not listed again."""
    text = _LAYOUT.sub("\n", _CODE.sub("\n", answer[:LONGEST]))
    found = [_whole(match) for match in _WHOLES.finditer(text)]
    rest = _WHOLES.sub(" ~ ", text)
    found += (Claim("name", name) for name in names(rest))
    found += (Claim("number", number[0]) for number in NUMBER.finditer(rest))
    return list(dict.fromkeys(found))


def without_json(answer: str) -> str:
    """Of a typed answer, only the values: its keys and quotation marks claim nothing."""

    def values(value: object) -> Iterator[str]:
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from values(inner)
        elif not isinstance(value, bool | None):
            yield str(value)

    try:
        return "\n".join(values(json.loads(answer))) if answer[:1] in "{[" else answer
    except (ValueError, RecursionError):
        return answer


def _whole(match: re.Match[str]) -> Claim:
    if match["quote"]:
        return Claim("quote", match["quote"])
    if match["date"]:
        return Claim("number", match["date"])
    text = match[0].rstrip(".,;:!?*")
    if text.count(")") > text.count("("):
        text = text.removesuffix(")")
    return Claim("url" if match["url"] else "citation", text)


def names(text: str) -> Iterator[str]:
    """Runs of capitalised words. One that only opens a sentence is not taken for a name."""
    is_phrase = len(text.split(maxsplit=4)) <= 3 and not re.search("[:~\n]", text)
    for run in _capitalised_runs(text):
        opens = _SENTENCE_START.search(text, max(run[0].start() - 8, 0), run[0].start())
        while run and re.split("['’]", run[0][0].lower())[0] in _NO_NAME:
            run, opens = run[1:], None
        if opens and len(run) == 1:
            stands_alone = is_phrase or _LINE_END.match(text, run[0].end())
            if not stands_alone or run[0][0].endswith(("ed", "ing")):
                continue
        if run and len(name := text[run[0].start() : run[-1].end()]) > 1:
            yield re.sub(r"['’]s$", "", name)


def _capitalised_runs(text: str) -> Iterator[list[re.Match[str]]]:
    run: list[re.Match[str]] = []
    for word in _WORD.finditer(text):
        if word[0][0].isupper():
            after_initial = run and len(run[-1][0]) == 1 and text[run[-1].end()] == "."
            if run and not _JOINS.fullmatch(
                text, run[-1].end() + bool(after_initial), word.start()
            ):
                yield run
                run = []
            run.append(word)
    if run:
        yield run
