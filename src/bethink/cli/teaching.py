"""The commands that teach a model from runs."""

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

from bethink import evals
from bethink import train as teaching
from bethink.cli import score_views
from bethink.cli.flags import AsJson, StorePath, flag, spread
from bethink.cli.saving import writable
from bethink.cli.terminal import console, emit, output_diverted, say
from bethink.cli.user_code import grader_named
from bethink.core.errors import SetupError
from bethink.core.messages import Json, digest
from bethink.core.settings import default_store
from bethink.report import wording
from bethink.train import texts, training
from bethink.train.training import BASE

Folder = Annotated[Path, Option("--out", metavar="FOLDER", help="A new one, or one to go on in.")]
Test = Annotated[
    str | None,
    Option(
        "--eval", metavar="'CASES FLAGS'", help="What to give `bethink eval`, before and after."
    ),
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
        list[str] | None, Option(metavar="GRADER=N", help="Will do in place of a pass.")
    ] = None,
    grader: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="One more to pass: built in, or FILE.py:NAME."),
    ] = None,
    trim: Annotated[bool, Option("--trim", help="Leave out wasted steps.")] = False,
    redact: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Hide this too. May be repeated.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write the runs that passed as training data."""
    if file.suffix != ".jsonl":  # or an id in its place would export the whole store
        raise SetupError(f"first name the file to write, as examples.jsonl, and not {str(file)!r}")
    writable(file)
    choices: dict[str, Any] = {"kind": kind, "dialect": dialect, "status": status or "done"}
    with output_diverted():
        done = teaching.export(
            file,
            ids or (),
            store=store,
            min_scores=dict(map(_least_score, min_score or ())),
            graders=[*map(grader_named, grader or ())],
            trim=trim,
            redact=redact or (),
            **choices,
        )
    if as_json:
        emit(asdict(done))
    _tell_of(done, file)


def _least_score(given: str) -> tuple[str, float]:
    name, _, least = given.rpartition("=")
    if not name or not least.replace(".", "", 1).isdecimal():
        raise SetupError(f"--min-score is a grader and a number, such as f1=0.8, not {given!r}")
    return name, float(least)


def _tell_of(done: teaching.Exported, file: Path) -> None:
    counts = {
        f"examples in {file.name}": done.examples,
        "runs that were good enough": done.runs,
        **{f"runs that {why}": count for why, count in done.left_out.items()},
        "duplicates dropped": done.duplicates,
        "secrets hidden": done.redactions,
    }
    score_views.table({name: f"{n:,}" for name, n in counts.items() if n}, stderr=True)


_flag = partial(flag, "Training")


@dataclass(frozen=True)
class Course:
    """The flags of a training."""

    base: Annotated[str, _flag("NAME", "A SmolLM2 model: its hub name, or a folder.")] = BASE
    lora: Annotated[bool, _flag(None, "Train an adapter: quicker, in less memory.", "--lora")] = (
        False
    )
    layers: Annotated[int | None, _flag("N", "Train only the top N: quicker again.")] = None
    epochs: Annotated[int, _flag("N", "Passes over the examples.")] = 2
    minutes: Annotated[float | None, _flag("N", "End by then, with fewer passes.")] = None
    rate: Annotated[float | None, _flag("N", "1.5e-4 by default, or 5e-4 with --lora.")] = None
    held_out: Annotated[float, _flag("SHARE", "Of the tasks, kept for testing.")] = 0.05


@spread(Course)
def train(
    course: Course,
    data: Annotated[list[Path], Argument(metavar="FILE...", help="Chat JSON Lines.")],
    out: Folder,
    test: Test = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Teach a small model the replies in exported runs, and make it ready for --model."""
    school = _School(course, out, test, store)
    texts.read([file.expanduser() for file in data])  # what is wrong is found before the eval
    before = school.tested(f"local:{course.base}", "before")
    figures = school.taught(data, out, before, "after")
    if as_json:
        return emit(figures)
    return say(figures["model"], stderr=False)


