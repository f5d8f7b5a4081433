"""Searching a tree of states, whatever they hold."""

from bethink.core.state import State
from bethink.runtime.halt import Halt
from bethink.runtime.run import current
from bethink.strategies.search.orders import ORDERS, Search
from bethink.strategies.search.tree import Space, Tree


async def search(start: State, space: Space, settings: Search) -> State:
    """The best state found. A halt keeps the best so far."""
    with current().within(current().next_path(), holding=True, hear=None):
        tree = Tree(start, space, settings.expansions, settings.merge)
        await tree.mark([tree.root], "open")
        try:
            await ORDERS[settings.search](settings, tree)
        except Halt as halt:
            best = tree.best()
            halt.state = best.parent.state if best.state.held and best.parent else best.state
            raise
        return await tree.choose()
