"""A search's tree, drawn from left to right, with the chosen path along the top."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import htpy as h

from bethink.core.events import Fate, Node
from bethink.core.text import shorten

_BOX, _COLUMN, _ROW, _TALL = 290, 322, 32, 26
_ROOT = 60
_FATES: tuple[Fate, ...] = ("chosen", "open", "merged", "pruned")


def drawn(nodes: Sequence[Node]) -> h.Node:
    placed = list(_placed(nodes))
    places = {node.id: (depth, row) for node, depth, row in placed}
    width = _x(max(depth for _, depth, _ in placed)) + _BOX + 4
    height = (max(row for _, _, row in placed) + 1) * _ROW
    edges = defaultdict(list)
    for node, depth, row in placed[1:]:
        edges[node.fate].append(_edge(depth, places[node.id.rpartition(".")[0]][1], row))
    counts = Counter(node.fate for node in nodes if node.id)
    picture = h.svg(".tree", width=width, height=height)[
        (h.path(class_=fate, d="".join(edges[fate])) for fate in reversed(_FATES) if fate in edges),
        (_box(*one) for one in placed),
    ]
    return [
        h.p(".legend")[(h.span(class_=f)[f"{counts[f]:,} {f}"] for f in _FATES if counts[f])],
        h.div(".scroll.tall", tabindex="0", role="group", aria_label="The search tree")[picture],
    ]


def _placed(nodes: Sequence[Node]) -> Iterator[tuple[Node, int, int]]:
    """Each with its depth and row, after its parent. A first child is in its parent's row."""
    children = defaultdict(list)
    for node in sorted(nodes, key=lambda node: (_FATES.index(node.fate), -(node.score or 0))):
        if node.id:
            children[node.id.rpartition(".")[0]].append(node)
    waiting, row = [(nodes[0], 0)], 0
    while waiting:
        node, depth = waiting.pop()
        yield node, depth, row
        waiting += [(child, depth + 1) for child in reversed(children[node.id])]
        row += not children[node.id]


def _x(depth: int) -> int:
    return 1 + (depth and _ROOT + _COLUMN - _BOX + (depth - 1) * _COLUMN)


def _edge(depth: int, parent_row: int, row: int) -> str:
    gap, start, end = _COLUMN - _BOX, parent_row * _ROW + _ROW // 2, row * _ROW + _ROW // 2
    turn = f"h{gap // 2}V{end - 8}q0 8 8 8" if end > start else ""
    return f"M{_x(depth) - gap} {start}{turn}H{_x(depth)}"


def _box(node: Node, depth: int, row: int) -> h.Node:
    score = "" if node.score is None or not depth else f"{node.score:.2f}"
    return h.g(class_=node.fate, transform=f"translate({_x(depth)} {row * _ROW + 3})")[
        h.title[f"{node.id} {node.fate} {score}\n{shorten(node.text, 600)}"],
        h.rect(width=_BOX if depth else _ROOT, height=_TALL, rx=6),
        h.text(x=9, y=17)[shorten(node.text, 34) if depth else "start"],
        score and h.text(".score", x=_BOX - 8, y=17, text_anchor="end")[score],
    ]
