"""What a finished search shows about the states that a model rated."""

from collections.abc import Iterator

from bethink.context import RunContext
from bethink.core.events import Rating, Searched
from bethink.strategies.search.tree import Branch, Tree


async def record_ratings(tree: Tree, ctx: RunContext) -> None:
    if ratings := tuple(_ratings(tree)):
        await ctx.emit(Searched(ratings))


def _ratings(tree: Tree) -> Iterator[Rating]:
    """A state that was pruned unexplored has none: nothing is known of it but the opinion."""
    solvable: dict[Branch, bool | None] = {}
    for branch in sorted(tree.branches, key=lambda branch: -branch.id.count(".")):
        solvable[branch] = _solvable(branch, [solvable.get(one) for one in branch.leads_to])
        if not (opinion := branch.opinion) or not opinion.prompt:
            continue
        asked = opinion.prompt, opinion.best, opinion.worst
        if solvable[branch] is not None:
            yield Rating(*asked, "solved" if solvable[branch] else "dead_end")
        elif branch.fate == "chosen":
            yield Rating(*asked, "on_the_way" if branch.state.answer is None else "given")


def _solvable(branch: Branch, ahead: list[bool | None]) -> bool | None:
    """Only code can say that an answer is right or wrong."""
    if branch.state.answer is not None:
        return None if branch.opinion or branch.score not in (0, 1) else branch.score == 1
    if any(ahead):
        return True
    return None if branch.children is None or None in ahead else False
