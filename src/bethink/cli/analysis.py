"""The commands that look into evals and failed runs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from bethink import Result, Store, evals
from bethink.cli import eval_views
from bethink.cli.agents import build_agent, load_agent
from bethink.cli.flags import AgentName, AgentOptions, AsJson, CsvFile, HtmlFile, RunId, StorePath
from bethink.cli.output_files import save
from bethink.cli.stored_options import reopen
from bethink.cli.terminal import echo, print_json, stdout_to_stderr
from bethink.core.events import Started
from bethink.core.text import shorten
from bethink.evals import Diagnosis, diagnosis, evaluation
from bethink.evals.answers import affirms
from bethink.evals.importing import IMPORTED
from bethink.evals.marking import Marker
from bethink.evals.turns import turns_from, turns_until
from bethink.journal import open_journal
from bethink.models import open_model
from bethink.report import files, formatting, queries
from bethink.runtime.blocking import wait_for

_MAX_LISTED = 20
_RECENT = 200


def report(
    id: Annotated[str | None, Argument(metavar="[EVAL]", help="Omit it to list the evals.")] = None,
    html: HtmlFile = None,
    csv: CsvFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show an eval's figures again, or write them to a file."""
    journal = open_journal(store)
    if id:
        return eval_views.report(evals.load(id, store), journal, as_json, html, csv)
    found = wait_for(evaluation.headers(journal))
    if as_json:
        return print_json({"evals": [{"id": name, **asdict(about)} for name, about in found]})
    lines = {name: f"{a.source} · {a.model} · {a.strategy} · {a.cases} cases" for name, a in found}
    return eval_views.table(lines, stderr=False) if lines else echo("No evals yet.", "dim")


def compare(
    before: Annotated[str, Argument(metavar="BEFORE", help="An eval's id.")],
    after: Annotated[str, Argument(metavar="AFTER", help="Another eval's id.")],
    html: HtmlFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Compare two evals case by case."""
    both = evals.compare(evals.load(before, store), evals.load(after, store))
    flips, sides = {"broken": both.broken, "fixed": both.fixed}, (both.before, both.after)
    if as_json:
        figures = {"change": asdict(both.change), "unpaired": both.unpaired}
        for name, one in zip(("before", "after"), sides, strict=True):
            figures[name] = {"id": one.id, "pass_rate": asdict(one.pass_rate)}
        item = eval_views.item_json
        for name, pairs in flips.items():
            figures[name] = [{"id": a.case, "before": item(a), "after": item(b)} for a, b in pairs]
        print_json(figures)
    echo(f"{before} → {after}: {formatting.change(both)}", "bold", stderr=as_json)
    lines = {name: " → ".join(pair) for name, pair in formatting.comparison_rows(both).items()}
    eval_views.table(lines, stderr=as_json)
    for label, pairs in flips.items():
        for old, new in pairs[:_MAX_LISTED]:
            why = formatting.finding(old if new.passed else new)
            line = shorten(f"{new.case} · {shorten(new.task, 60)} · {why}", 200)
            echo(line, label=label, stderr=as_json)
        if len(pairs) > _MAX_LISTED:
            echo(f"and {len(pairs) - _MAX_LISTED} more", "dim", label=label, stderr=as_json)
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
    calls: Annotated[
        str | None,
        Option("--calls", metavar="CALLS", help="The expected calls, such as 'refund(order=17)'."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A model to refine the diagnosis.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Say why runs failed, and at which step."""
    opened = Store(store)
    marker = Marker(open_model(model), opened.journal) if model else None
    reference = diagnosis.reference(expected, calls)
    failures = _diagnose_ids(opened, ids, reference) if ids else _diagnose_recent(opened)
    found = {
        id: marker.diagnose(_conversation(opened, id), expected, one) if marker else one
        for id, one in failures
    }
    causes = Counter(map(formatting.cause, found.values()))
    if as_json:
        return print_json(
            {"causes": causes, "runs": [{"id": k, **asdict(v)} for k, v in found.items()]}
        )
    for cause, count in causes.most_common():
        echo(f"{count} × {cause}", "bold", stderr=False)
        alike = [id for id, one in found.items() if formatting.cause(one) == cause]
        for id in alike if ids else alike[:3]:
            place = ", ".join(filter(None, [id, found[id].where]))
            echo(f"  {place}: {found[id].why}", stderr=False)
    return None if found or ids else echo(f"None of the newest {_RECENT} runs has failed.", "dim")


def _diagnose_ids(
    opened: Store, ids: list[str], reference: diagnosis.Reference
) -> Iterator[tuple[str, Diagnosis]]:
    """An eval stands for its failures, and a run of one is as the eval diagnosed it."""
    journal, expected = opened.journal, reference.expected
    names = dict(wait_for(evaluation.headers(journal)))
    for id in ids:
        rows = wait_for(evaluation.read(journal, id)).items if id in names else None
        for run in [id] if rows is None else [row.run for row in rows if row.diagnosis]:
            turns = _conversation(opened, run)
            last, has_calls = turns[-1], reference.calls is not None
            is_right = last.status == "done" and expected and affirms(last.answer or "", expected)
            graded = None if expected or has_calls else wait_for(queries.load_run(journal, run)).row
            if graded and graded.diagnosis:
                yield run, graded.diagnosis
            elif graded and graded.passed:
                echo(f"Run {run} passed its eval.", "dim")
            elif is_right and not has_calls:
                echo(f"Run {run} is done, and has the expected answer.", "dim")
            else:
                yield last.id, diagnosis.by_rules(turns, reference)


def _conversation(opened: Store, id: str) -> list[Result]:
    """Up to this run. The first turn of an import stands for all of it."""
    turns = wait_for(turns_until(opened.journal, id))
    started = turns[-1].trace[0]
    if isinstance(started, Started) and started.strategy == IMPORTED and not started.after:
        return wait_for(turns_from(opened.journal, id))
    return turns


def _diagnose_recent(opened: Store) -> Iterator[tuple[str, Diagnosis]]:
    for line in wait_for(queries.list_runs(opened.journal))[:_RECENT]:
        result = opened.result(line.run.id)
        if found := line.diagnosis if line.is_graded else diagnosis.diagnose_ungraded(result):
            yield result.id, found


def probe(
    ids: Annotated[list[str], Argument(metavar="ID...", help="Runs of one agent.")],
    step: Annotated[int | None, Option(metavar="N", help="Only this one.")] = None,
    thought: Annotated[
        str | None, Option(metavar="TEXT", help="The replacement. By default another step's.")
    ] = None,
    agent: AgentName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Take steps again with their thoughts changed or removed, and see if the actions change."""
    with stdout_to_stderr():
        if agent:
            prober = load_agent(agent, AgentOptions(), store)
        else:
            _, options, store = reopen(ids[0], AgentOptions(), store)
            prober = build_agent(options, store, None)
        probed = evals.probe(prober, ids, step=step, thought=thought)
    if as_json:
        rates = {change: asdict(rate) for change, rate in probed.rates.items()}
        print_json(
            {**rates, "steps": [asdict(one) | {"differs": one.differs} for one in probed.steps]}
        )
    counts = Counter(one.change for one in probed.steps)
    echo("How often the action changed, with 95% intervals", "bold", stderr=as_json)
    lines = {f"thought {c}": f"{r.percent()} of {counts[c]}" for c, r in probed.rates.items()}
    eval_views.table(lines, stderr=as_json)


def case(
    id: RunId,
    expected: Annotated[str | None, Option(metavar="TEXT", help="The right answer.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Print a run as a case for `eval`, to add to a file of regression tests."""
    print_json(evals.case_of(id, expected, store=store))
