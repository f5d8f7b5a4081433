"""A run's steps as an HTML timeline."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink import Call, Observation
from bethink.core import events
from bethink.core.events import Event
from bethink.core.text import shorten
from bethink.evals import thoughts
from bethink.report import formatting, page
from bethink.runtime.result import Result, Turn, begins_step

_PREVIEW = 700  # characters shown before a text is expanded
_MAX_CHARS, _MIN_CHARS = 4_000_000, 2000  # for the whole page, and for any one text
_CONTEXT_STEPS = 75  # steps
_MAX_FILES = 20  # for each call
_LINE = Markup(  # a template, for speed; it escapes what is put in it
    '<li id="step-{step}" class="brief {tone}">'
    '<a class="stop" href="{to}#step-{step}">Step {step}</a>{reply}</li>'
)
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class Timeline:
    result: Result
    bad_step: int | None
    prefix: str
    """For anchor ids, since a page may hold several runs."""
    is_served: bool
    max_chars: int = _MAX_CHARS
    around: int = 0

    def render(self) -> Node:
        before, *groups = _by_step(self.result.trace)
        warnings, lead = thoughts.inconsistent_steps(self.result), list(self._rows(before, None))
        steps, expanded = zip(self.result.steps, groups, strict=True), self._expanded_steps()
        return h.ol(".timeline")[
            lead and h.li(".step")[h.div(".rows")[lead]],
            (
                self._step(turn, group, warnings.get(turn.number))
                if not self.is_served or turn.number in expanded
                else self._line(turn)
                for turn, group in steps
            ),
        ]

    def _expanded_steps(self) -> set[int]:
        """The first and last steps, and those that affect the outcome. Others get one line."""
        anchors = (0, len(self.result.steps), self.bad_step or 0, self.around)
        near = {
            step
            for index in anchors
            for step in range(index - _CONTEXT_STEPS, index + _CONTEXT_STEPS + 1)
        }
        return near | {step for claim in self.result.claims for step in claim.steps[:8]}

    def _line(self, turn: Turn) -> Node:
        return _LINE.format(
            step=turn.number,
            tone="bad" * any(observation.error for observation in turn.observations),
            to=page.url("/run", id=self.result.id, around=turn.number),
            reply=shorten("; ".join(map(str, turn.calls)) or turn.reply, 110),
        )

    def _step(self, turn: Turn, group: Sequence[Event], warning: str | None) -> Node:
        anchor, is_bad = f"{self.prefix}step-{turn.number}", turn.number == self.bad_step
        return h.li(id=anchor, class_=["step", {"culprit": is_bad}])[
            h.h3[
                page.nav_link(f"#{anchor}", f"Step {turn.number}"),
                is_bad and h.span(".pill.bad")["first bad step"],
                h.small[f"{formatting.tokens(turn.usage)} · {turn.seconds:.1f} s"],
            ],
            h.div(".rows")[
                self._rows(group, turn),
                warning and _row("Doubt", f"The action does not follow: {warning}", "warn"),
                bool(turn.reply and turn.calls)
                and _row("", self._collapsed("Raw reply", turn.reply)),
            ],
        ]

    def _rows(self, group: Sequence[Event], turn: Turn | None) -> Iterator[Node]:
        observed = [event for event in group if isinstance(event, events.Observed)]
        ended = {one.call.key for one in observed}
        has_calls = any(isinstance(e, events.Called | events.Question) for e in group) or observed
        thinking = [event for event in group if isinstance(event, events.Thought)]
        yield from (_row("Thought", self._text(one.text), "thought") for one in thinking)
        if turn and turn.reply and not has_calls:
            reply = turn.reply.rpartition("\nAnswer:")[2] if thinking else turn.reply
            yield _row("Reply", self._text(reply.removeprefix("Answer:").strip()))
        for event in group:
            if isinstance(event, events.Observed):
                numbered = enumerate(turn.observations if turn else ())
                index = next(n for n, one in numbered if one is event.observation)
                yield _action(event.call)
                yield self._observation(event.observation, turn.number if turn else 0, index)
            elif isinstance(event, events.Called) and event.call.key not in ended:
                yield [_action(event.call), _row("", "It has no outcome yet.", "warn")]
            else:
                yield from (
                    _row(label, self._text(text), kind)
                    for label, text, kind in formatting.describe(event)
                )

    def _observation(self, observation: Observation, step: int, index: int) -> Node:
        claims = [claim.text for claim in self.result.claims if step in claim.steps]
        raw_url = self.is_served and page.url("/raw", id=self.result.id, step=step, call=index)
        images = (image for image in observation.images if image.media_type in _IMAGES)
        body = [
            self._text(observation.text, claims, raw_url or ""),
            (h.img(src=image.url, alt="What the tool showed") for image in images),
            (h.div(".quiet")[f"Wrote {path}"] for path in observation.files[:_MAX_FILES]),
            (h.div(".quiet")[f"{one.title} · {one.location}"] for one in observation.sources),
        ]
        return _row("Observation", body, "bad" if observation.error else "seen")

    def _text(self, text: str, claims: Sequence[str] = (), raw_url: str = "") -> Node:
        if len(text) <= _PREVIEW:
            return h.pre[highlight(text, claims)]
        limit = max(self.max_chars // max(len(self.result.steps), 1), _MIN_CHARS)
        remaining = f"{len(text) - limit:,} more characters are in the journal"
        rest = h.pre[highlight(text[_PREVIEW:limit], claims)]
        holds_evidence = any(claim in text[_PREVIEW:limit] for claim in claims) and len(text) < 5000
        return [
            h.pre[highlight(text[:_PREVIEW], claims)],
            h.details(open=holds_evidence)[
                h.summary[f"The rest of {len(text):,} characters"],
                rest,
                len(text) > limit
                and (h.a(href=raw_url)[remaining] if raw_url else page.muted(remaining)),
            ],
        ]

    def _collapsed(self, title: str, text: str) -> Node:
        return h.details[h.summary[title], self._text(text)]


def highlight(text: str, phrases: Sequence[str]) -> Node:
    return [h.mark[part] if n % 2 else part for n, part in enumerate(split_at(text, phrases))]


def split_at(text: str, phrases: Sequence[str]) -> list[str]:
    """Every second part is one of the phrases."""
    pattern = "|".join(map(re.escape, sorted(filter(None, phrases), key=len, reverse=True)))
    return re.split(rf"(?<!\w)({pattern})(?!\w)", text, flags=re.I) if pattern else [text]


def _by_step(trace: Sequence[Event]) -> list[list[Event]]:
    groups = [list[Event]()]
    for event in trace:
        if begins_step(event):
            groups.append([])
        groups[-1].append(event)
    return groups


def _row(label: str, body: Node, kind: str = "") -> Node:
    return h.div(class_=["row", kind])[h.span[label], h.div[body]]


def _action(call: Call) -> Node:
    return call.tool and _row("Action", h.code[shorten(str(call), 4000)], "action")
