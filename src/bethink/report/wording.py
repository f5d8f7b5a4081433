"""How findings are put, alike in the terminal and on a page."""

from collections.abc import Callable

from bethink.core.grades import Diagnosis, Graded
from bethink.core.model import Usage
from bethink.evals.comparison import Comparison
from bethink.evals.evaluation import Evaluation

ORACLE = "the answer key judged each try"


def spaced(name: str) -> str:
    return name.replace("_", " ")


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
    """What many failures may have in common."""
    tool = "" if diagnosis.kind == "search_error" else diagnosis.tool
    return spaced(diagnosis.kind) + (tool and f" in {tool}")


def finding(row: Graded) -> str:
    """What is wrong with a run, in a line. Empty if nothing is."""
    if found := row.diagnosis:
        return f"{spaced(found.kind)} at step {found.step}: {found.why}"
    faults = (
        f"{spaced(name)}, step {grade.step}: {grade.note}"
        for name, grade in row.grades.items()
        if grade.score < 1 and grade.step
    )
    return row.error or next(faults, "")


def change(both: Comparison) -> str:
    change, cases = both.change, len(both.after._by_case)
    points = (
        f"{change.value * 100:+.1f} points ({change.low * 100:+.1f} to {change.high * 100:+.1f})"
    )
    doubt = ", which may be chance" * (change.low <= 0 <= change.high)
    left_out = f"; {both.unpaired} more are in only one of them" * bool(both.unpaired)
    return f"{points} on {cases} paired cases{doubt}{left_out}"


def side_by_side(both: Comparison) -> dict[str, tuple[str, str]]:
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
        lines[spaced(kind)] = (
            str(sides[0].failures.get(kind, 0)),
            str(sides[1].failures.get(kind, 0)),
        )
    lines["tokens a run"] = pair(lambda one: f"{one.usage.total_tokens / len(one.items):,.0f}")
    if any(one.usage.cost for one in sides):
        lines["cost a run"] = pair(lambda one: dollars((one.usage.cost or 0) / len(one.items)))
    return lines | {"seconds a run": pair(lambda one: f"{one.seconds.value:.1f}")}
