"""The `eval` command."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from bethink.agent import Agent
from bethink.cli import bfcl_views, score_views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import AsJson, NewId, Recipe, StorePath, with_recipe
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.errors import SetupError
from bethink.core.messages import Json, new_id
from bethink.evals import crosswords, game24, hotpotqa, runner, writing
from bethink.evals.bfcl import running as bfcl
from bethink.evals.bfcl.cases import read_cases
from bethink.evals.runner import Case, Score
from bethink.models import open_model
from bethink.runtime.blocking import wait_for
from bethink.strategies.thoughts import TreeOfThoughts

T = TypeVar("T")


@with_recipe(without=("docs", "check"))
def evaluate(
    recipe: Recipe,
    task: Annotated[str, Argument(help="hotpotqa, bfcl, game24, crosswords or writing.")],
    data: Annotated[
        Path, Option(metavar="PATH", help="The benchmark's own file, or for bfcl a folder.")
    ],
    corpus: Annotated[
        Path | None,
        Option(metavar="FILE", help="What to search. By default the data's paragraphs, pooled."),
    ] = None,
    skip: Annotated[int, Option(min=0, metavar="N", help="Leave out the first N.")] = 0,
    every: Annotated[int, Option(min=1, metavar="N", help="Of the rest, take every Nth.")] = 1,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Run at most N.")] = None,
    marker: Annotated[
        str | None, Option(metavar="MODEL", help="Marks writing. By default the agent's model.")
    ] = None,
    id: NewId = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Measure an agent on a benchmark."""
    if task not in _BENCHMARKS:
        raise SetupError(f"unknown benchmark {task!r}: choose from {', '.join(_BENCHMARKS)}")
    for flag, given, owner in (("corpus", corpus, "hotpotqa"), ("marker", marker, "writing")):
        if given and task != owner:
            raise SetupError(f"--{flag} is for {owner}, and means nothing to {task}")
    name, chosen = id or f"{task}-{new_id()}", slice(skip, limit and skip + limit * every, every)
    _BENCHMARKS[task](recipe, _Eval(task, name, data, corpus, marker, chosen, store, as_json))


@dataclass(frozen=True)
class _Eval:
    task: str
    name: str
    data: Path
    corpus: Path | None
    marker: str | None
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

    def measure(self, agent: Agent, cases: list[Case], scores: dict[str, Score]) -> None:
        coming = runner.evaluate(agent, self.name, cases, scores)
        outcomes = self.follow(coming, len(cases), score_views.progress)
        self.report(score_views.lines(outcomes), score_views.as_json(outcomes))

    def report(self, lines: dict[str, str], whole: dict[str, Json]) -> None:
        if self.as_json:
            emit({"id": self.name, "task": self.task, **whole})
        say("Results, with 95% intervals", "bold", stderr=self.as_json)
        width = max(map(len, lines)) + 1
        for label, line in lines.items():
            say(line, label=label.ljust(width), stderr=self.as_json)


def _hotpotqa(recipe: Recipe, job: _Eval) -> None:
    cases = job.chosen(hotpotqa.cases(job.data))
    if job.corpus or not recipe.wikipedia:
        recipe = replace(recipe, docs=str(job.corpus or hotpotqa.pooled_corpus(job.data)))
    agent = job.agent(replace(recipe, instructions=recipe.instructions or hotpotqa.INSTRUCTIONS))
    job.measure(agent, cases, hotpotqa.SCORES)


def _game24(recipe: Recipe, job: _Eval) -> None:
    cases = job.chosen(game24.cases(job.data))
    tree = game24.tree(wait_for(open_model(recipe.model).prepare()).guided)
    agent = job.agent(recipe, strategy=_own(tree, recipe), examples=game24.EXAMPLES)
    job.measure(agent, cases, game24.SCORES)


def _crosswords(recipe: Recipe, job: _Eval) -> None:
    cases = job.chosen(crosswords.cases(job.data))
    agent = job.agent(recipe, strategy=_own(crosswords.tree(), recipe))
    job.measure(agent, cases, crosswords.SCORES)


def _writing(recipe: Recipe, job: _Eval) -> None:
    cases = job.chosen(writing.cases(job.data))
    agent = job.agent(recipe, strategy=_own(writing.tree(), recipe), examples=())
    marking = Recipe(model=job.marker or recipe.model, strategy="io")
    job.measure(agent, cases, writing.scores(job.agent(marking, output=writing.Mark), job.name))


def _own(tree: TreeOfThoughts, recipe: Recipe) -> TreeOfThoughts | None:
    """The benchmark's own tree, unless another strategy is named."""
    searches = {None: tree.search, "tot-bfs": "bfs", "tot-dfs": "dfs"}
    search: Any = searches.get(recipe.strategy)
    return replace(tree, search=search) if search else None


def _bfcl(recipe: Recipe, job: _Eval) -> None:
    for flag in ("wikipedia", "web", "tools", "mcp", "critic", "grounding"):
        if getattr(recipe, flag):
            raise SetupError(f"bfcl grades one reply, with each case's own tools: drop --{flag}")
    cases = job.chosen(read_cases(job.data))
    coming = bfcl.evaluate(job.agent(recipe), job.name, cases)
    outcomes = job.follow(coming, len(cases), bfcl_views.progress)
    job.report(bfcl_views.lines(outcomes), bfcl_views.as_json(outcomes))


_BENCHMARKS = {
    "hotpotqa": _hotpotqa,
    "bfcl": _bfcl,
    "game24": _game24,
    "crosswords": _crosswords,
    "writing": _writing,
}
