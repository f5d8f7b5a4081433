"""A run's steps as an HTML timeline."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink import Call
from bethink.core import events
from bethink.core.events import Called, Entry, Observed, Question, Replied
from bethink.core.provenance import Origin
from bethink.core.text import shorten
from bethink.evals import thoughts
from bethink.report import evidence, formatting, page
from bethink.report.calls import CallEntries, by_call, call_in
from bethink.report.evidence import Evidence, Span
from bethink.report.queries import RunDetails
from bethink.runtime.log import INNER
from bethink.runtime.result import Turn, begins_step

MAX_CHARS = 4_000_000  # for the whole page
_MIN_CHARS = 2000  # for any one text
_PREVIEW = 700  # characters shown before a text is expanded
_MAX_EXPANDED, _CONTEXT_STEPS = 60, 10  # steps
_MAX_LINES = 300  # for the steps that are not expanded
_MAX_INNER = 30  # calls of one program, unless its step is the one that was asked for
_MAX_FILES = 20  # for each call
_LINE = Markup(  # a template, for speed; it escapes what is put in it
    '<li id="step-%d" class="brief %s"><a class="stop" href="%s%d#step-%d">%s</a>%s</li>'
)
_OUTCOMES = {
    "repeat": ("Not repeated", "warn", "It had been made before, so the model got that result."),
    "skipped": ("No effect", "bad", ""),
}
_ORIGINS: dict[Origin, tuple[str, str]] = {
    "user": ("the user", "good"),
    "instructions": ("the instructions", "good"),
    "tool": ("a tool", "live"),
    "outside": ("outside content", "bad"),
    "nowhere": ("no source", "warn"),
}


@dataclass(frozen=True)
class Timeline:
    run: RunDetails
    is_served: bool
    prefix: str = ""
    """For anchor ids, since a page may hold several runs."""
    max_chars: int = MAX_CHARS
    around: int = 0
    """The step to expand, in a run that is too long to show in full."""

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.run.result, self.prefix)

    @cached_property
    def _bad_step(self) -> int:
        found = self.run.diagnosis
        return found.step if found and not found.run else 0

    def render(self) -> Node:
        lead, expanded = list(self._rows(self.run.record.steps[0], 0)), self._expanded_steps()
        stretches = groupby(self.run.result.steps, lambda turn: turn.number in expanded)
        return h.ol(".timeline")[
            lead and h.li(".step", id=f"{self.prefix}step-0")[h.div(".rows")[lead]],
            (
                [self.step(turn.number) for turn in turns] if is_whole else self._lines([*turns])
                for is_whole, turns in stretches
            ),
        ]

    def _lines(self, turns: list[Turn]) -> Iterator[Node]:
        """A line for each step, or for each few in a very long run."""
        link = f"{page.url('/run', id=self.run.id)}&around="
        size = -(-len(self.run.result.steps) // _MAX_LINES)
        return (_line(turns[at : at + size], link) for at in range(0, len(turns), size))

    def _expanded_steps(self) -> set[int]:
        """The first and last steps, and those that affect the outcome. Others get one line."""
        count = len(self.run.result.steps)
        if not self.is_served or count <= _MAX_EXPANDED:
            return set(range(count + 1))
        near = (
            step + offset
            for step in (0, count, self._bad_step, self.around)
            for offset in range(-_CONTEXT_STEPS, _CONTEXT_STEPS + 1)
        )
        claims = self.run.result.claims
        return {*near, *(step for claim in claims for step in claim.steps[: evidence.MAX_PLACES])}

    @cached_property
    def _doubts(self) -> dict[int, str]:
        return thoughts.inconsistent_steps(self.run.result)

    def step(self, number: int, entries: Sequence[Entry] | None = None) -> Node:
        """With `entries`, only those of its entries."""
        turn, entries = self.run.result.steps[number - 1], entries or self.run.record.steps[number]
        first = next(entry for entry in entries if begins_step(entry.event))
        reply = first.event if isinstance(first.event, Replied) else None
        anchor, is_bad = f"{self.prefix}step-{number}", number == self._bad_step
        doubt, fallback = self._doubts.get(number), reply.model if reply else ""
        return h.li(id=anchor, class_="step culprit" if is_bad else "step")[
            h.h3[
                page.nav_link(f"#{anchor}", f"Step {number}"),
                is_bad and h.span(".pill.bad")["first bad step"],
                fallback and h.span(".pill.warn")[f"fallback: {fallback}"],
                not reply and h.span(".pill.live")["held calls, now made"],
                h.small[f"{formatting.tokens(turn.usage)} · {turn.seconds:.1f} s"],
                bool(reply) and self.prompt_link(first),
            ],
            h.div(".rows")[
                self._reply(reply, turn, entries),
                self._rows(entries, number),
                doubt and page.row("Doubt", f"The action does not follow: {doubt}", "warn"),
                bool(turn.reply and turn.calls)
                and page.row("", h.details[h.summary["Raw reply"], self.text(turn.reply)]),
            ],
        ]

    def prompt_link(self, entry: Entry) -> Node:
        to = page.url("/prompt", id=self.run.id, entry=self.run.record.number_of(entry))
        return self.is_served and h.a(".prompt", href=to)["Prompt"]

    def _reply(self, reply: Replied | None, turn: Turn, entries: Sequence[Entry]) -> Iterator[Node]:
        """Its thoughts, and what it said if that led to no call."""
        thinking = [e.event.text for e in entries if isinstance(e.event, events.Thought)]
        yield from (page.row("Thought", self.text(text), "thought") for text in thinking)
        if not reply or any(map(call_in, entries)):
            return
        for call in reply.replies[0].calls:  # a search holds them, and a limit may come first
            asked = h.code[formatting.visible(shorten(f"{call.name}({call.arguments})", 4000))]
            yield page.row("Proposed", [asked, page.muted(" not made in this step")], "action")
        if turn.reply == self.run.result.answer and turn is self.run.result.steps[-1]:
            yield page.row("Reply", h.details[h.summary["The answer"], self.text(turn.reply)])
        elif turn.reply and turn.reply.strip() not in thinking:
            said = turn.reply.rpartition("\nAnswer:")[2] if thinking else turn.reply
            yield page.row("Reply", self.text(said.removeprefix("Answer:").strip()))

    def _rows(self, entries: Iterable[Entry], step: int) -> Iterator[Node]:
        for part in by_call(list(entries)):
            if isinstance(part, CallEntries):
                yield self._call(part, step)
            else:
                yield from self._event(part)

    def _event(self, entry: Entry) -> Iterator[Node]:
        match event := entry.event:
            case Replied(step=False):
                said = event.replies[0].text if event.replies else ""
                summary = h.summary[shorten(said, 110) or "(no text)"]
                body = h.details[summary, self.text(said), self.prompt_link(entry)]
                yield page.row("Side call", body)
            case events.Halted(status="waiting" | "in_doubt"):
                pass  # its question is shown
            case _:
                for label, text, kind in formatting.describe_in_full(event):
                    yield page.row(label, self.text(text), kind)

    def _call(self, made: CallEntries, step: int) -> Iterator[Node]:
        beneath = f"{made.path}{INNER}"
        own = [entry for entry in made.entries if not entry.path.startswith(beneath)]
        inner = [entry for entry in made.entries if entry.path.startswith(beneath)]
        outcome = next((e for e in own if isinstance(e.event, Observed)), None)
        if made.call.tool:
            yield page.row("Action", self._action(made.call), "action")
        tries = [entry.event for entry in own if isinstance(entry.event, Called)]
        if tries and tries[-1].origins:
            yield page.row("Values from", _origins(tries[-1].origins))
        for entry in own:
            yield from self._event(entry)
        if specialist := self.run.by_call.get(made.path):
            link = h.a(href=page.url("/run", id=specialist.id))[specialist.id]
            yield page.row("Specialist", [link, " ", page.pill(specialist.status)])
        if inner:
            yield self._inner_calls(inner, step, is_finished=outcome is not None)
        if outcome:
            yield self._observation(outcome, step)
        elif isinstance(own[-1].event, Called) and not inner:
            is_dead = self.run.status not in ("running", "unfinished")
            note = "No outcome was recorded." if is_dead else "It has no outcome yet."
            yield page.row("", note, "warn")

    def _action(self, call: Call) -> Node:
        """An argument of several lines, such as a program, is shown as it was written."""
        blocks = {k: v for k, v in call.args.items() if isinstance(v, str) and "\n" in v}
        args = (
            f"{name}={'…' if name in blocks else json.dumps(value, ensure_ascii=False)}"
            for name, value in call.args.items()
        )
        line = f"{call.tool}({', '.join(args)})"
        return [
            h.div(".mono")[self.text(line, is_exact=True)],
            (h.div(".code")[self.text(one.strip("\n"), is_exact=True)] for one in blocks.values()),
        ]

    def _inner_calls(self, entries: list[Entry], step: int, *, is_finished: bool) -> Node:
        parts = by_call(entries)
        total, omitted = sum(isinstance(part, CallEntries) for part in parts), 0
        if self.is_served and step != self.around:
            last = len(parts) - _MAX_INNER // 2
            parts = [
                part
                for n, part in enumerate(parts)
                if not (_MAX_INNER // 2 <= n < last and isinstance(part, CallEntries))
                or any(map(self._stands_out, part.entries))
            ]
            omitted = total - sum(isinstance(part, CallEntries) for part in parts)
        everything = f"{page.url('/run', id=self.run.id, around=step)}#step-{step}"
        body = h.details(".inner", open=not is_finished or total <= 3 or step == self.around)[
            h.summary[f"{page.count(total, 'call')} made by this one"],
            omitted > 0 and h.a(href=everything)[f"Show {omitted:,} more from the middle"],
            h.div(".rows")[
                (
                    self._call(p, step) if isinstance(p, CallEntries) else self._event(p)
                    for p in parts
                )
            ],
        ]
        return page.row("Inner calls", body)

    def _stands_out(self, entry: Entry) -> bool:
        if isinstance(event := entry.event, Observed):
            return bool(self.evidence.spans_in(event.observation))
        return isinstance(event, Question)

    def _observation(self, entry: Entry, step: int) -> Node:
        event = entry.event
        assert isinstance(event, Observed)
        seen = event.observation
        label, kind, note = _OUTCOMES.get(event.outcome, ("Observation", "bad" * seen.error, ""))
        raw_url = page.url("/raw", id=self.run.id, entry=self.run.record.number_of(entry))
        text = self.text(
            seen.text,
            self.evidence.spans_in(seen),
            raw_url * self.is_served,
            is_open=step in self.evidence.unlocated,
        )
        body = [
            note and h.div(".quiet")[note],
            text,
            page.images(seen.images, "What the tool showed"),
            (h.div(".quiet")[f"Wrote {path}"] for path in seen.files[:_MAX_FILES]),
            (h.div(".quiet")[f"{one.title} · {one.location}"] for one in seen.sources),
        ]
        return page.row(label, body, f"seen {kind}")

    def text(
        self,
        text: str,
        spans: Sequence[Span] = (),
        raw_url: str = "",
        *,
        is_open: bool = False,
        is_exact: bool = False,
    ) -> Node:
        """Its start, then any evidence from further on, then the rest in a fold."""
        limit = max(self.max_chars // max(len(self.run.entries) // 3, 1), _MIN_CHARS)
        text = formatting.visible(text[:limit]) + text[limit:] if is_exact else text
        start = h.pre[evidence.marked(text, spans, 0, _PREVIEW)]
        if len(text) <= _PREVIEW:
            return start
        remaining = f"{len(text) - limit:,} more characters are in the journal"
        return [
            start,
            evidence.excerpts(text, [span for span in spans if span.end > _PREVIEW]),
            h.details(open=is_open)[
                h.summary[f"The rest of {len(text):,} characters"],
                h.pre[text[_PREVIEW:limit]],
                len(text) > limit
                and (h.a(href=raw_url)[remaining] if raw_url else page.muted(remaining)),
            ],
        ]


def _origins(origins: Mapping[str, Origin]) -> Iterator[Node]:
    for origin, (label, tone) in _ORIGINS.items():
        if names := ", ".join(name for name, found in origins.items() if found == origin):
            listed = h.code[formatting.visible(shorten(names, 300))]
            yield h.div[h.span(class_=f"pill {tone}")[label], " ", listed]


def _line(turns: Sequence[Turn], link: str) -> Node:
    tone = "bad" * any(seen.error for turn in turns for seen in turn.observations)
    n, last = turns[0].number, turns[-1].number
    said = "; ".join(str(call) for turn in turns for call in turn.calls) or turns[0].reply
    name = f"Step {n}" if n == last else f"Steps {n}\N{EN DASH}{last}"
    return _LINE % (n, tone, link, n, n, name, shorten(said, 110))
