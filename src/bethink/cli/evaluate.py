"""The `eval` command."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from bethink.agent import Agent
from bethink.cli import bfcl_views, views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import AsJson, NewId, Recipe, StorePath, with_recipe
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.errors import SetupError
from bethink.core.messages import Json, new_id
from bethink.core.text import shorten
from bethink.evals import hotpotqa, runner
from bethink.evals.bfcl import running as bfcl
from bethink.evals.bfcl.cases import read_cases
from bethink.evals.runner import Outcome

T = TypeVar("T")


@with_recipe(without=("docs", "check"))
def evaluate(
    recipe: Recipe,
    task: Annotated[str, Argument(help="The benchmark: hotpotqa or bfcl.")],
    data: Annotated[
        Path, Option(metavar="PATH", help="JSON or JSON Lines; for bfcl, or a folder.")
    ],
    corpus: Annotated[
        Path | None,
        Option(metavar="FILE", help="What to search. By default the data's paragraphs, pooled."),
    ] = None,
    skip: Annotated[int, Option(min=0, metavar="N", help="Leave out the first N.")] = 0,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Run at most N.")] = None,
    id: NewId = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Measure an agent on a benchmark."""
    if task not in _BENCHMARKS:
        raise SetupError(f"unknown benchmark {task!r}: choose from {', '.join(_BENCHMARKS)}")
    name = id or f"{task}-{new_id()}"
    _BENCHMARKS[task](recipe, _Eval(name, data, corpus, skip, limit, store, as_json))


@dataclass(frozen=True)
class _Eval:
    name: str
    data: Path
    corpus: Path | None
    skip: int
    limit: int | None
    store: str | None
    as_json: bool

    def chosen(self, cases: list[T]) -> list[T]:
        if not (chosen := cases[self.skip :][: self.limit]):
            raise SetupError(f"{self.data} has no question after the first {self.skip}")
        return chosen

    def agent(self, recipe: Recipe) -> Agent:
        with output_diverted():
            return agent_for(recipe, self.store, None, everyday_tools=False)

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

    def report(self, lines: dict[str, str], whole: dict[str, Json]) -> None:
        if self.as_json:
            emit({"id": self.name, **whole})
        say("Results, with 95% intervals", "bold", stderr=self.as_json)
        width = max(map(len, lines)) + 1
        for label, line in lines.items():
            say(line, label=label.ljust(width), stderr=self.as_json)


def _hotpotqa(recipe: Recipe, job: _Eval) -> None:
    cases = job.chosen(hotpotqa.cases(job.data))
    if job.corpus or not recipe.wikipedia:
        recipe = replace(recipe, docs=str(job.corpus or hotpotqa.pooled_corpus(job.data)))
    agent = job.agent(replace(recipe, instructions=recipe.instructions or hotpotqa.INSTRUCTIONS))
    coming = runner.evaluate(agent, job.name, cases, hotpotqa.SCORES)
    outcomes = job.follow(coming, len(cases), _progress)
    job.report(_lines(outcomes), {"task": "hotpotqa", **_as_json(outcomes)})


def _bfcl(recipe: Recipe, job: _Eval) -> None:
    for flag in ("corpus", "wikipedia", "tools", "critic", "grounding"):
        if (vars(job) | vars(recipe))[flag]:
            raise SetupError(f"bfcl grades one reply, with each case's own tools: drop --{flag}")
    cases = job.chosen(read_cases(job.data))
    coming = bfcl.evaluate(job.agent(recipe), job.name, cases)
    outcomes = job.follow(coming, len(cases), bfcl_views.progress)
    job.report(bfcl_views.lines(outcomes), {"task": "bfcl", **bfcl_views.as_json(outcomes)})


_BENCHMARKS = {"hotpotqa": _hotpotqa, "bfcl": _bfcl}


def _progress(outcome: Outcome, place: str) -> None:
    result, is_right = outcome.result, min(outcome.scores.values()) == 1
    said = shorten(result.answer or "", 60) + ("" if is_right else f" (≠ {outcome.case.expected})")
    status = "" if result.status == "done" else f"{result.status} · "
    say(f"{outcome.seconds:5.1f} s · {status}{said}", "green" if is_right else "", label=place)


def _lines(outcomes: list[Outcome]) -> dict[str, str]:
    figures, statuses = runner.figures(outcomes), Counter(o.result.status for o in outcomes)
    time = figures.seconds
    return {
        "questions": ", ".join(f"{count} {status}" for status, count in statuses.most_common()),
        **{name: score.percent() for name, score in figures.scores.items()},
        "time": f"{time.value:.1f} s a question ({time.low:.1f} to {time.high:.1f})",
        "steps": f"{figures.steps:.1f} a question, {figures.malformed_calls} malformed in all",
        "tokens": f"{views.tokens(figures.usage)}; {figures.evaluated_twice:.1%} evaluated twice",
    }


def _as_json(outcomes: list[Outcome]) -> dict[str, Json]:
    figures = runner.figures(outcomes)
    estimates = {**figures.scores, "seconds": figures.seconds}
    return {
        "n": len(outcomes),
        "steps": figures.steps,
        "malformed_calls": figures.malformed_calls,
        "evaluated_twice": figures.evaluated_twice,
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: [one.low, one.high] for name, one in estimates.items()},
        "usage": views.usage_json(figures.usage),
        "items": [
            {
                "id": outcome.case.id,
                "run": outcome.result.id,
                "status": outcome.result.status,
                "answer": outcome.result.answer,
                "expected": outcome.case.expected,
                **outcome.scores,
                "seconds": round(outcome.seconds, 3),
            }
            for outcome in outcomes
        ],
    }
