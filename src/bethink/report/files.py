"""Standalone reports: HTML pages that load nothing, and CSV."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

import htpy as h

from bethink import BethinkError
from bethink.core.journal import Journal
from bethink.core.messages import Json, as_text
from bethink.core.text import shorten
from bethink.evals import Comparison, Evaluation, Graded
from bethink.report import eval_pages, formatting, page, plots, queries, run_page
from bethink.report.timeline import Timeline

_MAX_RUNS, _MAX_STEPS = 50, 2000  # on an eval's page
_MAX_CHARS = 60_000  # for each embedded run
_LOSS_POINTS = 100
_FORMULA = re.compile(r"[\t\r]|[\s\0-\x1f]*[=+\-@＝＋－＠]")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


async def run(journal: Journal, id: str) -> str:
    details = await queries.load_run(journal, id)
    return page.document(shorten(details.result.task, 60), run_page.render(details))


async def evaluation(journal: Journal, evaluated: Evaluation) -> str:
    """Embeds the timelines of the first failed and flagged runs, and nothing of other evals."""
    embedded, steps = dict[str, h.Node](), 0
    for row in eval_pages.worst_first(evaluated.items)[:_MAX_RUNS]:
        if (not row.passed or row.flagged) and (steps := steps + row.steps) <= _MAX_STEPS:
            with suppress(BethinkError):  # it never began, or has been deleted
                embedded[row.run] = await _embedded_run(journal, row)
    body = eval_pages.saved_page(
        evaluated, lambda row: f"#run-{row.place}" if row.run in embedded else None
    )
    return page.document(evaluated.id, [body, embedded and page.card("Runs", *embedded.values())])


async def _embedded_run(journal: Journal, row: Graded) -> h.Node:
    details = queries.RunDetails(await queries.load_record(journal, row.run), row)
    body = run_page.body(Timeline(details, False, f"run-{row.place}-", _MAX_CHARS))
    title = h.summary[page.pill(formatting.verdict(row)), " ", row.task]
    return h.details(".inset", id=f"run-{row.place}")[title, body]


def comparison(both: Comparison) -> str:
    return page.document(
        f"{both.before.id} → {both.after.id}", eval_pages.comparison_page(both, lambda row: None)
    )


def loss_curve(name: str, losses: Sequence[float], held_out: Sequence[tuple[int, float]]) -> str:
    width = -(-len(losses) // _LOSS_POINTS)
    ends = range(len(losses), 0, -width)[::-1]
    means = [(end, fmean(losses[max(end - width, 0) : end])) for end in ends]
    plot = plots.losses(means, held_out)
    note = "Grey is the training, and the dots are the examples that were held out."
    return page.document(name, page.card(f"The loss of {name}", plot, note=note))


def spreadsheet(evaluated: Evaluation) -> str:
    """It begins with a byte-order mark, without which Excel misreads UTF-8."""
    names, out = list(evaluated.scores), io.StringIO()
    columns = ["case", "run", "task", "outcome", "status", "answer", "expected", "finding"]
    scored = [f"score_{name}" for name in names]
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, [*columns, "steps", "tokens", "cost", "seconds", *scored]))
    for row in evaluated.items:
        texts = [row.case, row.run, row.task, formatting.verdict(row), row.status, row.answer]
        spent = [row.steps, row.usage.total_tokens, row.usage.cost, row.seconds]
        marks = [row.grades[name].score if name in row.grades else None for name in names]
        writer.writerow(map(_cell, [*texts, row.expected, formatting.finding(row), *spent, *marks]))
    return "\ufeff" + out.getvalue()


def _cell(value: Json) -> Json:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return "'" * bool(_FORMULA.match(text)) + _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
