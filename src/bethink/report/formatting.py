"""Text that the terminal and the pages share."""

import json
import re
from collections.abc import Callable

from bethink import Usage
from bethink.core import events
from bethink.core.messages import Json
from bethink.evals import Comparison, Diagnosis, Estimate, Evaluation, Graded

ORACLE = "the answer key judged each try"
_NOT_PLAIN = re.compile(r"[^ -~\n\t]")


def humanize(name: str) -> str:
    return name.replace("_", " ")


def as_json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def visible(text: str) -> str:
    """Escapes the characters that could hide or reorder part of what a person approves."""
    return _NOT_PLAIN.sub(lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text)


def tokens(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    cost = f" · {dollars(usage.cost)}" if usage.cost else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{cost}"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def verdict(row: Graded) -> str:
    if row.error:
        return "error"
    return "failed" if not row.passed else "flagged" if row.flagged else "passed"


def cause(diagnosis: Diagnosis) -> str:
    """A label to group failures by."""
    if diagnosis.kind == "unknown":
        return "cause unknown"
    tool = "" if diagnosis.kind == "search_error" else diagnosis.tool
    return humanize(diagnosis.kind) + (tool and f" in {tool}")


def finding(row: Graded) -> str:
    """What is wrong with a run, in a line. Empty if nothing is."""
    if found := row.diagnosis:
        return f"{humanize(found.kind)}{found.where and f' at {found.where}'}: {found.why}"
    faults = (
        f"{humanize(name)}, step {grade.step}: {grade.note}"
        for name, grade in row.grades.items()
        if grade.score < 1 and grade.step
    )
    return row.error or next(faults, "")


def repeat_rates(evaluation: Evaluation) -> dict[str, Estimate]:
    if (k := evaluation.about.repeat) == 1:
        return {}
    return {f"pass@{k}": evaluation.pass_at(k), f"pass^{k}": evaluation.pass_all(k)}


def change(both: Comparison) -> str:
    change, cases = both.change, len(both.after._by_case)
    points = (
        f"{change.value * 100:+.1f} points ({change.low * 100:+.1f} to {change.high * 100:+.1f})"
    )
    caveat = ", which may be chance" * (change.low <= 0 <= change.high)
    left_out = f"; {both.unpaired} more are in only one of them" * bool(both.unpaired)
    return f"{points} on {cases} paired cases{caveat}{left_out}"


def comparison_rows(both: Comparison) -> dict[str, tuple[str, str]]:
    sides = both.before, both.after

    def pair(figure: Callable[[Evaluation], str]) -> tuple[str, str]:
        return figure(both.before), figure(both.after)

    lines = {
        "model": pair(lambda one: one.about.model),
        "strategy": pair(lambda one: one.about.strategy),
        "pass rate": pair(lambda one: one.pass_rate.percent()),
    }
    for name in (name for name in both.before.scores if name in both.after.scores):
        lines[name] = (f"{sides[0].scores[name].value:.1%}", f"{sides[1].scores[name].value:.1%}")
    for kind in {**both.before.failures, **both.after.failures}:
        before, after = (str(side.failures.get(kind, 0)) for side in sides)
        lines[humanize(kind)] = before, after
    lines["tokens a run"] = pair(lambda one: f"{one.usage.total_tokens / len(one.items):,.0f}")
    if any(one.usage.cost for one in sides):
        lines["cost a run"] = pair(lambda one: dollars((one.usage.cost or 0) / len(one.items)))
    return lines | {"seconds a run": pair(lambda one: f"{one.seconds.value:.1f}")}


def describe(event: events.Event) -> list[tuple[str, str, str]]:
    """Rows of label, text and style, for the events that are neither replies nor calls."""
    match event:
        case events.Guarded():
            return [("Guard", f"{event.guard}: {event.text}", "warn")]
        case events.Opened():
            return [("Observation", event.observation.text, "seen")]
        case events.Planned():
            return [("Plan", event.text, "")]
        case events.Tried():
            outcome = "passed" if event.passed else f"failed: {event.feedback}"
            return [
                (
                    f"Trial {event.number}",
                    f"{event.score:.2g} · {outcome}",
                    "good" if event.passed else "bad",
                )
            ]
        case events.Learned():
            return [("Lesson", event.text, "lesson")]
        case events.Recalled():
            texts = {e.id: e.task if e.kind == "example" else e.text for e in event.entries}
            return [("Recalled", f"{id}: {text}", "lesson") for id, text in texts.items()]
        case events.Question():
            return [("Question", event.text, "warn")]
        case events.Decision():
            args = as_json(event.args) if event.args else ""
            return [("Decision", f"{event.kind} {args} {event.text}", "warn")]
        case events.Steered():
            return [("Steered", f"{event.model} {event.thought or ''}", "warn")]
        case events.Halted():
            return [("Stopped", event.reason, "bad")]
        case events.Resumed():
            return [("Resumed", "", "")]
    return []


def describe_in_full(event: events.Event) -> list[tuple[str, str, str]]:
    """For a page, which has room for the events that the terminal leaves out."""
    match event:
        case events.Recorded():
            return [("Recorded", f"{event.name}: {as_json(event.value)}", "seen")]
        case events.Judged(verdict=verdict):
            said = [f"score {verdict.score:.2g}", verdict.decision, verdict.feedback]
            return [("Verdict", " · ".join(s for s in said if s not in ("", "continue")), "")]
        case events.Overflowed():
            return [("Too long", event.message, "warn")]
        case events.Resumed():
            return [("Resumed", "The run stopped in this step, and was continued.", "")]
        case events.Restarted():
            text = "The code had changed, so the strategy began again from what had been observed."
            return [("Restarted", text, "warn")]
        case events.Question(kind=kind) if kind != "question":
            return [("Question", visible(event.text), "warn")]
        case events.Decision(kind="answer"):
            return [("User", event.text, "warn")]
    return describe(event)
