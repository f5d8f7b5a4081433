"""The built-in strategies, by name, and what can be asked of any strategy."""

import re
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import partial
from math import prod
from typing import Any

from bethink.context import Strategy
from bethink.core.errors import SetupError
from bethink.core.model import Model
from bethink.strategies.auto import Auto
from bethink.strategies.direct import DirectAnswer, SelfConsistency
from bethink.strategies.fallbacks import ReactThenVote, VoteThenReact
from bethink.strategies.lats import Lats
from bethink.strategies.plan import Plan
from bethink.strategies.react import React
from bethink.strategies.reflexion import Reflexion
from bethink.strategies.thoughts import TreeOfThoughts

_SIMPLE: list[Strategy] = [
    React(),
    React("act", thoughts=False),
    Auto(),
    DirectAnswer(),
    React("cot", thoughts=True, uses_tools=False),
    SelfConsistency(),
    ReactThenVote(),
    VoteThenReact(),
]
SIMPLE = {strategy.name: strategy for strategy in _SIMPLE}
NESTING: dict[str, Callable[..., Strategy]] = {
    "plan": Plan,
    "lats": Lats,
    "tot-bfs": TreeOfThoughts,
    "tot-dfs": partial(TreeOfThoughts, search="dfs"),
    "reflexion": Reflexion,
}
_MAX_DEPTH = 4
_NAME = re.compile(r"\s*([\w-]+)\s*(?:\((.*)\)\s*)?", re.S)


def resolve(given: str | Strategy) -> Strategy:
    """The strategy with a name such as "react" or "plan(lats)". A strategy is returned as it is."""
    if not isinstance(given, str):
        return given
    if given in SIMPLE:
        return SIMPLE[given]
    name, inner = found.groups() if (found := _NAME.fullmatch(given)) else (given, None)
    if name in NESTING:
        return NESTING[name](inner) if inner else NESTING[name]()
    if name not in SIMPLE:
        raise SetupError(
            f"unknown strategy {name!r:.80}: choose from {', '.join(SIMPLE | NESTING)}"
        )
    if inner:
        raise SetupError(f"{name} takes no strategy inside it; {', '.join(NESTING)} do")
    return SIMPLE[name]


def levels(strategy: str | Strategy) -> Iterator[Strategy]:
    """The strategy, its `inner` one, and so on."""
    for _ in range(_MAX_DEPTH + 1):
        yield (strategy := resolve(strategy))
        if not (strategy := getattr(strategy, "inner", "")):
            return
    raise SetupError(f"strategies nest {_MAX_DEPTH} deep at most")


def name_of(strategy: str | Strategy) -> str:
    outer, *inside = levels(strategy)
    inner = name_of(inside[0]) if inside else None
    return (
        outer.name
        if inner in (None, getattr(type(outer), "inner", None))
        else f"{outer.name}({inner})"
    )


def breadth(strategy: str | Strategy) -> int:
    return prod(getattr(level, "breadth", 1) for level in levels(strategy))


def models_of(strategy: str | Strategy) -> list[str | Model]:
    return [model for level in levels(strategy) for model in getattr(level, "models", ()) if model]


def reflector_of(strategy: str | Strategy) -> str | Model | None:
    return next(filter(None, (getattr(one, "reflector", None) for one in levels(strategy))), None)


def uses_tools(strategy: str | Strategy) -> bool:
    *_, innermost = levels(strategy)
    return getattr(innermost, "uses_tools", True)


def tuned(strategy: str | Strategy, name: str, value: Any, *, of: type = object) -> Strategy:
    """With this setting changed at every level that has it, and is `of` that kind."""
    found: Any = resolve(strategy)
    own = {field.name for field in fields(found)} if is_dataclass(found) else set()
    changes = {name: value} if name in own and isinstance(found, of) else {}
    if "inner" in own and found.inner:
        changes["inner"] = tuned(found.inner, name, value, of=of)
    changed: Strategy = replace(found, **changes) if changes else found
    return changed
