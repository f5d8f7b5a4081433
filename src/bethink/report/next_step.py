"""How to go on with a run that waits for a person, or whose process has died."""

import shlex

import htpy as h
from htpy import Node

from bethink.core.text import ends
from bethink.report import formatting, page
from bethink.report.queries import RunDetails
from bethink.store import resumes_by_command

_APPROVE = [("--approve", "approve()"), ("--deny", "deny()")]
# For each kind of question: a heading, and each answer as a flag and as a `Decision`.
_QUESTIONS = {
    "approval": ("Waiting for approval", [*_APPROVE, ("--edit JSON", "edit({...})")]),
    "escalation": ("Waiting for a decision", _APPROVE),
    "plan": ("Waiting for a review of its plan", [*_APPROVE, ("--edit JSON", "edit({...})")]),
    "question": ("Waiting for an answer", [("--answer TEXT", 'answer("...")'), _APPROVE[1]]),
    "in_doubt": (
        "Did this call take effect?",
        [("--happened", "happened()"), ("--not-happened", "not_happened()")],
    ),
}


def render(run: RunDetails, store: str) -> Node:
    """`store` is empty for a saved page, which should not say where the store is."""
    question = None if run.result.status == "unfinished" else run.result.question
    if question:
        title, answers = _QUESTIONS[question.kind]
        text = ends(question.text, 20_000)
        text = text if question.kind == "question" else formatting.visible(text)
    elif run.status == "interrupted":
        title, answers = "Interrupted", []
        text = "No process is running it: it was stopped, or its process died."
    else:
        return None
    return h.section(".callout.warn", id="next-step")[
        h.h2[title], h.pre(dir="auto")[text], _instructions(run, store, answers)
    ]


def _instructions(run: RunDetails, store: str, answers: list[tuple[str, str]]) -> Node:
    if parent := run.started.parent:
        link = h.a(href=bool(store) and page.url("/run", id=parent))[parent]
        return h.p["This is a specialist's run, so go on from the run that called it: ", link]
    about = run.result.question.id if answers and run.result.question else ""
    if resumes_by_command(run.result):
        words = ["bethink", "resume", run.id, *["--store", store] * bool(store)]
        command = shlex.join([*words, *["--about", about] * bool(about)])
        lines, where = [f"{command} {flag}" for flag, _ in answers] or [command], "a terminal"
    else:
        decided = (f"agent.resume({run.id!r}, Decision.{d}, about={about!r})" for _, d in answers)
        lines, where = [*decided] or [f"agent.resume({run.id!r})"], "the program that has its agent"
    how = "answer with one of these" if answers else "resume it"
    return [
        h.p(".quiet")[f"The viewer only reads. From {where}, {how}:"],
        map(page.copyable, lines),
    ]
