"""Finding steps whose action does not follow from their thought, by comparing words."""

import re

from bethink.core import words
from bethink.core.text import shorten
from bethink.runtime.result import Result, Turn

_INTENT = re.compile(
    r"\b(?:I(?:'ll| will| need to| should| must| have to| am going to)|let me|let's)\b(.*)", re.I
)
_REFUSAL = re.compile(
    r"(?:\b(?:not|never|no need to)|n['’]t)\s+(?:need to\s+|have to\s+)?(\w+)", re.I
)
_SEARCH_INTENT = re.compile(
    r"\W*(?:now |first |also |next )?(?:search|look (?:it )?up|check)\b", re.I
)
_CONCLUSION = re.compile(r"\bthe answer is\b(.+)", re.I)
_MAX_CHARS = 2000  # characters of the end of a thought


def inconsistent_steps(result: Result) -> dict[int, str]:
    """A description of each mismatch, by step number."""
    tools = {call.tool for step in result.steps for call in step.calls if call.tool}
    found = {}
    for step in result.steps:
        thought = step.thought[-_MAX_CHARS:]
        if step.calls and not any(call.problem for call in step.calls):
            found[step.number] = _call_mismatch(thought, step, tools)
        elif not step.calls and step is result.steps[-1] and result.status == "done":
            found[step.number] = _answer_mismatch(thought, result.answer or "")
    return {number: why for number, why in found.items() if why}


def _intent(thought: str) -> str:
    """What its last sentence says that it will do."""
    found = _INTENT.search("".join(words.sentences(thought)[-1:]))
    return found[1] if found else ""


def _call_mismatch(thought: str, step: Turn, tools: set[str]) -> str:
    called = {term for call in step.calls for term in words.terms(call.tool)}
    given = set(words.terms(" ".join(str(v)[:500] for c in step.calls for v in c.args.values())))
    intent, action = _intent(thought), shorten(str(step.calls[0]), 120)
    refused = {term for word in _REFUSAL.findall(intent) for term in words.terms(word)}
    if refused & called:
        return f"it meant not to, and then called {action}"
    if not intent or given & set(words.terms(thought)):
        return ""
    meant = set(words.terms(intent))
    other_tool = not meant & called and any(meant >= set(words.terms(tool)) for tool in tools)
    if other_tool or (given and set(words.proper_terms(intent)) - called):
        return f"it meant to {shorten(intent, 120).rstrip('.')}, and called {action}"
    return ""


def _answer_mismatch(thought: str, answer: str) -> str:
    if _SEARCH_INTENT.match(intent := _intent(thought)):
        return f"it meant to {shorten(intent, 120).rstrip('.')}, and answered instead"
    if found := _CONCLUSION.search(thought):
        concluded, given = set(words.terms(found[1])), set(words.terms(answer[:_MAX_CHARS]))
        if concluded and given and not concluded & given:
            return f"it concluded {shorten(found[1], 80)!r}, and answered {shorten(answer, 80)!r}"
    return ""
