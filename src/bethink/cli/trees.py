"""Printing a search tree: redrawn live on a terminal, and otherwise one line per node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.live import Live
from rich.text import Text

from bethink.cli.terminal import console, echo, escape_controls
from bethink.core.events import Node
from bethink.core.text import shorten
from bethink.runtime.result import place_of

_SIGNS = {"open": "○", "pruned": "✗", "merged": "=", "chosen": "●"}
_STYLES = {"open": "", "pruned": "dim red", "merged": "dim", "chosen": "bold green"}
_MAX_DISCARDED = 3  # of one parent's pruned and merged children
_WIDTH = 110


class TreePrinter:
    def __init__(self, *, whole: bool, stderr: bool) -> None:
        self._whole, self._stderr = whole, stderr
        self._active: dict[str, dict[str, Node]] = {}
        self._live: Live | None = None

    def __bool__(self) -> bool:
        return bool(self._active)

    def restore(self, nodes: Iterable[Node]) -> None:
        """Restore the searches that were active when a run stopped. Parents come first."""
        for node in nodes:
            if node.search in self._active or (not node.id and node.fate == "open"):
                self._active.setdefault(node.search, {})[node.id] = node

    def add(self, node: Node) -> None:
        nodes = self._active.setdefault(node.search, {})
        is_new, nodes[node.id] = node.id not in nodes, node
        if not node.id and node.fate != "open":
            self._print(node.search)
        elif self._stderr and console(stderr=True).is_terminal:
            self._live = self._live or self._started()
        elif self._stderr and is_new and node.id:
            echo(_line(node, _WIDTH).plain, label=f"{node.id} ")

    def close(self) -> None:
        for search in list(self._active):
            self._print(search)

    def _print(self, search: str) -> None:
        nodes = self._active.pop(search)
        if self._live and not self._active:
            self._live.stop()
            self._live = None
        for line in render(nodes.values(), self._whole):
            console(stderr=self._stderr).print(line)

    def _started(self) -> Live:
        live = Live(
            console=console(stderr=True),
            get_renderable=self._frame,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start()
        return live

    def _frame(self) -> Text:
        """Called on the display's own thread, so it works on copies."""
        trees = [list(nodes.values()) for nodes in list(self._active.values())]
        lines = [line for nodes in trees for line in render(nodes, whole=False)]
        frame = Text("\n", no_wrap=True, overflow="ellipsis")
        return frame.join(lines[-max(console(stderr=True).height - 2, 1) :])


def render(nodes: Iterable[Node], whole: bool) -> Iterator[Text]:
    """`○` is open, `✗` pruned, `=` merged with an equal state, and `●` on the chosen path."""
    children: dict[str | None, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=place_of):
        children[node.id.rpartition(".")[0] if node.id else None].append(node)
    width = 10_000 if whole else _WIDTH
    waiting: list[tuple[Node | str, str, str]] = [(root, "  ", "  ") for root in children[None]]
    while waiting:
        one, branch, margin = waiting.pop()
        line = Text(one, "dim") if isinstance(one, str) else _line(one, width)
        yield Text.assemble((branch, "dim"), line)
        siblings = [] if isinstance(one, str) else children[one.id]
        for place, child in enumerate(reversed(siblings if whole else _collapse(siblings))):
            lead, rest = ("├─ ", "│  ") if place else ("└─ ", "   ")
            waiting.append((child, margin + lead, margin + rest))


def _collapse(siblings: list[Node]) -> list[Node | str]:
    discarded = [node for node in siblings if node.fate in ("pruned", "merged")]
    if len(hidden := {node.id for node in discarded[_MAX_DISCARDED:]}) < 2:
        return [*siblings]
    return [*(n for n in siblings if n.id not in hidden), f"{len(hidden)} more, pruned or merged"]


def _line(node: Node, width: int) -> Text:
    score = "" if node.score is None else f"{node.score:.2f} "
    return Text(
        f"{_SIGNS[node.fate]} {score}{escape_controls(shorten(node.text, width))}",
        _STYLES[node.fate],
    )
