"""A run's steps, each with all that the journal has of it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink.core import events
from bethink.core.events import Event
from bethink.core.messages import Call
from bethink.core.text import shorten
from bethink.core.tool import Observation
from bethink.evals import thoughts
from bethink.report import page, wording
from bethink.runtime.result import Result, Turn, begins_step

_GLANCE = 700  # characters that are shown before a text is opened
_ROOM, _LEAST = 4_000_000, 2000  # for all of a page's texts, and for any one
_NEAR = 75  # steps
_LINE = Markup(  # a template, for speed; it escapes what is put in it
    '<li id="step-{step}" class="brief {tone}">'
    '<a class="stop" href="{to}#step-{step}">Step {step}</a>{said}</li>'
)
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class Timeline:
    result: Result
    bad_step: int | None
    prefix: str
    """Of its anchors, since a page may hold several runs."""
    is_served: bool
    room: int = _ROOM
    around: int = 0

    def drawn(self) -> Node:
        before, *groups = _by_step(self.result.trace)
        doubts, lead = thoughts.unfollowed(self.result), list(self._rows(before, None))
        steps, in_full = zip(self.result.steps, groups, strict=True), self._in_full()
        return h.ol(".timeline")[
            lead and h.li(".step")[h.div(".rows")[lead]],
            (
                self._step(turn, group, doubts.get(turn.number))
                if not self.is_served or turn.number in in_full
                else self._line(turn)
                for turn, group in steps
            ),
        ]

    def _in_full(self) -> set[int]:
        """The ends of a long run, and what bears on its outcome. A line will do for the rest."""
        places = (0, len(self.result.steps), self.bad_step or 0, self.around)
        near = {step for place in places for step in range(place - _NEAR, place + _NEAR + 1)}
        return near | {step for claim in self.result.claims for step in claim.steps[:8]}

    def _line(self, turn: Turn) -> Node:
        return _LINE.format(
            step=turn.number,
            tone="bad" * any(seen.error for seen in turn.observations),
            to=page.url("/run", id=self.result.id, around=turn.number),
            said=shorten("; ".join(map(str, turn.calls)) or turn.reply, 110),
        )

    def _step(self, turn: Turn, group: Sequence[Event], doubt: str | None) -> Node:
        anchor, is_bad = f"{self.prefix}step-{turn.number}", turn.number == self.bad_step
        return h.li(id=anchor, class_=["step", {"culprit": is_bad}])[
            h.h3[
                page.stop(f"#{anchor}", f"Step {turn.number}"),
                is_bad and h.span(".pill.bad")["first bad step"],
                h.small[f"{wording.tokens(turn.usage)} · {turn.seconds:.1f} s"],
            ],
            h.div(".rows")[
                self._rows(group, turn),
                doubt and _row("Doubt", f"The action does not follow: {doubt}", "warn"),
                bool(turn.reply and turn.calls)
                and _row("", self._folded("The reply as it came", turn.reply)),
            ],
        ]

    def _rows(self, group: Sequence[Event], turn: Turn | None) -> Iterator[Node]:
        observed = [event for event in group if isinstance(event, events.Observed)]
        ended = {one.call.key for one in observed}
        has_calls = any(isinstance(e, events.Called | events.Question) for e in group) or observed
        thinking = [event for event in group if isinstance(event, events.Thought)]
        yield from (_row("Thought", self._text(one.text), "thought") for one in thinking)
        if turn and turn.reply and not has_calls:
            said = turn.reply.rpartition("\nAnswer:")[2] if thinking else turn.reply
            yield _row("Reply", self._text(said.removeprefix("Answer:").strip()))
        for event in group:
            if isinstance(event, events.Observed):
                place = next(
                    n
                    for n, one in enumerate(turn.observations if turn else ())
                    if one is event.observation
                )
                yield _action(event.call)
                yield self._observation(event.observation, turn.number if turn else 0, place)
            elif isinstance(event, events.Called) and event.call.key not in ended:
                yield [_action(event.call), _row("", "It has no outcome yet.", "warn")]
            else:
                yield from (
                    _row(label, self._text(text), kind) for label, text, kind in _told(event)
                )

    def _observation(self, seen: Observation, step: int, place: int) -> Node:
        claims = [claim.text for claim in self.result.claims if step in claim.steps]
        whole = self.is_served and page.url("/raw", id=self.result.id, step=step, call=place)
        body = [
            self._text(seen.text, claims, whole or ""),
            (
                h.img(src=i.url, alt="What the tool showed")
                for i in seen.images
                if i.media_type in _IMAGES
            ),
            (h.div(".quiet")[f"{source.title} · {source.location}"] for source in seen.sources),
        ]
        return _row("Observation", body, "bad" if seen.error else "seen")

    def _text(self, text: str, claims: Sequence[str] = (), whole: str = "") -> Node:
        if len(text) <= _GLANCE:
            return h.pre[marked(text, claims)]
        most = max(self.room // max(len(self.result.steps), 1), _LEAST)
        left = f"{len(text) - most:,} more characters are in the journal"
        rest = h.pre[marked(text[_GLANCE:most], claims)]
        holds_evidence = any(claim in text[_GLANCE:most] for claim in claims) and len(text) < 5000
        return [
            h.pre[marked(text[:_GLANCE], claims)],
            h.details(open=holds_evidence)[
                h.summary[f"The rest of {len(text):,} characters"],
                rest,
                len(text) > most and (h.a(href=whole)[left] if whole else page.quiet(left)),
            ],
        ]

    def _folded(self, title: str, text: str) -> Node:
        return h.details[h.summary[title], self._text(text)]


def marked(text: str, phrases: Sequence[str]) -> Node:
    return [h.mark[part] if n % 2 else part for n, part in enumerate(split_at(text, phrases))]


def split_at(text: str, phrases: Sequence[str]) -> list[str]:
    """Every second part is one of the phrases."""
    either = "|".join(map(re.escape, sorted(filter(None, phrases), key=len, reverse=True)))
    return re.split(rf"(?<!\w)({either})(?!\w)", text, flags=re.I) if either else [text]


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


def _told(event: Event) -> list[tuple[str, str, str]]:
    """Each a label, a text and a kind."""
    match event:
        case events.Guarded():
            return [("Guard", f"{event.guard}: {event.text}", "warn")]
        case events.Opened():
            return [("Observation", event.observation.text, "seen")]
        case events.Planned():
            return [("Plan", event.text, "")]
        case events.Tried():
            outcome = "passed" if event.passed else f"failed: {event.feedback}"
            return [(f"Trial {event.number}", outcome, "good" if event.passed else "bad")]
        case events.Learned():
            return [("Lesson", event.text, "lesson")]
        case events.Recalled():
            return [
                ("Recalled", e.text if e.kind == "lesson" else e.task, "lesson")
                for e in event.entries
            ]
        case events.Question():
            return [("Question", event.text, "warn")]
        case events.Decision():
            args = json.dumps(event.args, ensure_ascii=False) if event.args else ""
            return [("Decision", f"{event.kind} {args} {event.text}", "warn")]
        case events.Steered():
            return [("Steered", f"{event.model} {event.thought or ''}", "warn")]
        case events.Halted():
            return [("Stopped", event.reason, "bad")]
        case events.Resumed():
            return [("Resumed", "", "")]
    return []
