"""Runs and events as JSON for a client. Prompts, the world and metadata are left out."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

from markdown_it import MarkdownIt

from bethink import Call, events
from bethink.core.events import Entry
from bethink.core.journal import Summary
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.runtime.result import result_of
from bethink.serve.service import FILES, started

_MAX_OBSERVATION = 4000  # characters
_NON_ASCII = re.compile(r"[^ -~\n]")


def run_json(run_id: str, entries: Sequence[Entry], can_approve: bool) -> dict[str, Json]:
    result, first = result_of(run_id, entries), started(entries)
    question = None if result.status == "unfinished" else result.question
    return {
        "id": run_id,
        "conversation": first.conversation or run_id,
        "after": first.after[0] if first.after else None,
        "task": result.task,
        "files": first.metadata.get(FILES, []),
        "status": result.status,
        "cause": result.cause,
        "reason": result.reason,
        "answer": result.answer,
        "answer_html": result.answer and render_markdown(result.answer),
        "question": question and question_json(question),
        "can_approve": can_approve,
        "usage": asdict(result.usage),
        "events": [event_json(entry.event) for entry in entries],
    }


def summary_json(run: Summary) -> dict[str, Json]:
    same = {name: getattr(run, name) for name in ("id", "conversation", "after", "started")}
    return same | {"task": shorten(run.task, 200), "status": run.status}


def question_json(question: events.Question) -> dict[str, Json]:
    call = question.call and _call_json(question.call)
    text = question.text if question.kind == "question" else visible(question.text)
    return {"id": question.id, "kind": question.kind, "text": text, "call": call}


def event_json(event: object) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    match event:
        case events.Started():
            fields = {"task": event.task}
        case events.Thought() | events.Planned():
            fields = {"text": event.text}
        case events.Delta() | events.Decision() | events.Guarded():
            fields = asdict(event)
        case events.Called():
            fields = {"call": _call_json(event.call), "effect": event.effect}
        case events.Observed(observation=seen):
            text = shorten(seen.text, _MAX_OBSERVATION)
            fields = {"call": _call_json(event.call), "text": text, "error": seen.error}
        case events.Question():
            fields = {"kind": event.kind, "text": event.text}
        case events.Ended():
            fields = {name: getattr(event, name) for name in ("status", "cause", "answer")}
        case events.Nested():
            fields = {"name": event.name, "event": event_json(event.event)}
    return {"type": type(event).__name__, **fields}


def _call_json(call: Call) -> dict[str, Json]:
    # `args_json` keeps the digits of a large number, which JavaScript would round.
    text = visible(json.dumps(call.args, ensure_ascii=False, indent=2))
    return {"tool": call.tool, "args": call.args, "args_json": text}


def visible(text: str) -> str:
    """Escapes the characters that could hide or reorder part of what a person approves."""
    return _NON_ASCII.sub(lambda c: c[0] if c[0].isprintable() else json.dumps(c[0])[1:-1], text)


def render_markdown(text: str) -> str:
    """HTML in it stays text. An image becomes a link, since loading it could send data away."""
    # The page's policy allows no style attributes, which only aligned table cells have.
    return str(_markdown().render(text)).replace(' style="text-align:', ' class="align-')


@cache
def _markdown() -> MarkdownIt:
    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://", "mailto:"))

    parser = Parser("commonmark", {"html": False, "breaks": True})
    return parser.enable(["table", "strikethrough"]).disable("image")
