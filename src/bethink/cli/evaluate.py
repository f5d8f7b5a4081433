"""The `eval` command."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bethink.cli import views
from bethink.cli.assembly import agent_for
from bethink.cli.flags import AsJson, NewId, Recipe, StorePath, with_recipe
from bethink.cli.terminal import emit, output_diverted, say
from bethink.core.errors import SetupError
from bethink.core.messages import Json, new_id
from bethink.core.text import shorten
from bethink.evals import hotpotqa, runner
from bethink.evals.runner import Outcome


@with_recipe(without=("docs", "check"))
def evaluate(
    recipe: Recipe,
    task: Annotated[str, Argument(help="The benchmark: hotpotqa.")],
    data: Annotated[Path, Option(metavar="FILE", help="Its questions, as JSON or JSON Lines.")],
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
    if task != "hotpotqa":
        raise SetupError(f"unknown benchmark {task!r}: choose from hotpotqa")
    if not (cases := hotpotqa.cases(data)[skip:][:limit]):
        raise SetupError(f"{data} has no question after the first {skip}")
    if corpus or not recipe.wikipedia:
        recipe = replace(recipe, docs=str(corpus or hotpotqa.pooled_corpus(data)))
    recipe = replace(recipe, instructions=recipe.instructions or hotpotqa.INSTRUCTIONS)
    with output_diverted():
        agent = agent_for(recipe, store, None, everyday_tools=False)
    name, outcomes = id or f"{task}-{new_id()}", []
    say(f"Eval {name}, of {len(cases)} questions. If it is stopped, add --id {name}.", "dim")
    try:
        with output_diverted():
            for outcome in runner.evaluate(agent, name, cases, hotpotqa.SCORES):
                outcomes.append(outcome)
                _progress(outcome, f"{len(outcomes)}/{len(cases)}")
    except KeyboardInterrupt:
        say(f"\nStopped. To go on, run the same command with --id {name}.", "yellow")
        raise typer.Exit(130) from None
    if as_json:
        emit({"id": name, "task": task, **_as_json(outcomes)})
    _report(outcomes, stderr=as_json)


def _progress(outcome: Outcome, place: str) -> None:
    result, is_right = outcome.result, min(outcome.scores.values()) == 1
    said = shorten(result.answer or "", 60) + ("" if is_right else f" (≠ {outcome.case.expected})")
    status = "" if result.status == "done" else f"{result.status} · "
    say(f"{outcome.seconds:5.1f} s · {status}{said}", "green" if is_right else "", label=place)


def _report(outcomes: list[Outcome], *, stderr: bool) -> None:
    figures, statuses = runner.figures(outcomes), Counter(o.result.status for o in outcomes)
    time = figures.seconds
    lines = {
        "questions": ", ".join(f"{count} {status}" for status, count in statuses.most_common()),
        **{name: score.percent() for name, score in figures.scores.items()},
        "time": f"{time.value:.1f} s a question ({time.low:.1f} to {time.high:.1f})",
        "steps": f"{figures.steps:.1f} a question, {figures.malformed_calls} malformed in all",
        "tokens": f"{views.tokens(figures.usage)}; {figures.evaluated_twice:.1%} evaluated twice",
    }
    say("Results, with 95% intervals", "bold", stderr=stderr)
    for label, line in lines.items():
        say(line, label=label, stderr=stderr)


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
