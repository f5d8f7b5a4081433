"""Reports that stand alone: pages that load nothing, and a table for a spreadsheet."""

import csv
import io
import re
from contextlib import suppress

import htpy as h

from bethink.core.errors import BethinkError
from bethink.core.grades import Graded
from bethink.core.journal import Journal
from bethink.core.messages import Json, as_text
from bethink.core.text import shorten
from bethink.evals.comparison import Comparison
from bethink.evals.evaluation import Evaluation
from bethink.report import page, reading, scores, wording
from bethink.report import run as run_page
from bethink.runtime.result import result_of
from bethink.store import recorded

_RUNS, _STEPS = 50, 2000  # the most that an eval's page holds
_ROOM = 60_000  # characters for the texts of each
_FORMULA = re.compile(r"[\t\r]|[\s\0-\x1f]*[=+\-@＝＋－＠]")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


async def run(journal: Journal, id: str) -> str:
    record = await reading.run(journal, id)
    return page.document(shorten(record.result.task, 60), run_page.whole(record, is_served=False))


async def evaluation(journal: Journal, of: Evaluation) -> str:
    """With the timelines of its first failed and flagged runs."""
    inside, steps = dict[str, h.Node](), 0
    for row in scores.worst_first(of.items)[:_RUNS]:
        if (not row.passed or row.flagged) and (steps := steps + row.steps) <= _STEPS:
            with suppress(BethinkError):  # it never began, or has been deleted
                inside[row.run] = await _inset(journal, row)
    body = scores.one(
        of,
        await reading.peers(journal, of),
        lambda r: f"#run-{r.place}" if r.run in inside else None,
    )
    return page.document(of.id, [body, inside and page.card("Runs", *inside.values())])


async def _inset(journal: Journal, row: Graded) -> h.Node:
    record = reading.Record(result_of(row.run, await recorded(journal, row.run)), row, 0)
    body = run_page.body(record, is_served=False, prefix=f"run-{row.place}-", room=_ROOM)
    title = h.summary[page.pill(wording.verdict(row)), " ", row.task]
    return h.details(".inset", id=f"run-{row.place}")[title, body]


def comparison(both: Comparison) -> str:
    return page.document(f"{both.before.id} → {both.after.id}", scores.two(both, lambda row: None))


def spreadsheet(of: Evaluation) -> str:
    """It begins with a byte-order mark, without which Excel misreads UTF-8."""
    names, out = list(of.scores), io.StringIO()
    columns = ["case", "run", "task", "outcome", "status", "answer", "expected", "finding"]
    scored = [f"score_{name}" for name in names]
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, [*columns, "steps", "tokens", "cost", "seconds", *scored]))
    for row in of.items:
        texts = [row.case, row.run, row.task, wording.verdict(row), row.status, row.answer]
        spent = [row.steps, row.usage.total_tokens, row.usage.cost, row.seconds]
        marks = [row.grades[name].score if name in row.grades else None for name in names]
        writer.writerow(map(_cell, [*texts, row.expected, wording.finding(row), *spent, *marks]))
    return "\ufeff" + out.getvalue()


def _cell(value: Json) -> Json:
    """An apostrophe before what would be a formula keeps it text."""
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return "'" * bool(_FORMULA.match(text)) + _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
