"""The list of runs, with how they have been going and why the latest failed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

import htpy as h
from htpy import Node

from bethink.core.text import shorten
from bethink.report import page, plots, wording
from bethink.report.reading import Line

_ON_A_PAGE = 100
_SPANS, _LEAST = 24, 5  # on the plot, and the runs in each
_CAUSES = 5


@dataclass(frozen=True)
class Filter:
    q: str = ""
    outcome: str = ""
    model: str = ""
    cause: str = ""

    def admits(self, line: Line) -> bool:
        """But for the cause, which is known only once the others have been applied."""
        run = line.run
        if self.outcome not in ("", line.outcome) or self.model not in ("", run.model):
            return False
        text = self.q and f"{run.id} {run.task} {run.answer or ''} {run.reason}".casefold()
        return all(word in text for word in self.q.casefold().split())

    def url(self, **changes: object) -> str:
        return page.url("/", **asdict(self) | changes)


def listing(every: list[Line], admitted: list[Line], chosen: Filter, number: int) -> Node:
    if not every:
        return [
            h.h1["Runs"],
            h.p["There are no runs in this store yet. Try ", h.code["bethink ask"], "."],
        ]
    shown = [line for line in admitted if not chosen.cause or _cause(line) == chosen.cause]
    start = (number - 1) * _ON_A_PAGE
    rows = map(_row, shown[start : start + _ON_A_PAGE])
    return [
        h.h1["Runs"],
        bool(admitted) and _overview(admitted, chosen),
        _form(every, chosen),
        h.p(".quiet", role="status")[f"{len(shown):,} of {len(every):,} runs"],
        bool(shown)
        and h.div(".card")[page.table(("Task", "Outcome", "Why", "Model", "Began"), rows)],
        h.p(".pages")[
            number > 1 and h.a(href=chosen.url(page=number - 1))["← Newer"],
            start + _ON_A_PAGE < len(shown) and h.a(href=chosen.url(page=number + 1))["Older →"],
        ],
    ]


def _cause(line: Line) -> str:
    return wording.cause(line.diagnosis) if line.diagnosis else ""


def _overview(lines: list[Line], chosen: Filter) -> Node:
    count = min(_SPANS, max(len(lines) // _LEAST, 1))
    oldest_first = lines[::-1]
    spans = [
        oldest_first[len(lines) * n // count : len(lines) * (n + 1) // count] for n in range(count)
    ]
    tones = [(_when(span[0]), Counter(page.tone(line.outcome) for line in span)) for span in spans]
    causes = Counter(filter(None, map(_cause, lines)))
    successes = sum(line.outcome == "done" for line in lines)
    latest = {_cause(line): line.diagnosis.why for line in oldest_first if line.diagnosis}
    why = plots.bars(dict(causes.most_common(_CAUSES)), latest, lambda one: chosen.url(cause=one))
    return h.div(".pair")[
        page.card(
            "Success",
            plots.over_time(tones),
            note=f"{successes / len(lines):.0%} of {len(lines):,}",
        ),
        page.card(
            "What went wrong",
            why if causes else h.p(".quiet")["Nothing, in the newest."],
            note=f"{causes.total():,} diagnosed, from the newest" * bool(causes),
        ),
    ]


def _form(every: list[Line], chosen: Filter) -> Node:
    def menu(name: str, values: Iterable[str]) -> Node:
        picked = asdict(chosen)[name]
        options = (
            h.option(value=v, selected=v == picked)[wording.spaced(v)] for v in sorted({*values})
        )
        return h.select(name=name, aria_label=name)[h.option(value="")[f"Any {name}"], options]

    hint = "Search tasks, answers and ids"
    return h.form(role="search", action="/")[
        h.input(type="search", name="q", value=chosen.q, placeholder=hint, aria_label=hint),
        menu("outcome", (line.outcome for line in every)),
        menu("model", (line.run.model for line in every)),
        chosen.cause and menu("cause", [chosen.cause]),
        h.button["Filter"],
        chosen != Filter() and h.a(href="/")["Clear"],
    ]


def _row(line: Line) -> list[Node]:
    run, found = line.run, line.diagnosis
    why = found.why if found else run.reason
    return [
        [page.stop(page.url("/run", id=run.id), shorten(run.task, 110)), h.small[run.id]],
        page.pill(line.outcome),
        [_cause(line), h.small[shorten(why, 90)]],
        [shorten(run.model, 40), h.small[run.strategy]],
        h.time[_when(line)],
    ]


def _when(line: Line) -> str:
    return f"{datetime.fromtimestamp(line.run.started):%d %b %H:%M}"
