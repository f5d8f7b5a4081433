"""The steps and the verdicts behind each node of a search, found from their paths in the journal.

A search grows in rounds. Each takes one numbered scope to expand its parents, in which a step is at
PARENT/_/BRANCH, and the next to judge the new children, each in a scope of its own. Then it records
their nodes, under the number of the last scope.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bethink.core.events import Entry, Judged, Node, Replied
from bethink.runtime.approvals import in_order
from bethink.runtime.result import begins_step

T = TypeVar("T")

_Placed = tuple[list[str], Entry]
"""An entry, with the parts of its path beneath the search."""


@dataclass(frozen=True)
class Origin:
    steps: list[Entry]
    """The first entry of each."""
    verdicts: list[Entry]
    shares_steps: bool
    shares_verdicts: bool
    """With other nodes of its round, as in a vote, or where they cannot be told apart."""


def origin_of(node: Node, entries: Sequence[Entry]) -> Origin:
    beneath = (entry for entry in entries if entry.path.startswith(f"{node.search}/"))
    placed = [(entry.path[len(node.search) + 1 :].split("/"), entry) for entry in beneath]
    rounds = _rounds(node.search, placed)
    end = next(end for end, nodes in rounds.items() if any(one.id == node.id for one in nodes))
    start = max((earlier for earlier in rounds if earlier < end), default=0)
    inside = [pair for pair in placed if pair[0][0].isdigit() and start < int(pair[0][0]) <= end]
    scopes = _grouped(sorted(inside, key=lambda pair: in_order(pair[1].path)), lambda p: p[0][0])
    expansions = [
        n for n, scope in enumerate(scopes) if any(begins_step(e.event) for _, e in scope)
    ]
    steps = [p for p in scopes[expansions[-1]] if begins_step(p[1].event)] if expansions else []
    later = scopes[expansions[-1] + 1 :] if expansions else scopes
    verdicts = next(filter(None, ([*filter(_is_verdict, scope)] for scope in later)), [])
    steps, shares_steps = _own_steps(node, rounds[end], steps)
    verdicts, shares_verdicts = _own_verdicts(node, rounds[end], verdicts)
    return Origin([e for _, e in steps], [e for _, e in verdicts], shares_steps, shares_verdicts)


def _rounds(search: str, placed: Iterable[_Placed]) -> dict[int, list[Node]]:
    """The nodes as they were first recorded, by the number of their round's last scope."""
    rounds, known = defaultdict(list), set[str]()
    for parts, entry in placed:
        if isinstance(node := entry.event, Node) and node.search == search and node.id not in known:
            known.add(node.id)
            rounds[int(parts[0].partition(":")[0])].append(node)
    return rounds


def _own_steps(node: Node, nodes: list[Node], steps: list[_Placed]) -> tuple[list[_Placed], bool]:
    """A parent or a branch that came to nothing has no node, and then the counts differ."""
    families = _grouped(nodes, lambda one: one.id.rpartition(".")[0])
    by_parent = _grouped(steps, lambda pair: pair[0][1])
    if len(families) != len(by_parent):
        return steps, True
    family, steps = next(
        (ids, some)
        for ids, some in zip(([one.id for one in f] for f in families), by_parent, strict=True)
        if node.id in ids
    )
    by_branch = _grouped(steps, lambda pair: tuple(pair[0][2:4]))
    if len(by_branch) != len(family):
        return steps, True
    return by_branch[family.index(node.id)], False


def _own_verdicts(
    node: Node, nodes: list[Node], verdicts: list[_Placed]
) -> tuple[list[_Placed], bool]:
    judged = [n.id for n in nodes if n.fate != "merged" and not n.text.startswith("Sent back: ")]
    if node.id not in judged:
        return [], False
    by_node = _grouped(verdicts, lambda pair: pair[0][1])
    is_vote = any(isinstance(e.event, Replied) and len(parts) == 3 for parts, e in verdicts)
    if is_vote or len(by_node) != len(judged):
        return verdicts, True
    return by_node[judged.index(node.id)], False


def _is_verdict(placed: _Placed) -> bool:
    parts, event = placed[0], placed[1].event
    return len(parts) >= 3 and isinstance(event, Judged | Replied)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
