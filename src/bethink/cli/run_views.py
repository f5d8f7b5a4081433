"""Printing a run, live or afterwards, as text or JSON."""

import shlex
from dataclasses import asdict, dataclass

import typer

from bethink import Usage
from bethink.cli.decisions import CHOICES
from bethink.cli.terminal import echo, print_json
from bethink.cli.trees import TreePrinter
from bethink.core import events
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.journal import without_password
from bethink.report.formatting import describe, tokens
from bethink.runtime.result import Result, begins_step
from bethink.store import resumes_by_command

_VALUES = {"--edit": " JSON", "--answer": " TEXT"}
_SHOWN_IN_TREE = events.Replied | events.Thought | events.Called | events.Observed | events.Planned
_STYLES = {"seen": "", "warn": "yellow", "bad": "red", "good": "green"}
_SUPPORTING = " · in a result that supports the answer"
_RESUME_HINTS = {
    "budget": "with a higher --max-steps, --max-tokens, --max-cost or --max-seconds",
    "unfinished": "",
    "failed": "once the cause is fixed",
}


@dataclass
class EventPrinter:
    """An `on_event` callback."""

    steps: int = 0
    whole: bool = False
    stderr: bool = True

    def __post_init__(self) -> None:
        self.trees = TreePrinter(whole=self.whole, stderr=self.stderr)

    def __call__(self, event: events.Event) -> None:
        self.steps += begins_step(event)
        if self.trees and not self.whole and isinstance(event, _SHOWN_IN_TREE):
            return
        match event:
            case events.Node():
                self.trees.add(event)
            case events.Ended():
                self.trees.close()
            case events.Committed():
                self._print("", f"Step {self.steps} · the deferred calls were made", "bold blue")
            case events.Started():
                self._print("", f"{event.model} · {event.strategy}", "dim")
                self._print("Task", event.task, "bold")
                if event.model_info.grammar and self.stderr and not event.after:
                    self._print("", "The first step is slow when the tools are new to it.", "dim")
            case events.Replied(step=True):
                cost = f"{tokens(event.usage)} · {event.seconds:.1f} s"
                self._print("", f"Step {self.steps} · {cost}", "bold blue")
            case events.Thought():
                self._print("Thought", event.text, "italic")
            case events.Called():
                self._print("Action", str(event.call), "cyan")
            case events.Observed(observation=seen):
                self._print("Observation", seen.text, "red" if seen.error else "")
            case events.Question() | events.Halted():
                pass  # `print_summary` shows how the run stopped
            case _:
                for label, text, kind in describe(event):
                    for number, line in enumerate(text.split("\n") if label == "Plan" else [text]):
                        self._print(" " if number else label, line, _STYLES.get(kind, "magenta"))

    def _print(self, label: str, text: str, style: str) -> None:
        echo(text if self.whole else shorten(text, 400), style, label=label, stderr=self.stderr)


def print_summary(result: Result, store: str | None, *, stderr: bool = True) -> None:
    """How the run ended, without its answer."""
    for source in _sources(result):
        echo(source, label="Source", stderr=stderr)
    if result.status != "done" and not (result.question and result.question.text == result.reason):
        echo(result.reason, "red", label=result.status.capitalize(), stderr=stderr)
    if result.unresolved:
        echo(result.unresolved, label="Unresolved", stderr=stderr)
    show_question(result, store, stderr=stderr)
    if result.status in _RESUME_HINTS:
        hint = f"{resume_command(result.id, store)} {_RESUME_HINTS[result.status]}"
        _show_next(result, hint, f"agent.resume({result.id!r})", stderr)
    steps = len(result.steps)
    totals = f"{steps} step{'s' * (steps != 1)} · {tokens(result.usage)} · {result.seconds:.1f} s"
    echo(f"{result.status} · run {result.id} · {totals}", "dim", stderr=stderr)
    if result.best_effort:
        echo("This answer is only a best effort:", "yellow", stderr=stderr)


def show_question(result: Result, store: str | None, *, stderr: bool = True) -> None:
    """Each command carries the question's id, so that repeating it answers no later question."""
    if question := result.question:
        echo(question.text, "bold magenta", label="Question", stderr=stderr)
        command = f"{resume_command(result.id, store)} --about {shlex.quote(question.id)}"
        flags = (f"--{choice.replace(' ', '-')}" for choice in CHOICES[question.kind])
        commands = (f"{command} {flag}{_VALUES.get(flag, '')}" for flag in flags)
        call = f"agent.resume({result.id!r}, decision, about={question.id!r})"
        _show_next(result, "\n".join(commands), call, stderr)


def _show_next(result: Result, commands: str, call: str, stderr: bool) -> None:
    text = commands if resumes_by_command(result) else f"{call}, in the program that began it"
    echo(text, label="To go on", stderr=stderr)


def finish(result: Result, as_data: bool) -> None:
    if as_data:
        print_json(as_json(result))
    elif result.answer is not None:
        echo(result.answer, "bold green", stderr=False)
    raise typer.Exit(result.status != "done")


def resume_command(run_id: str, store: str | None) -> str:
    where = ["--store", without_password(store)] if store else []
    return shlex.join(["bethink", "resume", run_id, *where])


def _sources(result: Result) -> list[str]:
    steps = {number for claim in result.claims for number in claim.steps}
    seen = (one for step in result.steps if step.number in steps for one in step.observations)
    supporting = {source for observation in seen for source in observation.sources}
    return [
        f"{source.title} ({source.location})" + _SUPPORTING * (source in supporting)
        for source in result.sources
    ]


def as_json(result: Result) -> dict[str, Json]:
    return {
        "id": result.id,
        "task": result.task,
        "status": result.status,
        "answer": result.answer,
        "reward": result.reward,
        "best_effort": result.best_effort,
        "reason": result.reason,
        "cause": result.cause,
        "files": result.files,
        "unresolved": result.unresolved,
        "question": result.question and asdict(result.question),
        "steps": [asdict(step) for step in result.steps],
        "tree": [asdict(node) for node in result.tree],
        "usage": usage_json(result.usage),
        "sources": [asdict(source) for source in result.sources],
        "claims": [asdict(claim) for claim in result.claims],
    }


def usage_json(usage: Usage) -> dict[str, Json]:
    return {**asdict(usage), "total_tokens": usage.total_tokens}
