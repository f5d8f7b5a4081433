"""The commands that look into evals and failed runs."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from bethink import evals
from bethink.cli import score_views
from bethink.cli.assembly import agent_for, own_agent
from bethink.cli.flags import AgentName, AsJson, CsvFile, HtmlFile, Recipe, RunId, StorePath
from bethink.cli.saving import save
from bethink.cli.stored_options import reopen
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.grades import Diagnosis
from bethink.core.text import shorten
from bethink.evals import diagnosis, evaluation
from bethink.evals.answers import holds
from bethink.evals.marking import Marker
from bethink.journal import open_journal
from bethink.models import open_model
from bethink.report import files, reading, wording
from bethink.runtime.blocking import wait_for
from bethink.runtime.result import Result
from bethink.store import Store

_LISTED = 20
_RECENT = 200


def report(
    id: Annotated[
        str | None, Argument(metavar="[EVAL]", help="With none, they are listed.")
    ] = None,
    html: HtmlFile = None,
    csv: CsvFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show an eval's figures again, or write them to a file."""
    journal = open_journal(store)
    if id:
        return score_views.report(evals.load(id, store), journal, as_json, html, csv)
    found = wait_for(evaluation.headers(journal))
    if as_json:
        return emit({"evals": [{"id": name, **asdict(about)} for name, about in found]})
    lines = {name: f"{a.source} · {a.model} · {a.strategy} · {a.cases} cases" for name, a in found}
    return (
        score_views.table(lines, stderr=False) if lines else say("There are no evals yet.", "dim")
    )


def compare(
    before: Annotated[str, Argument(metavar="BEFORE", help="An eval's id.")],
    after: Annotated[str, Argument(metavar="AFTER", help="Another's.")],
    html: HtmlFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Set two evals side by side, paired, with the cases that flipped."""
    both = evals.compare(evals.load(before, store), evals.load(after, store))
    flips, sides = {"broken": both.broken, "fixed": both.fixed}, (both.before, both.after)
    if as_json:
        figures = {"change": asdict(both.change), "unpaired": both.unpaired}
        for name, one in zip(("before", "after"), sides, strict=True):
            figures[name] = {"id": one.id, "pass_rate": asdict(one.pass_rate)}
        item = score_views.item_json
        for name, pairs in flips.items():
            figures[name] = [{"id": a.case, "before": item(a), "after": item(b)} for a, b in pairs]
        emit(figures)
    say(f"{before} → {after}: {wording.change(both)}", "bold", stderr=as_json)
    lines = {name: " → ".join(pair) for name, pair in wording.side_by_side(both).items()}
    score_views.table(lines, stderr=as_json)
    for label, pairs in flips.items():
        for old, new in pairs[:_LISTED]:
            why = wording.finding(old if new.passed else new)
            say(
                shorten(f"{new.case} · {shorten(new.task, 60)} · {why}", 200),
                label=label,
                stderr=as_json,
            )
        if len(pairs) > _LISTED:
            say(f"and {len(pairs) - _LISTED} more", "dim", label=label, stderr=as_json)
    if html:
        save(html, files.comparison(both))


def diagnose(
    ids: Annotated[
        list[str] | None,
        Argument(
            metavar="ID", help=f"Runs or evals. By default the failures among the newest {_RECENT}."
        ),
    ] = None,
    expected: Annotated[str | None, Option(metavar="TEXT", help="The right answer.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Ask it, after the rules.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Say why runs failed, and at which step."""
    records = Store(store)
    marker = Marker(open_model(model), records._journal) if model else None
    found = {
        result.id: marker.diagnose(result, expected, one) if marker else one
        for result, one in (_named(records, ids, expected) if ids else _recent(records))
    }
    causes = Counter(map(wording.cause, found.values()))
    if as_json:
        return emit({"causes": causes, "runs": [{"id": k, **asdict(v)} for k, v in found.items()]})
    for cause, count in causes.most_common():
        say(f"{count} × {cause}", "bold", stderr=False)
        alike = [id for id, one in found.items() if wording.cause(one) == cause]
        for id in alike if ids else alike[:3]:
            say(f"  {id}, step {found[id].step}: {found[id].why}", stderr=False)
    return None if found or ids else say(f"None of the newest {_RECENT} runs has failed.", "dim")


def _named(
    records: Store, ids: list[str], expected: str | None
) -> Iterator[tuple[Result, Diagnosis]]:
    """An eval stands for its failures, and a run of one is as the eval diagnosed it."""
    journal = records._journal
    names = dict(wait_for(evaluation.headers(journal)))
    for id in ids:
        rows = wait_for(evaluation.read(journal, id)).items if id in names else None
        for run in [id] if rows is None else [row.run for row in rows if row.diagnosis]:
            record = wait_for(reading.run(journal, run))
            result, graded = record.result, None if expected else record.row
            if graded and graded.diagnosis:
                yield result, graded.diagnosis
            elif graded and graded.passed:
                say(f"Run {run} passed its eval.", "dim")
            elif result.status == "done" and expected and holds(result.answer or "", expected):
                say(f"Run {run} is done, and has the expected answer.", "dim")
            else:
                yield result, evals.diagnose(result, expected)


def _recent(records: Store) -> Iterator[tuple[Result, Diagnosis]]:
    for line in wait_for(reading.lines(records._journal))[:_RECENT]:
        result = records.result(line.run.id)
        if found := line.diagnosis if line.is_graded else diagnosis.ungraded(result):
            yield result, found


def probe(
    ids: Annotated[list[str], Argument(metavar="ID...", help="Runs of one agent.")],
    step: Annotated[int | None, Option(metavar="N", help="Only this one.")] = None,
    thought: Annotated[
        str | None, Option(metavar="TEXT", help="To put in. By default another step's.")
    ] = None,
    agent: AgentName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Take steps again with their thoughts changed or removed, and see if the actions change."""
    with output_diverted():
        if agent:
            prober = own_agent(agent, Recipe(), store)
        else:
            _, recipe, store = reopen(ids[0], Recipe(), store)
            prober = agent_for(recipe, store, None)
        probed = evals.probe(prober, ids, step=step, thought=thought)
    if as_json:
        rates = {change: asdict(rate) for change, rate in probed.rates.items()}
        emit({**rates, "steps": [asdict(one) | {"differs": one.differs} for one in probed.steps]})
    counts = Counter(one.change for one in probed.steps)
    say("How often the action changed, with 95% intervals", "bold", stderr=as_json)
    lines = {f"thought {c}": f"{r.percent()} of {counts[c]}" for c, r in probed.rates.items()}
    score_views.table(lines, stderr=as_json)


def case(
    id: RunId,
    expected: Annotated[str | None, Option(metavar="TEXT", help="The right answer.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Print a run as a case for `eval`, to add to a file of regression tests."""
    made = reading.as_case(Store(store).result(id), expected)
    typer.echo(json.dumps(made))
