"""Searching a tree of states, whatever they hold."""

from bethink.context import RunContext
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.strategies.search.orders import ORDERS, Search
from bethink.strategies.search.ratings import record_ratings
from bethink.strategies.search.tree import Space, Tree


async def search(start: State, space: Space, settings: Search, ctx: RunContext) -> State:
    """The best state found. A stop keeps the best so far."""
    ctx = ctx.child(speculative=True, stream=False)
    tree = Tree(start, space, settings.expansions, settings.merge, ctx)
    await tree.mark([tree.root], "open")
    try:
        await ORDERS[settings.search](settings, tree)
        choice = tree.best_end(settings.prune) or (tree.furthest() if space.goes_on else None)
        await (
            tree.mark(choice.lineage(), "chosen") if choice else tree.mark([tree.root], "pruned")
        )
        await record_ratings(tree, ctx)
        if choice is None:
            reason = "the search found nothing good enough"
            raise StopRun("stuck", reason, cause="search_failed", wrap_up=True)
    except StopRun as stop:
        best = tree.best_end(0) or tree.furthest() or tree.root
        stop.state = best.parent.state if best.state.held and best.parent else best.state
        raise
    return choice.state
