"""The pages of evals: the list, one by itself, and two side by side."""

from collections.abc import Callable, Sequence

import htpy as h
from htpy import Node

from bethink import Usage
from bethink.core.messages import as_text
from bethink.core.text import shorten
from bethink.evals import Estimate, Evaluation, Graded
from bethink.evals.comparison import Comparison, Flip
from bethink.evals.diagnosis import KINDS
from bethink.report import formatting, page, plots

PAGE_SIZE = 50  # evals, or the cases of a served one
_MAX_ROWS = 500  # in a saved eval, or a comparison

Link = Callable[[Graded], str | None]
"""The URL of a row's run, if it has one."""


def served_link(row: Graded) -> str | None:
    return page.url("/run", id=row.run) if row.steps or not row.error else None


def listing(names: Sequence[str], shown: Sequence[Evaluation], number: int) -> Node:
    """`shown` are the evals on the page with this number."""
    if not names:
        return [h.h1["Evals"], h.p["This store has none yet. Try ", h.code["bethink eval"], "."]]

    def row(one: Evaluation) -> list[Node]:
        about = one.about
        return [
            [page.nav_link(page.url("/eval", id=one.id), one.id), h.small[about.source]],
            [about.model, h.small[about.strategy]],
            f"{len(one.items):,} of " * (not one.is_complete)
            + page.count(about.cases * about.repeat, "run"),
            *_rate(one.pass_rate),
        ]

    def menu(name: str, picked: str) -> Node:
        options = (h.option(value=one, selected=one == picked)[one] for one in names)
        return h.label[f"{name.capitalize()} ", h.select(name=name)[options]]

    return [
        h.h1["Evals"],
        len(names) > 1
        and h.form(action="/compare")[
            menu("before", names[1]), menu("after", names[0]), h.button["Compare"]
        ],
        h.div(".card")[page.table(("Eval", "Model", "Runs", "Pass rate", ""), map(row, shown))],
        page.pager(
            number, len(names), PAGE_SIZE, lambda n: page.url("/evals", page=n), "Newer", "Older"
        ),
    ]


def served_page(
    evaluation: Evaluation, others: Sequence[Evaluation], number: int, is_running: bool
) -> Node:
    def link(number: int) -> str:
        return f"{page.url('/eval', id=evaluation.id, page=number)}#cases"

    rows = worst_first(evaluation.items)
    shown = rows[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    csv = h.a(href=page.url("/eval.csv", id=evaluation.id), download="eval.csv")["Download as CSV"]
    return [
        _figures(evaluation, others, "running" if is_running else "unfinished", csv),
        _cases(shown, served_link, f"{len(rows):,}"),
        page.pager(number, len(rows), PAGE_SIZE, link, "Previous", "Next"),
    ]


def saved_page(evaluation: Evaluation, link: Link) -> Node:
    rows = worst_first(evaluation.items)
    return [
        _figures(evaluation, (), "unfinished", None),
        _cases(rows[:_MAX_ROWS], link, _count_label(rows)),
    ]


def _figures(evaluation: Evaluation, others: Sequence[Evaluation], state: str, extra: Node) -> Node:
    """`state` is shown if the eval is not complete."""
    about, failures, pass_rate = evaluation.about, evaluation.failures, evaluation.pass_rate
    kinds = plots.bars(
        {formatting.humanize(kind): count for kind, count in failures.items()},
        {formatting.humanize(kind): meaning for kind, meaning in KINDS.items()},
    )
    rates = {**evaluation.scores, **{f"group {n}": r for n, r in evaluation.by_group.items()}}
    lines = ([name, *_rate(rate)] for name, rate in rates.items())
    scores = page.table(("Grader", "Score", ""), lines, stacks=False)
    return [
        h.p(".about")[
            not evaluation.is_complete and page.pill(state),
            h.span[f"{about.source} · {about.model} · {about.strategy}"],
            about.oracle and h.span(".pill.warn")[formatting.ORACLE],
            extra,
        ],
        h.h1[evaluation.id],
        _summary_tiles(evaluation, pass_rate),
        bool(evaluation.items)
        and h.div(".pair")[
            _against_cost(evaluation, pass_rate, others),
            bool(failures) and page.card("Kinds of failure", kinds),
            bool(evaluation.by_trial)
            and page.card("Success by trial", plots.by_trial(evaluation.by_trial)),
            page.card("Scores", scores, note="with 95% intervals"),
        ],
    ]


def comparison_page(both: Comparison, link: Link) -> Node:
    def flips(title: str, pairs: list[Flip]) -> Node:
        rows = (
            [[shorten(new.task, 110), h.small[new.case]], _outcome(old, link), _outcome(new, link)]
            for old, new in pairs[:_MAX_ROWS]
        )
        listed = page.table(("Case", "Before", "After"), rows) if pairs else h.p(".quiet")["None."]
        return page.card(title, h.div(".flips")[listed], note=_count_label(pairs))

    figures = ([name, *pair] for name, pair in formatting.comparison_rows(both).items())
    tone = "bad" if both.change.high < 0 else "good" if both.change.low > 0 else "warn"
    return [
        h.h1[f"{both.before.id} → {both.after.id}"],
        h.section(class_=["callout", tone])[h.h2[formatting.change(both)]],
        flips("Broken", both.broken),
        flips("Fixed", both.fixed),
        page.card(
            "Side by side", page.table(("", both.before.id, both.after.id), figures, stacks=False)
        ),
    ]


def worst_first(rows: Sequence[Graded]) -> list[Graded]:
    return sorted(rows, key=lambda row: (row.passed, not row.flagged))


def _summary_tiles(evaluation: Evaluation, pass_rate: Estimate) -> Node:
    def tile(rate: Estimate) -> tuple[str, str]:
        return f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}"

    rows, usage = evaluation.items, evaluation.usage
    runs = max(len(rows), 1)
    return page.tiles(
        {
            "Pass rate": tile(pass_rate),
            **{name: tile(rate) for name, rate in formatting.repeat_rates(evaluation).items()},
            "Runs": (f"{len(rows):,}", f"{sum(row.flagged for row in rows):,} flagged"),
            "Tokens": (f"{usage.total_tokens:,}", f"{usage.total_tokens / runs:,.0f} a run"),
            "Cost": formatting.dollars(usage.cost) if usage.cost else "",
            "Time": (f"{evaluation.seconds.value:.1f} s", "a run"),
        }
    )


