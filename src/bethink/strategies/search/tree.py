"""The tree that a search grows: children are made, merged, judged and journaled here."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from bethink.context import RunContext
from bethink.core.events import Fate, Node
from bethink.core.state import Opinion, State
from bethink.core.text import shorten
from bethink.judges import Judge

_LABEL = 300  # characters


@dataclass(frozen=True)
class Space:
    """What is searched."""

    expand: Callable[[State, RunContext], Awaitable[Sequence[State]]]
    judge: Judge
    label: Callable[[State, State], str]
    """For a person, the move from a parent to its child."""
    key: Callable[[State], Hashable]
    """Equal for states that are to be merged."""
    goes_on: bool = False
    """A search that finds no end may choose a state for the next one to start from."""


@dataclass(eq=False)
class Branch:
    id: str
    state: State
    text: str
    parent: "Branch | None" = None
    score: float = 0.0
    fate: Fate = "open"
    children: "list[Branch] | None" = None
    """None until it is expanded, then the best first."""
    outcomes: list[float] = field(default_factory=list)
    """Of the rollouts through it."""
    opinion: Opinion | None = None
    """Its verdict, if a model gave it."""
    leads_to: "list[Branch]" = field(default_factory=list)
    """Its children, and the nodes that any others were merged with."""

    def lineage(self) -> Iterator["Branch"]:
        """From itself to the root."""
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent


class Tree:
    def __init__(
        self, start: State, space: Space, expansions: int | None, merge: bool, ctx: RunContext
    ) -> None:
        self.root = Branch("", start, shorten(start.task, _LABEL))
        self._space, self._left, self._ctx = space, expansions, ctx
        self.branches: list[Branch] = []
        self._by_key: dict[Hashable, Branch] | None = {} if merge else None

    @property
    def spent(self) -> bool:
        return self._left == 0

    async def grow(self, parents: Sequence[Branch]) -> list[Branch]:
        """Expand them at once. Gives their new children, the best first and else in order."""
        parents = parents[: self._left]
        self._left = None if self._left is None else self._left - len(parents)
        expansions = await self._ctx.parallel(partial(self._space.expand, p.state) for p in parents)
        created = [
            Branch(f"{p.id}.{n}".lstrip("."), state, self._label(p.state, state), p)
            for p, states in zip(parents, expansions, strict=True)
            for n, state in enumerate(states, 1)
        ]
        new = [child for child in created if self._is_new(child)]
        verdicts = await self._space.judge([child.state for child in new], self._ctx) if new else []
        for child, verdict in zip(new, verdicts, strict=True):
            child.score = verdict.score
            child.opinion = verdict if isinstance(verdict, Opinion) else None
        judged = set(new)
        for child in created:
            await self.mark([child], "open" if child in judged else "merged")
        self.branches += new
        new = ranked(new)
        for parent in parents:
            parent.children = [child for child in new if child.parent is parent]
        return new

    async def mark(self, branches: Iterable[Branch], fate: Fate) -> None:
        for branch in branches:
            branch.fate = fate
            score = round(branch.score, 4) if branch.parent and fate != "merged" else None
            await self._ctx.emit(Node(self._ctx.path, branch.id, branch.text, score, fate))

    def best_end(self, least: float) -> Branch | None:
        """Of those at rest that score at least this."""
        ends = (b for b in self.branches if b.state.at_rest and b.score >= least)
        return max(ends, key=lambda branch: branch.score, default=None)

    def furthest(self) -> Branch | None:
        """Of those that are not at rest."""
        going = (branch for branch in self.branches if not branch.state.at_rest)
        return max(going, key=lambda b: (b.fate == "open", b.id.count("."), b.score), default=None)

    def _label(self, parent: State, child: State) -> str:
        return shorten(self._space.label(parent, child), _LABEL)

    def _is_new(self, child: Branch) -> bool:
        first = child
        if self._by_key is not None:
            first = self._by_key.setdefault(self._space.key(child.state), child)
        assert child.parent
        child.parent.leads_to.append(first)
        return first is child


def ranked(branches: Iterable[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda branch: -branch.score)
