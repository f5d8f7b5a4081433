"""One node of a search: how it was reached, its steps, and what its judge said."""

from collections.abc import Iterable

import htpy as h

from bethink import SetupError
from bethink.core.events import Entry, Judged, Node, Replied
from bethink.core.text import shorten
from bethink.report import page, searches
from bethink.report.queries import RunDetails
from bethink.report.timeline import Timeline

_MAX_SHOWN = 40  # steps, or verdicts
_SHARED = "shared with the nodes that were made with it"


def render(run: RunDetails, search: str, id: str) -> h.Node:
    nodes = {node.id: node for node in run.record.tree if node.search == search and node.id}
    if not (node := nodes.get(id)):
        raise SetupError("the run has no such node")
    origin, timeline = searches.origin_of(node, run.entries), Timeline(run, is_served=True)
    above = [one for one in nodes.values() if id.startswith(f"{one.id}.")]
    below = [one for one in nodes.values() if one.id.rpartition(".")[0] == id]
    verdicts = [_verdict(entry, timeline) for entry in origin.verdicts[:_MAX_SHOWN]]
    steps = [_step(first, search, timeline) for first in origin.steps[:_MAX_SHOWN]]
    unjudged = (
        "It has the same state as an earlier node, so it was not judged."
        if node.fate == "merged"
        else "No verdict was recorded: its score followed from the state itself."
    )
    return [
        h.p(".about")[
            h.a(href=f"{page.url('/run', id=run.id)}#search{search}")[f"← {run.id}"],
            h.span(class_=f"pill {node.fate}")[node.fate],
            node.score is not None and h.span[f"score {node.score:.2f}"],
        ],
        h.h1[f"Node {id}"],
        h.p[shorten(node.text, 300)],
        bool(above) and page.card("Ancestors", _links(run, above)),
        page.card(
            "The judge",
            h.div(".rows")[verdicts] if verdicts else h.p(".quiet")[unjudged],
            note=_SHARED * bool(verdicts and origin.shares_verdicts),
            id="judge",
        ),
        page.card(
            "Steps",
            h.ol(".timeline")[steps] if steps else h.p(".quiet")["No model was asked for it."],
            note=_SHARED * bool(steps and origin.shares_steps),
            id="steps",
        ),
        bool(below) and page.card("Children", _links(run, below)),
    ]


def link(run_id: str, search: str) -> str:
    """Add a node's id to it."""
    return f"{page.url('/node', id=run_id, search=search)}&node="


def _links(run: RunDetails, nodes: Iterable[Node]) -> h.Node:
    def row(node: Node) -> list[h.Node]:
        return [
            page.nav_link(link(run.id, node.search) + node.id, shorten(node.text, 110) or node.id),
            h.span(class_=f"pill {node.fate}")[node.fate],
            "" if node.score is None else f"{node.score:.2f}",
        ]

    return page.table(("Node", "Fate", "Score"), map(row, nodes))


def _step(first: Entry, search: str, timeline: Timeline) -> h.Node:
    """Without the round's verdicts, which the timeline counts as part of its last step."""
    number = timeline.run.record.step_of(first)
    entries = timeline.run.record.steps[number]
    scope = "/".join(first.path.split("/")[: search.count("/") + 2])
    return timeline.step(number, [entry for entry in entries if entry.path.startswith(f"{scope}/")])


def _verdict(entry: Entry, timeline: Timeline) -> h.Node:
    if isinstance(event := entry.event, Judged):
        said = event.verdict.feedback or "Its function gave a score, and no reason."
        return page.row(f"Score {event.verdict.score:.2g}", timeline.text(said))
    assert isinstance(event, Replied)
    odds = ", ".join(f"{label} {chance:.0%}" for label, chance in event.odds.items())
    body = [timeline.text(event.replies[0].text), odds and h.div(".quiet")[odds]]
    return page.row("Reply", [body, timeline.prompt_link(entry)])
