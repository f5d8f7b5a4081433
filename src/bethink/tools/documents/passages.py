"""Split a page into the passages that are indexed and shown."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from bethink.core import words
from bethink.core.messages import digest, encodable
from bethink.retrieval import terms
from bethink.tools.documents import lines
from bethink.tools.documents.formats import Page

PASSAGE_LENGTH = 1000
_MAX_CONTEXT = 600  # characters of table header or enclosing code that a passage repeats
_PIECE = re.compile(r".{1,600}(?:\s|$)|.{600}")


@dataclass(frozen=True)
class Passage:
    key: str
    """A digest of the content, so it is stable when other passages change."""
    file: str
    place: str
    title: str
    text: str
    """A sentence, or a preformatted line, on each line."""
    name: str
    title_terms: str
    text_terms: str
    is_english: bool

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each term occurs. One in the title counts twice."""
        return Counter(self.text_terms.split() + self.title_terms.split() * 2)


def passages(file: str, page: Page) -> Iterator[Passage]:
    title = " ".join(encodable(page.title).split())[:200]
    name, title_terms = terms.name(title), " ".join(terms.terms(title))
    for text in _split(encodable(page.text)):
        key, text_terms = digest(file, title, text), " ".join(terms.terms(text))
        place, is_english = encodable(page.place), terms.is_english(text)
        yield Passage(key, file, place, title, text, name, title_terms, text_terms, is_english)


def _split(text: str) -> Iterator[str]:
    """A passage ends at a heading, and at the end of a paragraph if it can."""
    paragraphs = text.split("\n")
    parents = lines.parents(paragraphs)
    current: list[str] = []
    length = 0
    for at, paragraph in enumerate(paragraphs):
        starts_anew = paragraph.startswith("#") or length + len(paragraph) > PASSAGE_LENGTH
        for number, part in enumerate(_parts(paragraph)):
            if length + len(part) > PASSAGE_LENGTH or (
                number == 0 and starts_anew and length > 150
            ):
                yield "\n".join(current)
                current = [paragraphs[i] for i in lines.ancestors(parents, at)]
                while (length := sum(map(len, current))) > _MAX_CONTEXT:
                    del current[0]
            current.append(part)
            length += len(part) + 1
    if current:
        yield "\n".join(current)


def _parts(paragraph: str) -> list[str]:
    if paragraph.startswith("\t"):
        return [f"\t{piece.rstrip()}" for piece in _PIECE.findall(paragraph[1:]) if piece.strip()]
    return [piece.strip() for one in words.sentences(paragraph) for piece in _PIECE.findall(one)]
