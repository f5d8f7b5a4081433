"""The list of runs, with the success rate over time and the causes of failure."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import htpy as h
from htpy import Node

from bethink.core.journal import Summary
from bethink.core.text import shorten
from bethink.report import formatting, page, plots
from bethink.report.queries import RunRow

_PAGE_SIZE = 50
_MAX_BUCKETS, _MIN_BUCKET = 24, 5  # for the plot over time
_MAX_BARS = 5
_UNSUCCESSFUL = "unsuccessful"


@dataclass(frozen=True)
class Filter:
    q: str = ""
    outcome: str = ""
    model: str = ""
    cause: str = ""

    def url(self, **changes: object) -> str:
        return page.url("/", **asdict(self) | changes)


@dataclass(frozen=True)
class Listing:
    everything: list[RunRow]
    """The newest first."""
    filters: Filter
    found: Collection[str] | None
    """The ids that match the search, if there is one."""
    number: int
    """Of the page."""

    @cached_property
    def searched(self) -> list[RunRow]:
        """By the search and the model. The success rate is of these, whatever their outcome."""
        rows, model = self.everything, self.filters.model
        if self.found is not None:
            rows = [row for row in rows if row.run.id in self.found]
        return [row for row in rows if row.run.model == model] if model else rows

    @cached_property
    def matching(self) -> list[RunRow]:
        """By every filter but the cause, so that the other causes can still be counted."""
        rows, outcome = self.searched, self.filters.outcome
        if outcome == _UNSUCCESSFUL:
            return [row for row in rows if row.outcome not in ("done", "running")]
        if outcome == "unfinished":
            return [row for row in rows if row.run.status == outcome]
        return [row for row in rows if row.outcome == outcome] if outcome else rows

    @cached_property
    def listed(self) -> list[RunRow]:
        """With no filter, a conversation is listed once, by its latest turn."""
        if self.filters != Filter():
            return [row for row in self.matching if self.filters.cause in ("", row.cause)]
        followed = {row.run.after for row in self.everything}
        return [row for row in self.everything if row.run.id not in followed]

    @property
    def shown(self) -> list[RunRow]:
        return self.listed[(self.number - 1) * _PAGE_SIZE : self.number * _PAGE_SIZE]

    @cached_property
    def causes(self) -> Counter[str]:
        return Counter(row.cause for row in self.matching if row.cause)

    @cached_property
    def examples(self) -> dict[str, RunRow]:
        """The latest run of each of the commonest causes."""
        latest = {row.cause: row for row in reversed(self.matching) if row.cause}
        return {cause: latest[cause] for cause, _ in self.causes.most_common(_MAX_BARS)}

    @cached_property
    def turn_numbers(self) -> dict[str | None, int]:
        """Of the runs that are turns of a conversation."""
        numbers: dict[str | None, int] = {}
        for run in (row.run for row in reversed(self.everything) if row.run.after):
            numbers[run.id] = numbers.setdefault(run.after, 1) + 1
        return numbers

    @property
    def ids(self) -> set[str]:
        """The runs that the page quotes."""
        return {row.run.id for row in (*self.shown, *self.examples.values())}


def render(listing: Listing, summaries: Mapping[str, Summary], reasons: Mapping[str, str]) -> Node:
    if not listing.everything:
        return [h.h1["Runs"], h.p["This store has no runs yet. Try ", h.code["bethink ask"], "."]]

    def why(row: RunRow) -> str:
        return row.diagnosis.why if row.diagnosis else reasons.get(row.run.id, "")

    filters, listed, total = listing.filters, len(listing.listed), len(listing.everything)
    rows = [
        _row(row, summaries[row.run.id], why(row), listing.turn_numbers.get(row.run.id))
        for row in listing.shown
        if row.run.id in summaries
    ]
    status = f"{listed:,} of {total:,} runs"
    if filters == Filter() and listed < total:
        status = f"{total:,} runs. Each conversation is listed once, by its latest turn."
    notes = {cause: why(row) for cause, row in listing.examples.items()}
    return [
        h.h1["Runs"],
        _form(listing),
        bool(listing.searched) and _overview(listing, notes),
        h.p(".quiet", role="status")[status],
        rows and h.div(".card")[page.table(("Task", "Outcome", "Why", "Model", "Started"), rows)],
        page.pager(
            listing.number, listed, _PAGE_SIZE, lambda n: filters.url(page=n), "Newer", "Older"
        ),
    ]


def _overview(listing: Listing, notes: Mapping[str, str]) -> Node:
    rows, causes = listing.searched[::-1], listing.causes
    count = min(_MAX_BUCKETS, max(len(rows) // _MIN_BUCKET, 1))
    spans, done = [], 0
    for n in range(count):
        bucket = rows[len(rows) * n // count : len(rows) * (n + 1) // count]
        tones = Counter[str]()
        for outcome, runs in Counter([row.outcome for row in bucket]).items():
            tones[page.tone(outcome).replace("live", "warn")] += runs
        spans.append((page.when(bucket[0].run.started), tones))
        done += tones["good"]
    commonest = dict(causes.most_common(_MAX_BARS))
    bars = plots.bars(commonest, notes, lambda cause: listing.filters.url(cause=cause))
    rest = len(causes) - len(commonest)
    unsuccessful = h.a(href=listing.filters.url(outcome=_UNSUCCESSFUL, cause=""))
    return h.div(".pair")[
        page.card(
            "Success",
            plots.over_time(spans),
            done < len(rows) and h.p[unsuccessful["Show all that did not succeed"]],
            note=f"{done / len(rows):.0%} of {len(rows):,}",
        ),
        page.card(
            "What went wrong",
            bars if causes else h.p(".quiet")["Nothing."],
            rest > 0 and h.p(".quiet")[f"The menu of causes has {rest:,} more."],
            note=f"in {page.count(causes.total(), 'run')}" * bool(causes),
        ),
    ]


def _form(listing: Listing) -> Node:
    filters = listing.filters

    def menu(name: str, labels: dict[str, str]) -> Node:
        if picked := asdict(filters)[name]:
            labels.setdefault(picked, picked)
        options = (h.option(value=v, selected=v == picked)[text] for v, text in labels.items())
        return h.select(name=name, aria_label=name)[h.option(value="")[f"Any {name}"], options]

    hint = "Search tasks, answers and ids"
    outcomes = {o: formatting.humanize(o) for o in sorted({r.outcome for r in listing.everything})}
    return h.form(role="search", action="/")[
        h.input("#q", type="search", name="q", value=filters.q, placeholder=hint, aria_label=hint),
        menu("outcome", {_UNSUCCESSFUL: "did not succeed"} | outcomes),
        menu("cause", {cause: f"{cause} ({n:,})" for cause, n in listing.causes.most_common()}),
        menu("model", {m: m for m in sorted({row.run.model for row in listing.everything})}),
        h.button["Filter"],
        filters != Filter() and h.a(href="/")["Clear"],
    ]


def _row(row: RunRow, run: Summary, why: str, turn: int | None) -> list[Node]:
    conversation = turn and h.a(href=f"{page.url('/conversation', id=run.id)}#turn-{turn}")
    return [
        [
            page.nav_link(page.url("/run", id=run.id), shorten(run.task, 110)),
            h.small[run.id, [" · ", conversation[f"turn {turn:,}"]] if conversation else None],
        ],
        page.pill(row.outcome),
        [row.cause, why and h.small[shorten(why, 90)]],
        [shorten(run.model, 40), h.small[run.strategy]],
        h.time[page.when(run.started)],
    ]
