"""Where in its observations the claims of an answer are, so that a link can land on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink import Observation, Result
from bethink.core.events import Claim
from bethink.core.text import ends, shorten
from bethink.report import markdown

MAX_PLACES = 8  # steps that are linked for each claim
MAX_ANSWER = 100_000  # characters
_CONTEXT = 120  # characters on each side of an excerpt


class Span(NamedTuple):
    start: int
    end: int
    anchor: str


class Evidence:
    def __init__(self, result: Result, prefix: str = "") -> None:
        self._result, self._prefix = result, prefix
        self._anchors: dict[tuple[Claim, int], str] = {}
        self._spans: dict[int, list[Span]] = defaultdict(list)
        self.unlocated = set[int]()
        """The steps that support a claim in other words, so that there is nothing to mark."""
        for claim in result.claims:
            for step in claim.steps[:MAX_PLACES]:
                if 0 < step <= len(result.steps):
                    self._locate(claim, step)

    def _locate(self, claim: Claim, number: int) -> None:
        step, pattern = self._result.steps[number - 1], _pattern([claim.text])
        for seen in (*step.observations, *(inner.observation for inner in step.inner)):
            if pattern and (found := pattern.search(seen.text)):
                spans, (start, end) = self._spans[id(seen)], found.span()
                span = next((one for one in spans if one.start < end and start < one.end), None)
                if span is None:
                    anchor = f"{self._prefix}evidence-{len(self._anchors) + 1}"
                    spans.append(span := Span(start, end, anchor))
                self._anchors[claim, number] = span.anchor
                return
        self.unlocated.add(number)

    def spans_in(self, observation: Observation) -> list[Span]:
        return sorted(self._spans.get(id(observation), ()))

    def answer(self) -> Node:
        """As Markdown, with each claim linked to its evidence or marked as having none."""
        claims = {claim.text.casefold(): claim for claim in self._result.claims}
        pattern = _pattern(claim.text for claim in self._result.claims)

        def linked(text: str) -> Node:
            claim = claims.get(text.casefold())
            if claim and (step := next((step for step in claim.steps if step > 0), None)):
                return h.a(".evidence", href=self._href(claim, step))[text, h.sup[step]]
            is_unfounded = claim and not claim.steps
            return h.span(".unfounded", title=str(claim))[text] if is_unfounded else text

        def decorate(text: str) -> Markup:
            parts = enumerate(pattern.split(text) if pattern else [text])
            return Markup(h.fragment[(linked(part) if n % 2 else part for n, part in parts)])

        html = markdown.render(ends(self._result.answer or "", MAX_ANSWER), decorate)
        return h.div(".answer.reply", dir="auto")[html]

    def claims(self) -> Node:
        def support(claim: Claim) -> Node:
            if not claim.steps:
                return h.li(".bad")[str(claim)]
            places = (
                [", " * bool(n), place(claim, step)]
                for n, step in enumerate(claim.steps[:MAX_PLACES])
            )
            return h.li[h.q[shorten(claim.text, 100)], " is in ", places]

        def place(claim: Claim, step: int) -> Node:
            if step <= 0:
                return "the task or an earlier turn"
            return h.a(href=self._href(claim, step))[f"step {step}"]

        return bool(self._result.claims) and h.ul(".claims")[map(support, self._result.claims)]

    def _href(self, claim: Claim, step: int) -> str:
        return f"#{self._anchors.get((claim, step), f'{self._prefix}step-{step}')}"


def marked(text: str, spans: Sequence[Span], start: int, end: int) -> Node:
    """This part of the text, with the spans that lie in it marked."""
    parts: list[Node] = []
    for span in (span for span in spans if start <= span.start and span.end <= end):
        parts += [text[start : span.start], h.mark(id=span.anchor)[text[span.start : span.end]]]
        start = span.end
    return [*parts, text[start:end]]


def excerpts(text: str, spans: Sequence[Span]) -> Iterator[Node]:
    """The text around the spans. Those that are close together share one excerpt."""
    ranges: list[tuple[int, int]] = []
    for span in spans:
        start = max(span.start - _CONTEXT, 0)
        if ranges and start <= ranges[-1][1]:
            start = ranges.pop()[0]
        ranges.append((start, span.end + _CONTEXT))
    for start, end in ranges:
        yield h.pre(".excerpt")["… ", marked(text, spans, start, end), " …" * (end < len(text))]


def _pattern(phrases: Iterable[str]) -> re.Pattern[str] | None:
    """Splitting by it makes every second part one of the phrases."""
    any_of = "|".join(map(re.escape, sorted(filter(None, phrases), key=len, reverse=True)))
    return re.compile(rf"(?<!\w)({any_of})(?!\w)", re.I) if any_of else None
