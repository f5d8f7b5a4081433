"""A case's `deps`: making them for a run, and taking their state when it ends."""

import inspect
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from bethink.core import checks, threads
from bethink.core.messages import Json

Snapshot = Callable[[Any], Any]
"""From `deps` to a dict of JSON values."""


def is_per_run(given: Any) -> bool:
    return _is_factory(given) or _is_data(given)


async def make(given: Any) -> Any:
    """A function or class is called, and plain data is copied, so no run sees another's changes."""
    if _is_factory(given):
        return await threads.call(given)
    return deepcopy(given) if _is_data(given) else given


async def state_of(deps: Any, snapshot: Snapshot | None, keys: Collection[str]) -> dict[str, Json]:
    """Without a snapshot function, only these keys of a dict are taken: others may be secret."""
    if snapshot and deps is not None:
        state = await threads.call(snapshot, deps)
        checks.validate(dict, snapshot=state)
        return checks.json_object("a snapshot", state)
    named = {key: deps[key] for key in keys if isinstance(deps, Mapping) and key in deps}
    return checks.json_object("the end state of deps", named)


def _is_factory(given: Any) -> bool:
    return inspect.isroutine(given) or isinstance(given, type | partial)


def _is_data(given: Any) -> bool:
    if type(given) not in (dict, list, tuple):
        return False
    items = given.values() if isinstance(given, dict) else given
    return all(isinstance(one, str | int | float | None) or _is_data(one) for one in items)
