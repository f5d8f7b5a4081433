"""Strategies by name. Each makes a Step that runs until there is an answer."""

from collections.abc import Callable

from bethink.core.state import Step
from bethink.strategies import direct, fallbacks, react
from bethink.strategies.turn import Kit

STRATEGIES: dict[str, Callable[[Kit], Step]] = {
    "react": react.react,
    "act": react.act_only,
    "io": direct.io,
    "cot": direct.cot,
    "cot-sc": direct.cot_sc,
    "react-then-cot-sc": fallbacks.react_then_cot_sc,
    "cot-sc-then-react": fallbacks.cot_sc_then_react,
}
