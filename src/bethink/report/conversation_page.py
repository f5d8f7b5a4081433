"""A conversation, read from its first turn to its last."""

from collections.abc import Iterator, Sequence

import htpy as h
from htpy import Node
from markupsafe import Markup

from bethink.core.events import Decision, Observed, Question
from bethink.core.journal import Summary
from bethink.core.text import ends, shorten
from bethink.report import formatting, markdown, next_step, page, prompt_page
from bethink.report.queries import RunDetails

PAGE_SIZE = 40  # turns
_MAX_TEXT = 20_000  # characters of a message
_MAX_CALLS = 30  # listed for a turn
_MAX_BRANCHES = 50
_CALL = Markup('<li class="%s"><a href="%s&amp;around=%d#step-%d">%s</a> %s</li>')
_DECIDED = {
    "approve": "Approved",
    "deny": "Denied",
    "happened": "It happened",
    "not_happened": "It did not happen",
}


def render(
    id: str,
    turns: Sequence[Summary],
    branches: Sequence[Summary],
    shown: Sequence[RunDetails],
    number: int,
    store: str,
) -> Node:
    """`shown` are the turns on the page with this number."""

    def link(number: int) -> str:
        return page.url("/conversation", id=id, page=number)

    pager = page.pager(number, len(turns), PAGE_SIZE, link, "Earlier", "Later")
    last_page = -(-len(turns) // PAGE_SIZE)
    unsuccessful = [(n, turn) for n, turn in enumerate(turns, 1) if turn.status != "done"]
    return h.div(".conversation")[
        h.p(".about")[
            h.span[f"A conversation of {page.count(len(turns), 'turn')}"],
            number > 1 and h.a(href=link(1))["First turn"],
            h.a(href=f"{link(last_page)}#turn-{len(turns)}")["Latest turn"],
        ],
        h.h1[shorten(turns[0].task, 200)],
        _links("turn", "not done", [(t, f"Turn {n}", f"#turn-{n}") for n, t in unsuccessful]),
        _links("run", "on other branches", [(run, run.id, "") for run in branches]),
        h.div("#above")[pager],
        (_turn(run, n, run.id == id) for n, run in enumerate(shown, (number - 1) * PAGE_SIZE + 1)),
        shown[-1].id == turns[-1].id and next_step.render(shown[-1], store),
        h.div("#below")[pager],
    ]


def _links(noun: str, kind: str, runs: Sequence[tuple[Summary, str, str]]) -> Node:
    items = (
        h.li[
            h.a(href=page.url("/conversation", id=run.id) + anchor)[name],
            [" ", page.pill(run.status), " ", shorten(run.task, 80)],
        ]
        for run, name, anchor in runs[-_MAX_BRANCHES:]
    )
    latest = f", the latest {_MAX_BRANCHES} shown" * (len(runs) > _MAX_BRANCHES)
    summary = h.summary[f"{page.count(len(runs), noun)} {kind}{latest}"]
    return bool(runs) and h.details(id=f"{noun}s")[summary, h.ul[items]]


def _turn(run: RunDetails, number: int, is_current: bool) -> Node:
    result, started, to = run.result, run.started, page.url("/run", id=run.id)
    has_stopped = result.status not in ("done", "unfinished") and not result.question
    return h.article(".turn", id=f"turn-{number}")[
        h.p(".about", id="current" if is_current else None)[
            page.nav_link(to, f"Turn {number:,}"),
            h.time[page.when(run.entries[0].at)],
            run.status != "done" and page.pill(run.status),
            started.forked_from and h.span[f"forked from {started.forked_from}"],
        ],
        prompt_page.given_history(started.history),
        h.div(".said", dir="auto")[ends(result.task, _MAX_TEXT), page.attachments(started.message)],
        _calls(run, to),
        _exchanges(run),
        result.answer
        and h.div(".reply", dir="auto")[markdown.render(ends(result.answer, _MAX_TEXT))],
        (h.p(".quiet.unverified")[f"Unverified: {claim}"] for claim in result.ungrounded[:5]),
        has_stopped and h.p(".callout.bad")[ends(result.reason, 2000)],
    ]


def _calls(run: RunDetails, to: str) -> Node:
    made = [
        (number, entry.event)
        for number, step in enumerate(run.record.steps)
        for entry in step
        if isinstance(entry.event, Observed) and entry.event.call.tool not in ("", "ask_user")
    ]

    def line(step: int, one: Observed) -> Node:
        seen = "(not repeated)" if one.outcome == "repeat" else shorten(one.observation.text, 140)
        call = formatting.visible(shorten(str(one.call), 140))
        return _CALL % ("bad" * one.observation.error, to, step, step, call, f"→ {seen}")

    names = ", ".join(dict.fromkeys(one.call.tool for _, one in made))
    failed = sum(one.observation.error for _, one in made)
    summary = f"{page.count(len(made), 'call')}{f', {failed:,} failed' * bool(failed)}"
    return (
        bool(made)
        and h.details(".steps")[
            h.summary[f"{summary}: {shorten(names, 80)}"],
            h.ul[
                (line(*pair) for pair in made[:_MAX_CALLS]),
                len(made) > _MAX_CALLS and h.li[h.a(href=to)[f"{len(made) - _MAX_CALLS:,} more"]],
            ],
        ]
    )


def _exchanges(run: RunDetails) -> Iterator[Node]:
    """The questions that were settled during the turn, each with its answer."""
    asked = {e.path: e.event for e in run.entries if isinstance(e.event, Question)}
    for entry in run.entries:
        if not isinstance(decision := entry.event, Decision):
            continue
        if question := asked.get(entry.path.removesuffix("=")):
            text = ends(question.text, _MAX_TEXT)
            if question.kind == "question":
                yield h.div(".reply", dir="auto")[markdown.render(text)]
            else:
                yield h.pre(".quiet")[formatting.visible(text)]
        if decision.kind == "lapse":
            yield h.p(".quiet")["This was never answered."]
        else:
            edit = formatting.as_json(decision.args) if decision.args else ""
            parts = filter(None, [_DECIDED.get(decision.kind), edit, decision.text])
            yield h.div(".said", dir="auto")[ends(": ".join(parts), _MAX_TEXT)]
