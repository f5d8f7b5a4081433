"""Searching a tree of states, whatever they hold."""

from bethink.core.state import State
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies.search.hindsight import look_back
from bethink.strategies.search.orders import ORDERS, Search
from bethink.strategies.search.tree import Space, Tree


async def search(start: State, space: Space, settings: Search) -> State:
    """The best state found. A halt keeps the best so far."""
    with current().within(current().next_path(), holding=True, on_delta=None):
        tree = Tree(start, space, settings.expansions, settings.merge)
        await tree.mark([tree.root], "open")
        try:
            await ORDERS[settings.search](settings, tree)
            choice = tree.best_end(settings.prune) or (tree.furthest() if space.goes_on else None)
            if choice is None:
                await tree.mark([tree.root], "pruned")
                await look_back(tree)
                raise StopRun("stuck", "the search found nothing good enough", may_wrap_up=True)
        except StopRun as halt:
            best = tree.best_end(0) or tree.furthest() or tree.root
            halt.state = best.parent.state if best.state.held and best.parent else best.state
            raise
        await tree.mark(choice.lineage(), "chosen")
        await look_back(tree)
        return choice.state
