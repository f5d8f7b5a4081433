"""Printing an eval, as text or JSON."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from bethink.cli import run_views
from bethink.cli.output_files import save
from bethink.cli.terminal import echo, print_json
from bethink.core.journal import Journal
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.evals import Estimate, Evaluation, Graded
from bethink.report import files, formatting
from bethink.runtime.blocking import wait_for

_MAX_LISTED = 10


def progress(row: Graded, place: str) -> None:
    status = "" if row.status == "done" else f"{row.status} · "
    text = row.error or f"{formatting.verdict(row)} · {shorten(row.answer or '', 60)}"
    line = f"{row.seconds:5.1f} s · {shorten(row.case, 30)} · {status}{text}"
    echo(line, "green" if row.passed else "red" if row.error else "", label=place)


def report(
    evaluation: Evaluation, journal: Journal, as_json: bool, html: Path | None, csv: Path | None
) -> None:
    if as_json:
        print_json(_as_json(evaluation))
    echo(f"Eval {evaluation.id}, with 95% intervals", "bold", stderr=as_json)
    table(_lines(evaluation), stderr=as_json)
    notable = [row for row in evaluation.items if not row.passed or row.flagged]
    for row in notable[:_MAX_LISTED]:
        line = shorten(f"{row.run}: {formatting.finding(row)}", 200)
        echo(line, label=formatting.verdict(row), stderr=as_json)
    if len(notable) > _MAX_LISTED:
        echo(
            f"and {len(notable) - _MAX_LISTED} more: see them with bethink view",
            "dim",
            stderr=as_json,
        )
    if html:
        save(html, wait_for(files.evaluation(journal, evaluation)))
    if csv:
        save(csv, files.spreadsheet(evaluation))


def table(lines: dict[str, str], *, stderr: bool) -> None:
    labels = [shorten(label, 40) for label in lines]
    for label, line in zip(labels, lines.values(), strict=True):
        echo(line, label=label.ljust(max(map(len, labels)) + 1), stderr=stderr)


def _lines(evaluation: Evaluation) -> dict[str, str]:
    rows, time = evaluation.items, evaluation.seconds
    statuses = Counter(row.status for row in rows).most_common()
    totals = _totals(evaluation)
    twice, planned = totals["evaluated_twice"], evaluation.about.cases * evaluation.about.repeat
    rates = {"pass rate": evaluation.pass_rate, **_rates(evaluation), **evaluation.by_group}
    lines = {
        "runs": ", ".join(f"{count} {status}" for status, count in statuses) or "none",
        **{name: rate.percent() for name, rate in rates.items()},
        "by trial": ", ".join(f"{rate.value:.1%}" for rate in evaluation.by_trial),
        "failures": ", ".join(
            f"{n} {formatting.humanize(k)}" for k, n in evaluation.failures.items()
        ),
        "flagged": f"{totals['flagged']} right, by way of a bad step" * bool(totals["flagged"]),
        "time": f"{time.value:.1f} s a run ({time.low:.1f} to {time.high:.1f})",
        "steps": f"{totals['steps']:.1f} a run, {totals['malformed_calls']} malformed in all",
        "tokens": f"{formatting.tokens(evaluation.usage)}; {twice:.1%} evaluated twice",
        "incomplete": f"{len(rows)} runs of {planned}" * (not evaluation.is_complete),
        "oracle": formatting.ORACLE * evaluation.about.oracle,
    }
    return {label: line for label, line in lines.items() if line}


def _rates(evaluation: Evaluation) -> dict[str, Estimate]:
    return formatting.repeat_rates(evaluation) | evaluation.scores


def _totals(evaluation: Evaluation) -> dict[str, float]:
    rows, usage = evaluation.items, evaluation.usage
    evaluated = max(usage.input_tokens - usage.cached_tokens, 1)
    return {
        "steps": sum(row.steps for row in rows) / max(len(rows), 1),
        "malformed_calls": sum(row.malformed_calls for row in rows),
        "evaluated_twice": sum(row.read_twice for row in rows) / evaluated,
        "flagged": sum(row.flagged for row in rows),
        "errors": sum(bool(row.error) for row in rows),
    }


def _as_json(evaluation: Evaluation) -> dict[str, Json]:
    about = evaluation.about
    rates = {"pass_rate": evaluation.pass_rate, **_rates(evaluation)}
    estimates = rates | {"seconds": evaluation.seconds}
    return {
        **{name: estimate.value for name, estimate in estimates.items()},
        "id": evaluation.id,
        "task": about.source,
        "model": about.model,
        "strategy": about.strategy,
        "n": len(evaluation.items),
        "complete": evaluation.is_complete,
        "oracle": about.oracle,
        **_totals(evaluation),
        "intervals": {name: [one.low, one.high] for name, one in estimates.items()},
        "by_trial": [asdict(rate) for rate in evaluation.by_trial],
        "groups": {name: asdict(rate) for name, rate in evaluation.by_group.items()},
        "failures": evaluation.failures,
        "usage": run_views.usage_json(evaluation.usage),
        "items": [item_json(row) for row in evaluation.items],
    }


def item_json(row: Graded) -> dict[str, Json]:
    kept = ("run", "status", "answer", "expected", "flagged", "error", "group", "seconds", "nodes")
    return {
        **{name: grade.score for name, grade in row.grades.items() if name not in kept},
        "id": row.case,
        "turns": row.turns,
        "pass": row.passed,
        **{name: getattr(row, name) for name in kept},
        "grades": {name: asdict(grade) for name, grade in row.grades.items()},
        "diagnosis": row.diagnosis and asdict(row.diagnosis),
    }
