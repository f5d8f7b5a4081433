"""The orders in which a tree can be grown. Each ends when the tree may be expanded no more."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from bethink.core import checks
from bethink.strategies.search.tree import Branch, Tree, ranked

_EXPLORATION = 1.0  # UCT's weight, for scores between 0 and 1


@dataclass(frozen=True, kw_only=True)
class Search:
    """The settings that every search has. Scores are from 0 to 1.

    Args:
        search: "bfs", "dfs" or "mcts".
        branches: How many children a node is given.
        beam: How many nodes "bfs" keeps at each level.
        prune: The score under which nothing is chosen, and "dfs" and "mcts" turn back.
        enough: The score at which "dfs" and "mcts" take an answer and look no further.
        expansions: How many nodes one search may expand. None for no limit.
        merge: Whether equal states are one node.
    """

    search: Literal["bfs", "dfs", "mcts"] = "bfs"
    branches: checks.Few = 3
    beam: checks.Count = 2
    prune: float = 0.1
    enough: float = 0.5
    expansions: checks.Count | None = None
    merge: bool = True

    def __post_init__(self) -> None:
        checks.validate_fields(self)

    @property
    def breadth(self) -> int:
        return self.branches


async def breadth_first(settings: Search, tree: Tree) -> None:
    """An answer stays in the beam on its merits, and ends the search once it leads."""
    beam = [tree.root]
    while beam and not beam[0].state.at_rest and not tree.spent:
        resting = [branch for branch in beam if branch.state.at_rest]
        level = ranked(resting + await tree.grow([b for b in beam if not b.state.at_rest]))
        beam = level[: settings.beam]
        await tree.mark(level[settings.beam :], "pruned")


async def depth_first(settings: Search, tree: Tree) -> None:
    stack = [tree.root]
    while stack and not _settles(stack[-1], settings) and not tree.spent:
        if not (branch := stack.pop()).state.at_rest:
            children = await tree.grow([branch])
            await tree.mark((c for c in children if c.score < settings.prune), "pruned")
            stack += (child for child in reversed(children) if child.fate == "open")


async def monte_carlo(settings: Search, tree: Tree) -> None:
    """Select by UCT, roll out along the best children, and back the last score up the tree."""
    while _can_grow(tree.root) and not tree.spent:
        branch = tree.root
        while branch.children:
            branch = max(filter(_can_grow, branch.children), key=_promise)
        while _can_grow(branch) and not tree.spent:
            children = await tree.grow([branch])
            await tree.mark((c for c in children if c.score < settings.prune), "pruned")
            if not children:
                break
            branch = children[0]
        if _settles(branch, settings):
            return
        for ancestor in branch.lineage():
            ancestor.outcomes.append(0 if branch.children == [] else branch.score)
        if tree.best_end(settings.enough):  # a sibling on the way will do, now that this has not
            return


ORDERS = {"bfs": breadth_first, "dfs": depth_first, "mcts": monte_carlo}


def _settles(branch: Branch, settings: Search) -> bool:
    return branch.state.at_rest and branch.score >= settings.enough


def _can_grow(branch: Branch) -> bool:
    waiting = [branch]
    while waiting:
        one = waiting.pop()
        if one.children is None and one.fate == "open" and not one.state.at_rest:
            return True
        waiting += one.children or ()
    return False


def _promise(branch: Branch) -> float:
    """The judge's score counts as a first visit."""
    assert branch.parent
    visits, of_parent = len(branch.outcomes) + 1, len(branch.parent.outcomes) + 1
    bonus = _EXPLORATION * math.sqrt(math.log(of_parent) / visits)
    return fmean([branch.score, *branch.outcomes]) + bonus
