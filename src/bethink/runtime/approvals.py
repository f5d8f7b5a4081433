"""Questions for a person. The run stops at one, and a later resume finds the decision."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import pydantic_core

from bethink.core.errors import DecisionError
from bethink.core.events import (
    Called,
    Decision,
    Ended,
    Entry,
    Observed,
    Paused,
    Question,
    Restarted,
    Status,
)
from bethink.core.messages import Call, Json, encodable
from bethink.core.stop import StopRun
from bethink.core.tool import Context, Tool
from bethink.runtime.log import INNER, Log
from bethink.runtime.scope import RunScope

_NUMBER = re.compile(r"(?<![^/])\d+")
_CAUSES = {"plan": "plan_review", "in_doubt": "interrupted"}
_ANSWERS = {
    "approval": ("approve", "deny"),
    "escalation": ("approve", "deny"),
    "plan": ("approve", "deny"),
    "question": ("answer", "deny"),
    "in_doubt": ("happened", "not_happened"),
}


async def decide(run: RunScope, question: Question, number: int = 1) -> Decision:
    """`run` is a scope of the question's own, in which it is the one with this number."""
    path = question_path(run.path, number)
    if decision := decision_on(run, path):
        return decision
    await run.log.mark(question, path)
    status: Status = "in_doubt" if question.kind == "in_doubt" else "waiting"
    raise StopRun(status, question.text, cause=_CAUSES.get(question.kind, question.kind))


def question_path(scope: str, number: int) -> str:
    return f"{scope}/question{number if number > 1 else ''}"


def decision_on(run: RunScope, path: str) -> Decision | None:
    entry = run.log.recall(f"{path}=")
    return entry.event if entry and isinstance(entry.event, Decision) else None


def doubt_about(call: Call) -> Question:
    return Question("in_doubt", f"{call} was started, and whether it took effect is unknown", call)


def open_questions(entries: Iterable[Entry]) -> dict[str, Question]:
    """By path. An external call that was begun and never ended is a question too."""
    by_scope: dict[str, tuple[str, Question]] = {}
    for entry in entries:
        scope = entry.path.rpartition("/")[0]
        match entry.event:
            case Question() as question:
                by_scope[scope] = entry.path, question
            case Called(call, "external", nested=False):
                by_scope[scope] = entry.path, doubt_about(call)
            case Decision() | Paused():
                by_scope.pop(scope, None)
            case Observed() if by_scope:  # its outcome also closes what was asked inside it
                inside = f"{entry.path}/", f"{entry.path}{INNER}"
                by_scope = {s: q for s, q in by_scope.items() if not f"{s}/".startswith(inside)}
            case Restarted() | Ended(status="done") | Ended(superseded=True):
                by_scope.clear()
    found = (by_scope[scope] for scope in sorted(by_scope, key=in_order))
    return {path: replace(question, id=path) for path, question in found}


@dataclass(frozen=True)
class Unfinished:
    """A call that was put to a person or started, and has no outcome."""

    path: str
    call: Call
    is_in_doubt: bool = False
    is_nested: bool = False


def unfinished_calls(entries: Iterable[Entry]) -> list[Unfinished]:
    found: dict[str, Unfinished] = {}
    for entry in entries:
        scope = entry.path.rpartition("/")[0]
        match entry.event:
            case Question("approval", call=Call() as call) if scope.rpartition("/")[2].isdigit():
                found[scope] = Unfinished(scope, call)
            case Called(call, "external", nested=nested):
                found[scope] = Unfinished(scope, call, not nested, nested)
            case Paused() | Decision("not_happened") if scope in found:
                found[scope] = replace(found[scope], is_in_doubt=False)
            case Observed():
                found.pop(entry.path, None)
    return [found[scope] for scope in sorted(found, key=in_order)]


def lapsed_questions(entries: Sequence[Entry]) -> list[str]:
    """What the model asked the user, who did not reply with a decision."""
    lapsed = {e.path for e in entries if isinstance(e.event, Decision) and e.event.kind == "lapse"}
    asked = ((e.path, e.event) for e in entries if isinstance(e.event, Question))
    return [one.text for path, one in asked if one.kind == "question" and f"{path}=" in lapsed]


def record(decision: Decision, log: Log, tools: Iterable[Tool], about: str | None) -> None:
    """It is written with the next entry, so a resume that fails first leaves the question open."""
    path, decision = checked(decision, log.entries, tools, about)
    log.stage(decision, f"{path}=")


def checked(
    decision: Decision, entries: Sequence[Entry], tools: Iterable[Tool], about: str | None
) -> tuple[str, Decision]:
    """With the path of the first open question, which is the one that the result showed."""
    if not isinstance(decision, Decision):
        raise DecisionError(f"expected a Decision, such as Decision.approve(), not {decision!r}")
    if not (questions := open_questions(entries)):
        last = entries[-1].event
        is_lapsed = isinstance(last, Ended) and last.cause in ("cancelled", "superseded")
        why = (
            f": its question lapsed when {last.reason}"
            if isinstance(last, Ended) and is_lapsed
            else ""
        )
        raise DecisionError(f"the run has no open question, so there is nothing to decide{why}")
    path, question = next(iter(questions.items()))
    if about and about != path:
        raise DecisionError(f"that question is not the open one, which is: {question.text}")
    # A fork has copies of its source's decisions, which are older than its start.
    if not about and any(isinstance(e.event, Decision) and e.at > entries[0].at for e in entries):
        raise DecisionError(
            "this is not the run's first question, so a decision must say which it answers: "
            f"give --about {path}, or about=result.question.id, to decide that {question.text}"
        )
    if not isinstance(decision.text, str):
        raise DecisionError(f"a decision's text must be a string, not {decision.text!r:.80}")
    if decision.kind not in _ANSWERS[question.kind]:
        wanted = " or ".join(_ANSWERS[question.kind]).replace("_", " ")
        raise DecisionError(f"the decision must be {wanted}: {question.text}")
    if question.kind == "plan" and decision.args is not None:
        plan = decision.args.get("plan")
        if len(decision.args) > 1 or not isinstance(plan, str) or not plan.strip():
            raise DecisionError('an edit of a plan is {"plan": "1. ...\\n2. ..."}')
        decision = replace(decision, args={"plan": encodable(plan)})
    elif decision.args is not None:
        decision = replace(decision, args=_checked_edit(question.call, decision.args, tools))
    return path, replace(decision, text=encodable(decision.text))


def _checked_edit(call: Call | None, args: dict[str, Json], tools: Iterable[Tool]) -> Json:
    """As JSON, which is how a resume will find it."""
    tools = [one for outer in tools for one in (outer, *outer.calls)]
    tool = next((tool for tool in tools if call and tool.name == call.tool), None)
    if call is None or tool is None:
        raise DecisionError("only a call of one of this agent's own tools can be edited")
    try:
        args = pydantic_core.to_jsonable_python(args)
        tool.bind({**call.args, **args}, Context())
    except (TypeError, ValueError) as error:
        raise DecisionError(f"the edit does not fit {tool.name}: {error}") from None
    return args


@lru_cache(maxsize=4096)
def in_order(path: str) -> tuple[str, ...]:
    """A sort key that puts /2 before /10, and what is marked after /2 between it and /3."""
    return tuple(_NUMBER.sub(lambda number: number[0].zfill(9), path).split("/"))
