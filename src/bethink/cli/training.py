"""The commands that export runs and fine-tune a model on them."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import rich.progress
import typer
from typer import Argument, Option

from bethink import SetupError, evals
from bethink.cli import eval_views
from bethink.cli.flags import AsJson, StorePath, expand_options, flag
from bethink.cli.output_files import check_writable
from bethink.cli.terminal import console, echo, print_json, stdout_to_stderr
from bethink.cli.user_code import load_grader
from bethink.core.messages import Json, digest
from bethink.core.settings import default_store
from bethink.report import formatting
from bethink.train import Exported, Progress, dataset, training
from bethink.train import export as export_runs
from bethink.train import train as train_model
from bethink.train.training import BASE

Folder = Annotated[Path, Option("--out", metavar="FOLDER", help="A new folder, or one to resume.")]
Test = Annotated[
    str | None, Option("--eval", metavar="'CASES FLAGS'", help="An eval to run before and after.")
]

_LINES = 20  # of progress, where there is no terminal


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="The .jsonl file to write.")],
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID...]", help="Evals or runs. By default all runs.")
    ] = None,
    kind: Annotated[str, Option(metavar="NAME", help="chat, pairs or judge.")] = "chat",
    dialect: Annotated[str, Option(metavar="NAME", help="openai or trl.")] = "openai",
    status: Annotated[
        list[str] | None, Option(metavar="NAME", help="done by default. May be repeated.")
    ] = None,
    min_score: Annotated[
        list[str] | None, Option(metavar="GRADER=N", help="Accept this score instead of a pass.")
    ] = None,
    grader: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An extra grader: built in, or FILE.py:NAME."),
    ] = None,
    trim: Annotated[bool, Option("--trim", help="Leave out wasted steps.")] = False,
    redact: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Hide this too. May be repeated.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write the runs that passed as training data."""
    if file.suffix != ".jsonl":  # or a forgotten file name would export the whole store
        raise SetupError(f"first name the file to write, as examples.jsonl, and not {str(file)!r}")
    check_writable(file)
    choices: dict[str, Any] = {"kind": kind, "dialect": dialect, "status": status or "done"}
    with stdout_to_stderr():
        done = export_runs(
            file,
            ids or (),
            store=store,
            min_scores=dict(map(_min_score, min_score or ())),
            graders=[*map(load_grader, grader or ())],
            trim=trim,
            redact=redact or (),
            **choices,
        )
    if as_json:
        print_json(asdict(done))
    _print_exported(done, file)


def _min_score(given: str) -> tuple[str, float]:
    name, _, minimum = given.rpartition("=")
    if not name or not minimum.replace(".", "", 1).isdecimal():
        raise SetupError(f"--min-score is a grader and a number, such as f1=0.8, not {given!r}")
    return name, float(minimum)


def _print_exported(done: Exported, file: Path) -> None:
    counts = {
        f"examples in {file.name}": done.examples,
        "runs that were good enough": done.runs,
        **{f"runs that {why}": count for why, count in done.left_out.items()},
        "duplicates dropped": done.duplicates,
        "secrets redacted": done.redactions,
    }
    eval_views.table({name: f"{n:,}" for name, n in counts.items() if n}, stderr=True)


_flag = partial(flag, "Training")


@dataclass(frozen=True)
class TrainingOptions:
    base: Annotated[str, _flag("NAME", "A SmolLM2 model: its hub name, or a folder.")] = BASE
    lora: Annotated[bool, _flag(None, "Train an adapter, in less memory.", "--lora")] = False
    layers: Annotated[int | None, _flag("N", "Train only the top N: quicker again.")] = None
    epochs: Annotated[int, _flag("N", "Passes over the examples.")] = 2
    minutes: Annotated[float | None, _flag("N", "A time limit.")] = None
    rate: Annotated[float | None, _flag("N", "1.5e-4 by default, or 5e-4 with --lora.")] = None
    held_out: Annotated[float, _flag("SHARE", "The share of tasks for testing.")] = 0.05


