"""The list of runs, with the success rate over time and the commonest failures."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime

import htpy as h
from htpy import Node

from bethink.core.text import shorten
from bethink.report import formatting, page, plots
from bethink.report.queries import RunRow

_PAGE_SIZE = 100
_MAX_BUCKETS, _MIN_BUCKET = 24, 5  # for the plot over time
_MAX_CAUSES = 5


@dataclass(frozen=True)
class Filter:
    q: str = ""
    outcome: str = ""
    model: str = ""
    cause: str = ""

    def matches(self, line: RunRow) -> bool:
        """Ignores `cause`, since only the runs that match the rest are diagnosed."""
        run = line.run
        if self.outcome not in ("", line.outcome) or self.model not in ("", run.model):
            return False
        text = self.q and f"{run.id} {run.task} {run.answer or ''} {run.reason}".casefold()
        return all(word in text for word in self.q.casefold().split())

    def url(self, **changes: object) -> str:
        return page.url("/", **asdict(self) | changes)


def render(everything: list[RunRow], matching: list[RunRow], filters: Filter, number: int) -> Node:
    if not everything:
        return [h.h1["Runs"], h.p["This store has no runs yet. Try ", h.code["bethink ask"], "."]]
    shown = [line for line in matching if not filters.cause or _cause(line) == filters.cause]
    start = (number - 1) * _PAGE_SIZE
    rows = map(_row, shown[start : start + _PAGE_SIZE])
    return [
        h.h1["Runs"],
        bool(matching) and _overview(matching, filters),
        _form(everything, filters),
        h.p(".quiet", role="status")[f"{len(shown):,} of {len(everything):,} runs"],
        bool(shown)
        and h.div(".card")[page.table(("Task", "Outcome", "Why", "Model", "Started"), rows)],
        h.p(".pages")[
            number > 1 and h.a(href=filters.url(page=number - 1))["← Newer"],
            start + _PAGE_SIZE < len(shown) and h.a(href=filters.url(page=number + 1))["Older →"],
        ],
    ]


def _cause(line: RunRow) -> str:
    return formatting.cause(line.diagnosis) if line.diagnosis else ""


def _overview(lines: list[RunRow], filters: Filter) -> Node:
    count = min(_MAX_BUCKETS, max(len(lines) // _MIN_BUCKET, 1))
    oldest_first = lines[::-1]
    buckets = [
        oldest_first[len(lines) * n // count : len(lines) * (n + 1) // count] for n in range(count)
    ]
    tones = [
        (_started_at(bucket[0]), Counter(page.tone(line.outcome) for line in bucket))
        for bucket in buckets
    ]
    causes = Counter(filter(None, map(_cause, lines)))
    rate = sum(line.outcome == "done" for line in lines) / len(lines)
    latest = {_cause(line): line.diagnosis.why for line in oldest_first if line.diagnosis}
    why = plots.bars(
        dict(causes.most_common(_MAX_CAUSES)), latest, lambda one: filters.url(cause=one)
    )
    return h.div(".pair")[
        page.card("Success", plots.over_time(tones), note=f"{rate:.0%} of {len(lines):,}"),
        page.card(
            "What went wrong",
            why if causes else h.p(".quiet")["No recent failures."],
            note=f"{causes.total():,} diagnosed, from the newest" * bool(causes),
        ),
    ]


def _form(everything: list[RunRow], filters: Filter) -> Node:
    def menu(name: str, values: Iterable[str]) -> Node:
        picked = asdict(filters)[name]
        options = (
            h.option(value=v, selected=v == picked)[formatting.humanize(v)]
            for v in sorted({*values})
        )
        return h.select(name=name, aria_label=name)[h.option(value="")[f"Any {name}"], options]

    hint = "Search tasks, answers and ids"
    return h.form(role="search", action="/")[
        h.input(type="search", name="q", value=filters.q, placeholder=hint, aria_label=hint),
        menu("outcome", (line.outcome for line in everything)),
        menu("model", (line.run.model for line in everything)),
        filters.cause and menu("cause", [filters.cause]),
        h.button["Filter"],
        filters != Filter() and h.a(href="/")["Clear"],
    ]


def _row(line: RunRow) -> list[Node]:
    run, found = line.run, line.diagnosis
    why = found.why if found else run.reason
    return [
        [page.nav_link(page.url("/run", id=run.id), shorten(run.task, 110)), h.small[run.id]],
        page.pill(line.outcome),
        [_cause(line), h.small[shorten(why, 90)]],
        [shorten(run.model, 40), h.small[run.strategy]],
        h.time[_started_at(line)],
    ]


def _started_at(line: RunRow) -> str:
    return f"{datetime.fromtimestamp(line.run.started):%d %b %H:%M}"
