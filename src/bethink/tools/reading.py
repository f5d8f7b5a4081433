"""What the page-reading tools have in common: excerpts, and the `lookup` cursor."""

from collections.abc import Iterable, Sequence

from bethink.core import words
from bethink.core.errors import ToolError
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Source

NOTHING_OPEN = "No page is open. Search for one first."


def excerpt(sentences: Sequence[str], about: str, room: int) -> str:
    """The first sentence and those most relevant to `about`, in order, with gaps marked."""
    wanted = set(words.terms(about)) - set(words.terms(sentences[0]))
    by_relevance = sorted(
        range(1, len(sentences)), key=lambda i: -len(wanted.intersection(words.terms(sentences[i])))
    )
    kept, used = {0}, len(sentences[0])
    for index in by_relevance:
        if used + len(sentences[index]) < room:
            kept.add(index)
            used += len(sentences[index]) + 1
    parts = (s if i in kept else "…" for i, s in enumerate(sentences) if {i, i - 1} & kept)
    return " ".join(parts)[:room]


def open_page(context: Context, cursor: str, page: Json) -> None:
    context.world[cursor] = {"page": page}


def current_page(context: Context, cursor: str) -> Json:
    if cursor not in context.world:
        raise ToolError(NOTHING_OPEN)
    return context.world[cursor]["page"]


def next_matches(
    keyword: str, page: Iterable[tuple[str, Source]], context: Context, cursor: str
) -> Observation:
    """The next sentences of the open page that hold the keyword, as find-in-page would."""
    wanted, literal = set(words.terms(keyword)), keyword.strip().casefold()
    matches = [
        (sentence, source)
        for sentence, source in page
        if literal in sentence.casefold() or (wanted and wanted <= set(words.terms(sentence)))
    ]
    place = context.world[cursor]
    start = place["seen"] if place.get("keyword") == literal else 0
    shown = matches[start : start + max(1, context.room // 1000)]
    context.world[cursor] = {**place, "keyword": literal, "seen": start + len(shown)}
    if not shown:
        return Observation(f"This page has no {'more' if matches else 'sentence'} with that word.")
    lines = (
        f"({number} of {len(matches)}) {shorten(sentence, min(context.room, 900) - 20)}"
        for number, (sentence, _) in enumerate(shown, start + 1)
    )
    return Observation("\n".join(lines), tuple(dict.fromkeys(source for _, source in shown)))


def miss(similar: Sequence[str]) -> Observation:
    hint = f"Similar titles: {'; '.join(similar)}" if similar else "Try other words."
    return Observation(f"Nothing matches. {hint}")