@expand_options(TrainingOptions)
def train(
    options: TrainingOptions,
    data: Annotated[list[Path], Argument(metavar="FILE...", help="Chat JSON Lines.")],
    out: Folder,
    test: Test = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Fine-tune a small model on exported runs, ready for --model."""
    session = _TrainingSession(options, out, test, store)
    dataset.read([file.expanduser() for file in data])  # validate the data before the slow eval
    before = session.test_model(f"local:{options.base}", "before")
    figures = session.train(data, out, before, "after")
    if as_json:
        return print_json(figures)
    return echo(figures["model"], stderr=False)


@expand_options(TrainingOptions)
def bootstrap(
    options: TrainingOptions,
    practice: Annotated[
        str, Argument(metavar="'CASES FLAGS'", help="What to give `bethink eval` in each round.")
    ],
    out: Folder,
    rounds: Annotated[int, Option(metavar="N", min=1, help="It stops sooner if none is new.")] = 3,
    test: Test = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on its own successes: run, keep what passed, train, and repeat."""
    session, model = _TrainingSession(options, out, test, store), f"local:{options.base}"
    before = session.test_model(model, "before")
    ids, done, known = [], [], 0
    for number in range(1, rounds + 1):
        echo(f"Round {number} of {rounds}", "bold")
        first = [
            "--model",
            model,
            *_split_arguments(practice),
        ]  # the user's --model wins in round 1
        ids.append(session.run(first + ["--model", model] * (number > 1), f"practice-{number}").id)
        out.expanduser().mkdir(parents=True, exist_ok=True)
        data = out / f"round-{number}.jsonl"
        _print_exported(exported := export_runs(data, ids, store=store, trim=True), data)
        if exported.examples == known:
            echo("Nothing new passed, so that was the last round.", "yellow")
            break
        done.append(session.train([data], out / f"round-{number}", before, f"after-{number}"))
        model, known = done[-1]["model"], exported.examples
    if as_json:
        return print_json({"model": model, "rounds": done})
    return echo(model, stderr=False)


@dataclass(frozen=True)
class _TrainingSession:
    options: TrainingOptions
    out: Path
    test: str | None
    store: str | None

    def __post_init__(self) -> None:
        training.check_ready(training.Settings(**asdict(self.options)))

    def train(
        self, data: list[Path], folder: Path, before: evals.Evaluation | None, name: str
    ) -> dict[str, Json]:
        with _progress() as update:
            done = train_model(data, folder, **asdict(self.options), on_progress=update)
        lines = {
            "trained": f"on {done.examples:,} examples, {done.epochs:g} times over, "
            f"in {done.seconds / 60:.1f} minutes on the {done.device}",
            "loss plot": str(folder / "loss.html"),
        }
        if done.before and done.after:
            lines["held-out loss"] = f"{done.before.loss:.3f} → {done.after.loss:.3f}"
            lines["exact replies"] = f"{done.before.exact.percent()} → {done.after.exact.percent()}"
        figures = asdict(done)
        if before and (after := self.test_model(done.model, name)):
            both = evals.compare(before, after)
            lines["pass rate"] = f"{before.pass_rate.percent()} → {after.pass_rate.percent()}"
            lines["change"] = formatting.change(both)
            sides = {"before": before, "after": after}
            rates = {k: {"id": v.id, "pass_rate": asdict(v.pass_rate)} for k, v in sides.items()}
            figures["eval"] = rates | {"change": asdict(both.change)}
        eval_views.table(lines, stderr=True)
        return figures

    def test_model(self, model: str, name: str) -> evals.Evaluation | None:
        return (
            self.run([*_split_arguments(self.test), "--model", model], name) if self.test else None
        )

    def run(self, arguments: list[str], name: str) -> evals.Evaluation:
        """In a subprocess, so that the model's memory is freed before training."""
        out, store = self.out.expanduser().absolute(), self.store or default_store()
        id = f"{out.name[:40]}-{digest(str(out))[:6]}-{name}"
        command = [sys.executable, "-m", "bethink", "eval", *arguments, "--id", id]
        if subprocess.run([*command, "--store", store], stdout=sys.__stderr__).returncode:
            raise SetupError(f"the eval {id} did not finish: the cause is above")
        return evals.load(id, store)


def _split_arguments(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise SetupError(f"cannot read {arguments!r} as arguments: {error}") from None


@contextmanager
def _progress() -> Iterator[Callable[[Progress], None]]:
    stream, lines = console(stderr=True), 0
    columns = rich.progress.Progress.get_default_columns()[:3]
    bar = rich.progress.Progress(*columns, console=stream, disable=not stream.is_terminal)
    task = bar.add_task("Loading", total=1)

    def update(progress: Progress) -> None:
        nonlocal lines
        text = (
            f"step {len(progress.losses):,} · loss {fmean(progress.losses[-20:]):.3f} · "
            f"{progress.seconds_left / 60:.1f} minutes left"
        )
        bar.update(task, completed=progress.share, description=text)
        if bar.disable and progress.share * _LINES >= lines:
            lines = int(progress.share * _LINES) + 1
            echo(text, "dim", label=f"{progress.share:.0%}")

    try:
        with bar:
            yield update
    except KeyboardInterrupt:
        echo("\nStopped. To resume, run the same command.", "yellow")
        raise typer.Exit(130) from None
