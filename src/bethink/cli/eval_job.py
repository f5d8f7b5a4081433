"""Running an eval, with its progress on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import typer
from rich.progress import MofNCompleteColumn, Progress

from bethink import Agent, Reflexion, SetupError, Strategy, strategies
from bethink.cli import eval_views
from bethink.cli.agents import build_agent, tuned
from bethink.cli.flags import AgentOptions, given_flags
from bethink.cli.stored_options import trust_own_servers
from bethink.cli.terminal import console, echo, stdout_to_stderr
from bethink.core.settings import cache_folder
from bethink.evals import Evaluation, Graded, Suite, runner
from bethink.evals.marking import Marker
from bethink.models import open_model
from bethink.runtime.blocking import wait_for

T = TypeVar("T")


@dataclass
class Job:
    """What `eval` was asked to do. Benchmarks see it as `bethink.benchmarks.job.Job`."""

    options: AgentOptions
    task: str
    eval_id: str
    data: Path
    corpus: Path | None
    marker: str | None
    diagnose_by_model: bool
    selection: slice
    store: str | None
    settings: runner.Settings

    def __post_init__(self) -> None:
        self.flags, self.cache = given_flags(self.options), cache_folder()

    def select(self, cases: list[T]) -> list[T]:
        if not (selected := cases[self.selection]):
            raise SetupError(f"{self.data} has no case after the first {self.selection.start}")
        return selected

    def agent(
        self, *, docs: Path | None = None, trial_steps: int | None = None, **defaults: Any
    ) -> Agent:
        options = replace(self.options, docs=str(docs)) if docs else self.options
        if trial_steps:  # each trial has that many steps, or else its share of --max-steps
            breadth = strategies.breadth(strategy := self._strategy())
            total = options.max_steps or trial_steps * breadth
            options, steps = replace(options, max_steps=total), max(total // breadth, 1)
            defaults["strategy"] = strategies.tuned(strategy, "steps", steps, of=Reflexion)
        trust_own_servers()
        defaults.setdefault("default_tools", False)
        with stdout_to_stderr():
            return build_agent(options, self.store, None, **defaults)

    def marker_agent(self, output: Any) -> Agent:
        options = AgentOptions(model=self.marker or self.options.model, strategy="io")
        return replace(self, options=options).agent(output=output)

    def tries_alternatives(self) -> bool:
        return strategies.breadth(self._strategy()) > 1

    def _strategy(self) -> Strategy:
        return tuned(self.options.strategy or "react", self.options)

    def open_marker(self, agent: Agent) -> Marker:
        return Marker(open_model(self.marker or agent.config.model), agent.config.store)

    def run(self, agent: Agent, suite: Suite) -> Evaluation:
        if self.diagnose_by_model:
            suite = replace(suite, _diagnoser=self.open_marker(agent))
        name, count = self.eval_id, len(suite.cases) * self.settings.repeat
        echo(f"Eval {name}, of {count} runs. If it is stopped, add --id {name}.", "dim")
        try:
            with stdout_to_stderr(), _progress(count) as advance:
                settings = replace(self.settings, on_graded=advance)
                return wait_for(runner.evaluate(agent, name, suite, settings))
        except KeyboardInterrupt:
            echo(f"\nStopped. To resume, run the same command with --id {name}.", "yellow")
            raise typer.Exit(130) from None


@contextmanager
def _progress(count: int) -> Iterator[Callable[[Graded], None]]:
    """A line for each run, and on a terminal a bar beneath them."""
    stream, ended, passes = console(stderr=True), 0, 0
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=stream, transient=True, disable=not stream.is_terminal)
    with bar:
        task = bar.add_task("", total=count)

        def advance(row: Graded) -> None:
            nonlocal ended, passes
            ended, passes = ended + 1, passes + row.passed
            eval_views.progress(row, f"{ended}/{count}")
            bar.update(task, completed=ended, description=f"{passes} passed")

        yield advance