@spread(Course)
def bootstrap(
    course: Course,
    practice: Annotated[
        str, Argument(metavar="'CASES FLAGS'", help="What to give `bethink eval` in each round.")
    ],
    out: Folder,
    rounds: Annotated[int, Option(metavar="N", min=1, help="It stops sooner if none is new.")] = 3,
    test: Test = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Teach a model with no teacher: run, keep what passed, train, and run again."""
    school, model = _School(course, out, test, store), f"local:{course.base}"
    before = school.tested(model, "before")
    ids, done, known = [], [], 0
    for number in range(1, rounds + 1):
        say(f"Round {number} of {rounds}", "bold")
        first = ["--model", model, *_words(practice)]  # the user's --model wins in round 1
        ids.append(school.run(first + ["--model", model] * (number > 1), f"practice-{number}").id)
        out.expanduser().mkdir(parents=True, exist_ok=True)
        data = out / f"round-{number}.jsonl"
        _tell_of(exported := teaching.export(data, ids, store=store, trim=True), data)
        if exported.examples == known:
            say("Nothing new passed, so that was the last round.", "yellow")
            break
        done.append(school.taught([data], out / f"round-{number}", before, f"after-{number}"))
        model, known = done[-1]["model"], exported.examples
    if as_json:
        return emit({"model": model, "rounds": done})
    return say(model, stderr=False)


@dataclass(frozen=True)
class _School:
    course: Course
    out: Path
    test: str | None
    store: str | None

    def __post_init__(self) -> None:
        training.ready(training.Settings(**asdict(self.course)))

    def taught(
        self, data: list[Path], folder: Path, before: evals.Evaluation | None, name: str
    ) -> dict[str, Json]:
        with _progress() as emit_notice:
            done = teaching.train(data, folder, **asdict(self.course), on_progress=emit_notice)
        lines = {
            "trained": f"on {done.examples:,} examples, {done.epochs:g} times over, "
            f"in {done.seconds / 60:.1f} minutes on the {done.device}",
            "loss plot": str(folder / "loss.html"),
        }
        if done.before and done.after:
            lines["held-out loss"] = f"{done.before.loss:.3f} → {done.after.loss:.3f}"
            lines["exact replies"] = f"{done.before.exact.percent()} → {done.after.exact.percent()}"
        figures = asdict(done)
        if before and (after := self.tested(done.model, name)):
            both = evals.compare(before, after)
            lines["pass rate"] = f"{before.pass_rate.percent()} → {after.pass_rate.percent()}"
            lines["change"] = wording.change(both)
            sides = {"before": before, "after": after}
            rates = {k: {"id": v.id, "pass_rate": asdict(v.pass_rate)} for k, v in sides.items()}
            figures["eval"] = rates | {"change": asdict(both.change)}
        score_views.table(lines, stderr=True)
        return figures

    def tested(self, model: str, name: str) -> evals.Evaluation | None:
        return self.run([*_words(self.test), "--model", model], name) if self.test else None

    def run(self, arguments: list[str], name: str) -> evals.Evaluation:
        """In a process of its own, so that its model's memory is free again for the training."""
        out, store = self.out.expanduser().absolute(), self.store or default_store()
        id = f"{out.name[:40]}-{digest(str(out))[:6]}-{name}"
        command = [sys.executable, "-m", "bethink", "eval", *arguments, "--id", id]
        if subprocess.run([*command, "--store", store], stdout=sys.__stderr__).returncode:
            raise SetupError(f"the eval {id} did not finish: the cause is above")
        return evals.load(id, store)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise SetupError(f"cannot read {arguments!r} as arguments: {error}") from None


@contextmanager
def _progress() -> Iterator[Callable[[teaching.Progress], None]]:
    screen, lines = console(stderr=True), 0
    columns = rich.progress.Progress.get_default_columns()[:3]
    bar = rich.progress.Progress(*columns, console=screen, disable=not screen.is_terminal)
    task = bar.add_task("Loading", total=1)

    def emit_notice(now: teaching.Progress) -> None:
        nonlocal lines
        said = (
            f"step {len(now.losses):,} · loss {fmean(now.losses[-20:]):.3f} · "
            f"{now.seconds_left / 60:.1f} minutes left"
        )
        bar.update(task, completed=now.share, description=said)
        if bar.disable and now.share * _LINES >= lines:
            lines = int(now.share * _LINES) + 1
            say(said, "dim", label=f"{now.share:.0%}")

    try:
        with bar:
            yield emit_notice
    except KeyboardInterrupt:
        say("\nStopped. To go on, run the same command.", "yellow")
        raise typer.Exit(130) from None
