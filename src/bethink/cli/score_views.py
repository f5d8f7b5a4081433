"""What `eval` shows of a benchmark whose answers are scored."""

from collections import Counter

from bethink.cli import views
from bethink.cli.terminal import say
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.evals import runner
from bethink.evals.runner import Outcome


def progress(outcome: Outcome, place: str) -> None:
    result, is_right = outcome.result, next(iter(outcome.scores.values())) == 1
    marks = ", ".join(f"{name} {score:.2g}" for name, score in outcome.scores.items())
    said = f"{shorten(result.answer or '', 60)} · {marks}"
    status = "" if result.status == "done" else f"{result.status} · "
    say(f"{result.seconds:5.1f} s · {status}{said}", "green" if is_right else "", label=place)


def lines(outcomes: list[Outcome]) -> dict[str, str]:
    figures, statuses = runner.figures(outcomes), Counter(o.result.status for o in outcomes)
    time = figures.seconds
    return {
        "questions": ", ".join(f"{count} {status}" for status, count in statuses.most_common()),
        **{name: score.percent() for name, score in figures.scores.items()},
        "time": f"{time.value:.1f} s a question ({time.low:.1f} to {time.high:.1f})",
        "steps": f"{figures.steps:.1f} a question, {figures.malformed_calls} malformed in all",
        "tokens": f"{views.tokens(figures.usage)}; {figures.evaluated_twice:.1%} evaluated twice",
    }


def as_json(outcomes: list[Outcome]) -> dict[str, Json]:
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
                "seconds": outcome.result.seconds,
                "nodes": len(outcome.result.tree),
            }
            for outcome in outcomes
        ],
    }
