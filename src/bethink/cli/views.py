"""A run for a person, as it happens or afterwards, and a run as JSON."""

import shlex
from dataclasses import asdict, dataclass

import typer

from bethink.cli.terminal import emit, say
from bethink.cli.trees import Trees
from bethink.core.events import (
    Called,
    Committed,
    Decision,
    Ended,
    Event,
    Guarded,
    Learned,
    Node,
    Observed,
    Opened,
    Planned,
    Recalled,
    Replied,
    Resumed,
    Started,
    Steered,
    Thought,
    Tried,
)
from bethink.core.messages import Json
from bethink.core.model import Usage
from bethink.core.text import shorten
from bethink.journal import without_password
from bethink.report.wording import tokens
from bethink.runtime.result import Result, begins_step

_IN_THE_TREE = Replied | Thought | Called | Observed | Planned
_DECISIONS = {
    "approval": ("--approve", "--edit JSON", "--deny"),
    "plan": ("--approve", "--edit JSON", "--deny"),
    "escalation": ("--approve", "--deny"),
    "in_doubt": ("--happened", "--not-happened"),
}
_NEXT = {
    "budget": "with a higher --max-steps, --max-tokens, --max-cost or --max-seconds",
    "unfinished": "",
    "failed": "once the cause is gone",
}


@dataclass
class Narrator:
    """Call it with each event."""

    steps: int = 0
    whole: bool = False
    stderr: bool = True

    def __post_init__(self) -> None:
        self.trees = Trees(whole=self.whole, stderr=self.stderr)

    def __call__(self, event: Event) -> None:
        self.steps += begins_step(event)
        if self.trees and not self.whole and isinstance(event, _IN_THE_TREE):
            return
        match event:
            case Node():
                self.trees.see(event)
            case Ended():
                self.trees.close()
            case Planned():
                for number, line in enumerate(event.text.split("\n")):
                    self._say(" " if number else "Plan", line, "magenta")
            case Tried():
                outcome = "passed" if event.passed else f"failed: {event.feedback}"
                self._say(f"Trial {event.number}", f"{event.score:.2g} · {outcome}", "magenta")
            case Learned():
                self._say("Lesson", event.text, "magenta")
            case Recalled():
                for one in event.entries:
                    what = one.text if one.kind == "lesson" else f"the example {one.task!r}"
                    self._say("Recalled", f"{one.id}: {what}", "magenta")
            case Committed():
                self._say("", f"Step {self.steps} · what was held is now done", "bold blue")
            case Started():
                self._say("", f"{event.model} · {event.strategy}", "dim")
                self._say("Task", event.task, "bold")
                if event.model_info.needs_guidance and self.stderr and not event.after:
                    self._say("", "The first step is slow: the model reads its prompt.", "dim")
            case Replied(step=True):
                cost = f"{tokens(event.usage)} · {event.seconds:.1f} s"
                self._say("", f"Step {self.steps} · {cost}", "bold blue")
            case Thought():
                self._say("Thought", event.text, "italic")
            case Called():
                self._say("Action", str(event.call), "cyan")
            case Observed(observation=seen):
                self._say("Observation", seen.text, "red" if seen.error else "")
            case Opened():
                self._say("Observation", event.observation.text, "")
            case Guarded():
                self._say("Guard", f"{event.guard}: {event.text}", "yellow")
            case Decision():
                self._say("Decision", f"{event.kind} {event.args or ''} {event.text}", "magenta")
            case Steered():
                self._say("Steered", f"{event.model} {event.thought or ''}", "magenta")
            case Resumed():
                self._say("", "Resumed", "dim")

    def _say(self, label: str, text: str, style: str) -> None:
        say(text if self.whole else shorten(text, 400), style, label=label, stderr=self.stderr)


def conclude(result: Result, store: str | None, *, stderr: bool = True) -> None:
    """All about how a run ended, but its answer."""
    for source in _sources(result):
        say(source, label="Source", stderr=stderr)
    if result.status != "done" and not (result.question and result.question.text == result.reason):
        say(result.reason, "red", label=result.status.capitalize(), stderr=stderr)
    if result.unresolved:
        say(result.unresolved, label="Unresolved", stderr=stderr)
    show_question(result, store, stderr=stderr)
    if result.status in _NEXT:
        hint = f"{resume_command(result.id, store)} {_NEXT[result.status]}"
        say(hint, label="To go on", stderr=stderr)
    steps = len(result.steps)
    totals = f"{steps} step{'s' * (steps != 1)} · {tokens(result.usage)} · {result.seconds:.1f} s"
    say(f"{result.status} · run {result.id} · {totals}", "dim", stderr=stderr)
    if result.best_effort:
        say("This answer is only a best effort:", "yellow", stderr=stderr)


def show_question(result: Result, store: str | None, *, stderr: bool = True) -> None:
    """Each command carries the question's id, so that repeating it answers no later question."""
    if question := result.question:
        say(question.text, "bold magenta", label="Question", stderr=stderr)
        command = f"{resume_command(result.id, store)} --about {shlex.quote(question.id)}"
        commands = (f"{command} {flag}" for flag in _DECISIONS[question.kind])
        say("\n".join(commands), label="To decide", stderr=stderr)


def finish(result: Result, as_data: bool) -> None:
    if as_data:
        emit(as_json(result))
    elif result.answer is not None:
        say(result.answer, "bold green", stderr=False)
    raise typer.Exit(result.status != "done")


def resume_command(run_id: str, store: str | None) -> str:
    where = ["--store", without_password(store)] if store else []
    return shlex.join(["bethink", "resume", run_id, *where])


def _sources(result: Result) -> list[str]:
    steps = {number for claim in result.claims for number in claim.steps}
    seen = (one for step in result.steps if step.number in steps for one in step.observations)
    supporting = {source for observation in seen for source in observation.sources}
    return [
        f"{source.title} ({source.location})" + " · holds the answer" * (source in supporting)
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
