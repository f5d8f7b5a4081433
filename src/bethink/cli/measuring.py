"""An eval under way: choosing its cases, showing its progress, and reporting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import typer
from rich.progress import MofNCompleteColumn, Progress

from bethink.agent import Agent
from bethink.cli import score_views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import Recipe
from bethink.cli.stored_options import trust_own_servers
from bethink.cli.terminal import console, output_diverted, say
from bethink.core.errors import SetupError
from bethink.core.grades import Graded
from bethink.evals import runner
from bethink.evals.evaluation import Evaluation
from bethink.evals.grading import Suite
from bethink.evals.marking import Marker
from bethink.models import open_model
from bethink.runtime.blocking import wait_for

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    task: str
    name: str
    data: Path
    corpus: Path | None
    marker: str | None
    diagnoses_by_model: bool
    oracle: bool
    which: slice
    store: str | None
    settings: runner.Settings

    def chosen(self, cases: list[T]) -> list[T]:
        if not (chosen := cases[self.which]):
            raise SetupError(f"{self.data} has no case after the first {self.which.start}")
        return chosen

    def agent(self, recipe: Recipe, *, everyday_tools: bool = False, **options: Any) -> Agent:
        trust_own_servers()
        with output_diverted():
            return agent_for(recipe, self.store, None, everyday_tools=everyday_tools, **options)

    def marking(self, agent: Agent) -> Marker:
        runner = agent._runner
        return Marker(open_model(self.marker or runner.voice.model), runner.journal)

    def measure(self, agent: Agent, suite: Suite) -> Evaluation:
        if self.diagnoses_by_model:
            suite = replace(suite, diagnoser=self.marking(agent))
        name, count = self.name, len(suite.cases) * self.settings.repeat
        say(f"Eval {name}, of {count} runs. If it is stopped, add --id {name}.", "dim")
        try:
            with output_diverted(), _progress(count) as advance:
                settings = replace(self.settings, on_graded=advance)
                return wait_for(runner.evaluate(agent, name, suite, settings))
        except KeyboardInterrupt:
            say(f"\nStopped. To go on, run the same command with --id {name}.", "yellow")
            raise typer.Exit(130) from None


@contextmanager
def _progress(count: int) -> Iterator[Callable[[Graded], None]]:
    """A line for each run, and on a terminal a bar beneath them."""
    screen, ended, passes = console(stderr=True), 0, 0
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal)
    with bar:
        task = bar.add_task("", total=count)

        def advance(row: Graded) -> None:
            nonlocal ended, passes
            ended, passes = ended + 1, passes + row.passed
            score_views.progress(row, f"{ended}/{count}")
            bar.update(task, completed=ended, description=f"{passes} passed")

        yield advance
