"""Runs and events as JSON for a client. Prompts, the world and metadata are left out."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from bethink import Call, events
from bethink.core.events import Entry
from bethink.core.journal import Summary
from bethink.core.messages import Json
from bethink.core.text import ends, shorten
from bethink.report import markdown
from bethink.report.formatting import visible
from bethink.runtime.result import result_of
from bethink.serve.service import FILES, started

_MAX_OBSERVATION = 4000  # characters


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
        "answer_html": result.answer and markdown.render(result.answer),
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
    return {"id": question.id, **_wording(question), "call": call}


def _wording(question: events.Question) -> dict[str, Json]:
    """The model's own question is Markdown. What a person approves is shown as it is."""
    if question.kind == "question":
        return {"kind": "question", "text": question.text, "html": markdown.render(question.text)}
    return {"kind": question.kind, "text": visible(question.text)}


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
            text = ends(seen.text, _MAX_OBSERVATION)
            fields = {"call": _call_json(event.call), "text": text, "error": seen.error}
            fields["images"] = [image.url for image in seen.images]
        case events.Question():
            fields = _wording(event)
        case events.Ended():
            fields = {name: getattr(event, name) for name in ("status", "cause", "answer")}
        case events.Nested():
            fields = {"name": event.name, "event": event_json(event.event)}
    return {"type": type(event).__name__, **fields}


def _call_json(call: Call) -> dict[str, Json]:
    # `args_json` keeps the digits of a large number, which JavaScript would round.
    text = visible(json.dumps(call.args, ensure_ascii=False, indent=2))
    return {"tool": call.tool, "args": call.args, "args_json": text}
