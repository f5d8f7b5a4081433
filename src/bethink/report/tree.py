"""A search's tree, drawn a level to a column, with the chosen path along the top."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import htpy as h
from markupsafe import Markup, escape

from bethink.core.events import Fate, Node
from bethink.core.text import shorten

_GAP, _BOX, _ROOT, _ROW = 44, 280, 60, 32
_FATES: tuple[Fate, ...] = ("chosen", "open", "merged", "pruned")
# For thousands of nodes a plain template is several times faster than htpy.
_NODE = (
    '<a class="{fate}"{href} transform="translate({x} {y})"><title>{about}</title>'
    '<rect width="{width}" height="26" rx="6"/><text x="9" y="17">{text}</text>'
    '<text class="score" x="{width}" dx="-8" y="17" text-anchor="end">{score}</text></a>'
)

Level = list[tuple[Node, int, int]]
"""Each node with its parent's row and its own."""


def render(nodes: Sequence[Node], link: str) -> h.Node:
    """Each node links to `link` and its id, unless that is empty."""
    counts = Counter(node.fate for node in nodes if node.id)
    start = h.svg(width=_ROOT + 2, height=_ROW)[_box(nodes[0], 0, "")]
    return [
        h.p(".legend")[(h.span(class_=f)[f"{counts[f]:,} {f}"] for f in _FATES if counts[f])],
        h.div(".scroll.tree", tabindex="0", role="group", aria_label="The search tree")[
            start, (_column(level, link) for level in _levels(nodes))
        ],
    ]


def _levels(nodes: Sequence[Node]) -> Iterator[Level]:
    """A node takes the first free row that is not above its parent's."""
    children = defaultdict(list)
    for node in sorted(nodes, key=lambda node: (_FATES.index(node.fate), -(node.score or 0))):
        if node.id:
            children[node.id.rpartition(".")[0]].append(node)
    level: Level = [(nodes[0], 0, 0)]
    while pairs := [(child, row) for parent, _, row in level for child in children[parent.id]]:
        level, row = [], -1
        for child, above in pairs:
            row = max(row + 1, above)
            level.append((child, above, row))
        yield level


def _column(level: Level, link: str) -> h.Node:
    """One SVG per column, so that the browser lays out only the visible ones."""
    edges = defaultdict(list)
    for node, above, row in level:
        start, end = (place * _ROW + _ROW // 2 for place in (above, row))
        edges[node.fate].append(f"M0 {start}C{_GAP // 2} {start} {_GAP // 2} {end} {_GAP} {end}")
    return h.svg(width=_GAP + _BOX + 1, height=(level[-1][2] + 1) * _ROW)[
        (h.path(class_=fate, d="".join(edges[fate])) for fate in reversed(_FATES) if fate in edges),
        Markup().join(_box(node, row, link) for node, _, row in level),
    ]


def _box(node: Node, row: int, link: str) -> Markup:
    score = "" if node.score is None else f"{node.score:.2f}"
    about = f"{node.id} {node.fate} {score}\n{shorten(node.text, 150 if link else 600)}"
    html = _NODE.format(
        fate=escape(node.fate),
        href=f' href="{escape(link + node.id)}"' if link else "",
        x=_GAP if node.id else 1,
        y=row * _ROW + 3,
        about=escape(about),
        width=_BOX if node.id else _ROOT,
        text=escape(shorten(node.text, 32)) if node.id else "start",
        score=score,
    )
    return Markup(html)
