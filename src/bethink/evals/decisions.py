"""A case's decisions, which stand in for the person who approves calls and answers questions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bethink.core.events import Decision, Entry, Question
from bethink.core.messages import Call, Json
from bethink.evals.patterns import matches, parse_calls

_FIELDS = {"kind", "text", "args", "about"}


@dataclass(frozen=True)
class Rule:
    decision: Decision
    about: Call | None = None
    """The calls that it decides, or the kind of a question with no call, such as "escalation"."""
    once: bool = False

    def fits(self, question: Question) -> bool:
        """Only a person can know what became of a call that is in doubt."""
        kinds = ("answer" if question.kind == "question" else "approve", "deny")
        if question.kind == "in_doubt" or self.decision.kind not in kinds:
            return False
        return not self.about or matches(self.about, question.call or Call(question.kind, {}))


def parse_rules(given: Any) -> tuple[Rule, ...]:
    """Those in a list are used once each. A lone one, or those in a dict by call, always apply."""
    if isinstance(given, list | tuple):
        return tuple(one if isinstance(one, Rule) else _rule(one, once=True) for one in given)
    if isinstance(given, Mapping) and "kind" not in given:
        return tuple(_rule(one, about=about) for about, one in given.items())
    return (_rule(given),)


def _rule(given: Any, *, about: Any = None, once: bool = False) -> Rule:
    match given.strip().casefold() if isinstance(given, str) else given:
        case Decision(kind="approve" | "deny" | "answer"):
            decision = given
        case "approve":
            decision = Decision.approve()
        case "deny":
            decision = Decision.deny()
        case str() if about == "ask_user":
            decision = Decision.answer(given)
        case {"kind": "approve" | "deny" | "answer" as kind} if given.keys() <= _FIELDS and (
            isinstance(given.get("args"), dict | None)
        ):
            decision = Decision(kind, str(given.get("text", "")), given.get("args"))
            about = given.get("about", about)
        case _:
            forms = '"approve", "deny" or {"kind": "answer", "text": ...}'
            raise ValueError(f"has the decision {given!r:.80}, which is not {forms}")
    calls = [None] if about is None else parse_calls(about)
    if len(calls) != 1:
        raise ValueError(f"has a decision about {about!r:.80}, which is not one call")
    return Rule(decision, calls[0], once)


def take(rules: list[Rule], question: Question) -> Decision | None:
    """By the first rule that fits, which is removed if it is for one use."""
    rule = next((rule for rule in rules if rule.fits(question)), None)
    if rule and rule.once:
        rules.remove(rule)
    return rule.decision if rule else None


def decided(entries: Sequence[Entry]) -> Iterator[tuple[Question, Decision]]:
    """The approvals, denials and answers that a run was given, in order."""
    questions = {f"{e.path}=": e.event for e in entries if isinstance(e.event, Question)}
    for entry in entries:
        match entry.event:
            case Decision(kind="approve" | "deny" | "answer") as one if entry.path in questions:
                yield questions[entry.path], one


def as_record(question: Question, decision: Decision) -> dict[str, Json]:
    """It is about the same call, apart from any prose, which a model never writes twice alike."""
    about: Json = question.kind
    if call := question.call:
        fixed = {k: v for k, v in call.args.items() if not (isinstance(v, str) and " " in v)}
        about = {"tool": call.tool, "args": fixed} if question.kind != "question" else call.tool
    record = {"kind": decision.kind, "about": about, "text": decision.text, "args": decision.args}
    return {name: value for name, value in record.items() if value}
