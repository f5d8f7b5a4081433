"""An eval under way: choosing its cases, showing its progress, and reporting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import typer

from bethink.agent import Agent
from bethink.cli import score_views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import Recipe
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.evals import runner
from bethink.evals.runner import Case, Score
from bethink.strategies import levels
from bethink.strategies.reflexion import Evaluator, Reflexion

T = TypeVar("T")
C = TypeVar("C", bound=Case)


@dataclass(frozen=True)
class Eval:
    task: str
    name: str
    data: Path
    corpus: Path | None
    marker: str | None
    oracle: bool
    which: slice
    store: str | None
    as_json: bool

    def chosen(self, cases: list[T]) -> list[T]:
        if not (chosen := cases[self.which]):
            raise SetupError(f"{self.data} has no question after the first {self.which.start}")
        return chosen

    def agent(self, recipe: Recipe, **options: Any) -> Agent:
        with output_diverted():
            return agent_for(recipe, self.store, None, everyday_tools=False, **options)

    def follow(self, coming: Iterator[T], count: int, show: Callable[[T, str], None]) -> list[T]:
        name, outcomes = self.name, []
        say(f"Eval {name}, of {count} questions. If it is stopped, add --id {name}.", "dim")
        try:
            with output_diverted():
                for outcome in coming:
                    outcomes.append(outcome)
                    show(outcome, f"{len(outcomes)}/{count}")
        except KeyboardInterrupt:
            say(f"\nStopped. To go on, run the same command with --id {name}.", "yellow")
            raise typer.Exit(130) from None
        return outcomes

    def measure(
        self,
        agent: Agent,
        cases: list[C],
        scores: dict[str, Score],
        evaluator: Callable[[C], Evaluator] | None = None,
    ) -> None:
        """`evaluator` gives each case's, for a strategy that has trials."""
        if self.oracle:
            if not any(isinstance(level, Reflexion) for level in levels(agent._driver.strategy)):
                raise SetupError("--oracle judges trials, so it needs --strategy reflexion")
            evaluator = partial(runner.oracle, next(iter(scores.values())))
        coming = runner.evaluate(agent, self.name, cases, scores, evaluator)
        outcomes = self.follow(coming, len(cases), score_views.progress)
        told = {"oracle": "the answer key judged each trial"} if self.oracle else {}
        whole = score_views.as_json(outcomes) | {"oracle": self.oracle}
        self.report(score_views.lines(outcomes) | told, whole)

    def report(self, lines: dict[str, str], whole: dict[str, Json]) -> None:
        if self.as_json:
            emit({"id": self.name, "task": self.task, **whole})
        say("Results, with 95% intervals", "bold", stderr=self.as_json)
        width = max(map(len, lines)) + 1
        for label, line in lines.items():
            say(line, label=label.ljust(width), stderr=self.as_json)