def _against_cost(evaluation: Evaluation, rate: Estimate, others: Sequence[Evaluation]) -> Node:
    evals = [(evaluation, rate), *((one, one.pass_rate) for one in others)]
    is_priced = all(one.usage.cost for one, _ in evals)

    def cost(usage: Usage) -> float:
        return (usage.cost or 0) if is_priced else usage.total_tokens

    plot = plots.against_cost(
        [cost(row.usage) for row in evaluation.items if row.passed],
        len(evaluation.items),
        [(one.id, cost(one.usage) / len(one.items), passed) for one, passed in evals],
        formatting.dollars if is_priced else "{:,.0f}".format,
        "dollars" if is_priced else "tokens",
    )
    key = "The line is the share that passed at that cost or less. Each point is an eval's mean."
    return page.card("Accuracy against cost", plot, h.p(".quiet")[key])


def _cases(rows: Sequence[Graded], link: Link, count: str) -> Node:
    def line(row: Graded) -> list[Node]:
        to, task = link(row), shorten(row.task, 110) or row.case
        expected = as_text(row.expected)
        return [
            [page.nav_link(to, task) if to else task, h.small[row.case]],
            page.pill(formatting.verdict(row)),
            [
                shorten(row.answer or "", 90),
                row.expected is not None and h.small[f"expected {shorten(expected, 90)}"],
            ],
            shorten(formatting.finding(row), 160),
        ]

    table = page.table(("Case", "Outcome", "Answer", "Finding"), map(line, rows))
    return page.card("Cases", table, note=f"{count}, the failures first", id="cases")


def _count_label(rows: Sequence[object]) -> str:
    return f"{_MAX_ROWS} of {len(rows):,}" if len(rows) > _MAX_ROWS else str(len(rows))


def _outcome(row: Graded, link: Link) -> Node:
    to, answer = link(row), shorten(row.answer or row.status, 80)
    return [
        page.nav_link(to, answer) if to else answer,
        h.small[shorten(formatting.finding(row), 140)],
    ]


def _rate(rate: Estimate) -> list[Node]:
    return [h.span(".figure")[rate.percent()], plots.interval(rate)]
