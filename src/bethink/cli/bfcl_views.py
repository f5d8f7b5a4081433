"""What `eval bfcl` shows."""

from bethink.cli import views
from bethink.cli.terminal import say
from bethink.core.messages import Json
from bethink.core.model import Usage
from bethink.core.text import shorten
from bethink.evals.bfcl.running import Outcome, accuracy, by_category


def progress(outcome: Outcome, place: str) -> None:
    result, mark = outcome.result, "right" if outcome.correct else "wrong"
    said = shorten(result.answer or f"{result.status}: {result.reason}", 80)
    say(f"{outcome.case.id} · {mark} · {said}", "green" if outcome.correct else "", label=place)


def lines(outcomes: list[Outcome]) -> dict[str, str]:
    groups = by_category(outcomes) | {"overall": outcomes}
    return {name: _line(group) for name, group in groups.items()} | {
        "tokens": views.tokens(_usage(outcomes))
    }


def as_json(outcomes: list[Outcome]) -> dict[str, Json]:
    return {
        **_figures(outcomes),
        "categories": {name: _figures(group) for name, group in by_category(outcomes).items()},
        "usage": views.usage_json(_usage(outcomes)),
        "items": [
            {
                "id": outcome.case.id,
                "category": outcome.case.category,
                "run": outcome.result.id,
                "status": outcome.result.status,
                "answer": outcome.result.answer,
                "calls": [{"tool": c.tool, "args": c.args} for c in outcome.calls if not c.problem],
                "expected": outcome.case.expected,
                "correct": outcome.correct,
                "malformed": outcome.malformed,
            }
            for outcome in outcomes
        ],
    }


def _line(outcomes: list[Outcome]) -> str:
    counts = "of {n}; {malformed} malformed, {no_reply} with no reply"
    return f"{accuracy(outcomes).percent()} {counts.format(**_figures(outcomes))}"


def _figures(outcomes: list[Outcome]) -> dict[str, Json]:
    estimate = accuracy(outcomes)
    return {
        "n": len(outcomes),
        "accuracy": estimate.value,
        "intervals": {"accuracy": [estimate.low, estimate.high]},
        "malformed": sum(outcome.malformed for outcome in outcomes),
        "no_reply": sum(not outcome.result.steps for outcome in outcomes),
    }


def _usage(outcomes: list[Outcome]) -> Usage:
    return sum((outcome.result.usage for outcome in outcomes), Usage())
