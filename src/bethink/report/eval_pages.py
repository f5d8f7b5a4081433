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

_MAX_ROWS = 500

Link = Callable[[Graded], str | None]
"""The URL of a row's run, if it has one."""


def served_link(row: Graded) -> str | None:
    return page.url("/run", id=row.run) if row.steps or not row.error else None


def listing(evals: Sequence[Evaluation]) -> Node:
    if not evals:
        return [h.h1["Evals"], h.p["This store has none yet. Try ", h.code["bethink eval"], "."]]

    def row(one: Evaluation) -> list[Node]:
        about = one.about
        return [
            [page.nav_link(page.url("/eval", id=one.id), one.id), h.small[about.source]],
            [about.model, h.small[about.strategy]],
            f"{len(one.items):,}" + f" of {about.cases * about.repeat:,}" * (not one.is_complete),
            *_rate(one.pass_rate),
        ]

    def menu(name: str, picked: Evaluation) -> Node:
        options = (h.option(value=one.id, selected=one is picked)[one.id] for one in evals)
        return h.label[f"{name.capitalize()} ", h.select(name=name)[options]]

    return [
        h.h1["Evals"],
        len(evals) > 1
        and h.form(action="/compare")[
            menu("before", evals[1]), menu("after", evals[0]), h.button["Compare"]
        ],
        h.div(".card")[page.table(("Eval", "Model", "Runs", "Pass rate", ""), map(row, evals))],
    ]


def eval_page(
    evaluation: Evaluation, others: Sequence[Evaluation], link: Link, extra: Node = None
) -> Node:
    about, failures = evaluation.about, evaluation.failures
    kinds = plots.bars(
        {formatting.humanize(kind): count for kind, count in failures.items()},
        {formatting.humanize(kind): meaning for kind, meaning in KINDS.items()},
    )
    rates = {**evaluation.scores, **{f"group {n}": r for n, r in evaluation.by_group.items()}}
    scores = page.table(("Grader", "Score", ""), ([name, *_rate(r)] for name, r in rates.items()))
    return [
        h.p(".about")[
            not evaluation.is_complete and page.pill("unfinished"),
            h.span[f"{about.source} · {about.model} · {about.strategy}"],
            about.oracle and h.span(".pill.warn")[formatting.ORACLE],
            extra,
        ],
        h.h1[evaluation.id],
        _summary_tiles(evaluation),
        bool(evaluation.items)
        and h.div(".pair")[
            _against_cost(evaluation, others),
            bool(failures) and page.card("Kinds of failure", kinds),
            bool(evaluation.by_trial)
            and page.card("Success by trial", plots.by_trial(evaluation.by_trial)),
            page.card("Scores", scores, note="with 95% intervals"),
        ],
        _cases(evaluation.items, link),
    ]


def comparison_page(both: Comparison, link: Link) -> Node:
    def flips(title: str, pairs: list[Flip]) -> Node:
        rows = (
            [[shorten(new.task, 110), h.small[new.case]], _outcome(old, link), _outcome(new, link)]
            for old, new in pairs[:_MAX_ROWS]
        )
        listed = page.table(("Case", "Before", "After"), rows) if pairs else h.p(".quiet")["None."]
        return page.card(title, listed, note=_count_label(pairs))

    figures = ([name, *pair] for name, pair in formatting.comparison_rows(both).items())
    tone = "bad" if both.change.high < 0 else "good" if both.change.low > 0 else "warn"
    return [
        h.h1[f"{both.before.id} → {both.after.id}"],
        h.section(class_=["callout", tone])[h.h2[formatting.change(both)]],
        flips("Broken", both.broken),
        flips("Fixed", both.fixed),
        page.card("Side by side", page.table(("", both.before.id, both.after.id), figures)),
    ]


def worst_first(rows: Sequence[Graded]) -> list[Graded]:
    return sorted(rows, key=lambda row: (row.passed, not row.flagged))


def _summary_tiles(evaluation: Evaluation) -> Node:
    def tile(rate: Estimate) -> tuple[str, str]:
        return f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}"

    rows, usage = evaluation.items, evaluation.usage
    runs = max(len(rows), 1)
    return page.tiles(
        {
            "Pass rate": tile(evaluation.pass_rate),
            **{name: tile(rate) for name, rate in formatting.repeat_rates(evaluation).items()},
            "Runs": (f"{len(rows):,}", f"{sum(row.flagged for row in rows):,} flagged"),
            "Tokens": (f"{usage.total_tokens:,}", f"{usage.total_tokens / runs:,.0f} a run"),
            "Cost": formatting.dollars(usage.cost) if usage.cost else "",
            "Time": (f"{evaluation.seconds.value:.1f} s", "a run"),
        }
    )


def _against_cost(evaluation: Evaluation, others: Sequence[Evaluation]) -> Node:
    evals = [evaluation, *others]
    is_priced = all(one.usage.cost for one in evals)

    def cost(usage: Usage) -> float:
        return (usage.cost or 0) if is_priced else usage.total_tokens

    plot = plots.against_cost(
        [cost(row.usage) for row in evaluation.items if row.passed],
        len(evaluation.items),
        [(one.id, cost(one.usage) / len(one.items), one.pass_rate) for one in evals],
        formatting.dollars if is_priced else "{:,.0f}".format,
        "dollars" if is_priced else "tokens",
    )
    key = "The line is the share that passed at that cost or less. Each point is an eval's mean."
    return page.card("Accuracy against cost", plot, h.p(".quiet")[key])


def _cases(rows: Sequence[Graded], link: Link) -> Node:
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

    listed = map(line, worst_first(rows)[:_MAX_ROWS])
    table = page.table(("Case", "Outcome", "Answer", "Finding"), listed)
    return page.card("Cases", table, note=f"{_count_label(rows)}, the failures first")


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
