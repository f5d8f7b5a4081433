"""Strategies. Each makes a turn: a Step that brings a state nearer to an answer.

A turn that is given a state with held calls makes those calls, and does nothing more.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial
from math import prod
from typing import Any

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.model import Model
from bethink.core.state import Step
from bethink.judges.rating import Value, Vote
from bethink.judges.unit_tests import UnitTests
from bethink.strategies import direct, fallbacks, lats, plan, react, reflexion, thoughts
from bethink.strategies.lats import Lats
from bethink.strategies.plan import Plan
from bethink.strategies.reflexion import Reflexion
from bethink.strategies.thoughts import TreeOfThoughts
from bethink.strategies.turn import StrategyConfig

Strategy = str | TreeOfThoughts | Lats | Plan | Reflexion

SIMPLE: dict[str, Callable[[StrategyConfig], Step]] = {
    "react": react.react,
    "act": react.act_only,
    "io": direct.io,
    "cot": direct.cot,
    "cot-sc": direct.cot_sc,
    "react-then-cot-sc": fallbacks.react_then_cot_sc,
    "cot-sc-then-react": fallbacks.cot_sc_then_react,
}
NESTING: dict[str, Callable[..., Strategy]] = {
    "plan": Plan,
    "lats": Lats,
    "tot-bfs": TreeOfThoughts,
    "tot-dfs": partial(TreeOfThoughts, search="dfs"),
    "reflexion": Reflexion,
}
_DEEPEST = 4
_ITEMS = 3  # of a plan, for the default limit on steps
_NAME = re.compile(r"\s*([\w-]+)\s*(?:\((.*)\)\s*)?", re.S)


def resolved(given: Strategy, depth: int = 1) -> Strategy:
    """With names such as "plan(lats)" read, so that a name is left only for a simple one."""
    if depth > _DEEPEST + 1:  # the innermost is a simple one
        raise SetupError(f"strategies nest {_DEEPEST} deep at most")
    checks.must_be(
        Strategy, "a name, a TreeOfThoughts, a Lats, a Plan or a Reflexion", strategy=given
    )
    if isinstance(given, str):
        name, inside = found.groups() if (found := _NAME.fullmatch(given)) else (given, None)
        checks.one_of("strategy", name, SIMPLE | NESTING)
        if name in SIMPLE:
            if inside:
                raise SetupError(f"{name} takes no strategy inside it; {', '.join(NESTING)} do")
            return name
        given = NESTING[name](inside) if inside else NESTING[name]()
    assert not isinstance(given, str)
    if isinstance(given, TreeOfThoughts) and given.inner is None:
        return given
    return replace(given, inner=resolved(given.inner or "", depth + 1))


def tuned(strategy: Strategy, name: str, value: Any, *, of: type = object) -> Strategy:
    """With this setting changed at every level that has it, and is `of` that kind."""
    if isinstance(strategy, str):
        return strategy
    has_it = isinstance(strategy, of) and name in (field.name for field in fields(strategy))
    changes = {name: value} if has_it else {}
    changes |= {"inner": tuned(strategy.inner, name, value, of=of)} if strategy.inner else {}
    return replace(strategy, **changes)


def turn_of(strategy: Strategy, kit: StrategyConfig) -> Step:
    match strategy:
        case Plan():
            return plan.plan(strategy, kit, partial(turn_of, strategy.inner))
        case Reflexion():
            return reflexion.reflexion(strategy, kit, partial(turn_of, strategy.inner))
        case Lats():
            return lats.lats(strategy, kit, turn_of(strategy.inner, kit))
        case TreeOfThoughts(inner=inner):
            return thoughts.tree_of_thoughts(strategy, kit, turn_of(inner, kit) if inner else None)
    return SIMPLE[strategy](kit)


def levels(strategy: Strategy | None) -> Iterator[Strategy]:
    """The outermost first."""
    while strategy:
        yield strategy
        strategy = None if isinstance(strategy, str) else strategy.inner


def acts(strategy: Strategy) -> bool:
    """It offers the tools to the model."""
    *_, innermost = levels(strategy)
    return isinstance(innermost, str) and innermost not in ("io", "cot", "cot-sc")


def name_of(strategy: Strategy) -> str:
    match strategy:
        case str():
            return strategy
        case TreeOfThoughts():
            name, usual = f"tot-{strategy.search}", None
        case _:
            name, usual = type(strategy).__name__.lower(), "react"
    inner = strategy.inner
    return f"{name}({name_of(inner)})" if inner and inner != usual else name


def models_of(strategy: Strategy) -> list[str | Model]:
    """Those of its planners, reflectors and judges."""
    return [model for level in levels(strategy) for model in _models(level) if model is not None]


def _models(level: Strategy) -> list[str | Model | None]:
    match level:
        case Plan():
            return [level.planner]
        case Lats():
            return [_model_of(level.judge), level.reflector]
        case Reflexion():
            return [_model_of(level.evaluator), level.reflector]
        case TreeOfThoughts():
            return list(map(_model_of, thoughts.raters(level)))
    return []


def _model_of(judge: object) -> str | Model | None:
    return judge.model if isinstance(judge, Value | Vote | UnitTests) else None


def reflector_of(strategy: Strategy) -> str | Model | None:
    named = (one.reflector for one in levels(strategy) if isinstance(one, Lats | Reflexion))
    return next(filter(None, named), None)


def breadth(strategy: Strategy) -> int:
    """How many steps it may take in place of one."""
    return prod(map(_breadth, levels(strategy)))


def _breadth(level: Strategy) -> int:
    match level:
        case Plan():
            return _ITEMS
        case Reflexion():
            return level.trials
        case Lats() | TreeOfThoughts():
            return level.branches
    return 1
