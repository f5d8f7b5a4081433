"""What the page-reading tools have in common: excerpts, and the `lookup` cursor."""

from collections.abc import Iterable, Sequence

from bethink.core.errors import ToolError
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Source
from bethink.retrieval.terms import is_english, query_terms, terms
from bethink.retrieval.vocabulary import Vocabulary
from bethink.tools.documents import lines

NOTHING_OPEN = "No page is open. Search for one first."


def excerpt(sentences: Sequence[str], about: str, room: int) -> str:
    """The first sentence and those most relevant to `about`, in order, with gaps marked.

    A table row brings its header, and a line of code the lines that enclose it.
    """
    held = [set(terms(sentence)) for sentence in sentences]
    wanted = set().union(*_forms(about, sentences)) - held[0]
    parents = lines.parents(sentences)
    kept, used = {0}, len(sentences[0])
    for index in sorted(range(1, len(sentences)), key=lambda i: -len(wanted & held[i])):
        added = {index, *lines.ancestors(parents, index)} - kept
        # Short preformatted lines leave many gaps, whose marks must fit too.
        length = sum(len(sentences[i]) + 1 + sentences[i].startswith("\t") for i in added)
        if used + length <= room:
            kept |= added
            used += length
    parts = (s if i in kept else "…" for i, s in enumerate(sentences) if {i, i - 1} & kept)
    return lines.join(parts)[:room]


def _forms(query: str, sentences: Sequence[str]) -> list[set[str]]:
    """Each term of the query, with its variants in these sentences."""
    text = " ".join(sentences)
    vocabulary = Vocabulary([] if is_english(text) else terms(text))
    return [{term, *vocabulary.variants(term)} for term in set(query_terms(query))]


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
    page, literal = list(page), keyword.strip().casefold()
    wanted = _forms(keyword, [sentence for sentence, _ in page])

    def has_words(sentence: str) -> bool:
        held = set(terms(sentence))
        return bool(wanted) and all(forms & held for forms in wanted)

    matches = [
        (sentence, source)
        for sentence, source in page
        if literal in sentence.casefold() or has_words(sentence)
    ]
    place = context.world[cursor]
    start = place["seen"] if place.get("keyword") == literal else 0
    shown = matches[start : start + max(1, context.room // 1000)]
    context.world[cursor] = {**place, "keyword": literal, "seen": start + len(shown)}
    if not shown:
        return Observation(f"This page has no {'more' if matches else 'sentence'} with that word.")
    numbered = (
        f"({number} of {len(matches)}) {shorten(sentence, min(context.room, 900) - 20)}"
        for number, (sentence, _) in enumerate(shown, start + 1)
    )
    return Observation("\n".join(numbered), tuple(dict.fromkeys(source for _, source in shown)))


def miss(similar: Sequence[str]) -> Observation:
    hint = f"Similar titles: {'; '.join(similar)}" if similar else "Try other words."
    return Observation(f"Nothing matches. {hint}")
