"""An agent like another, for one case. They share a model, and what is known of its protocol."""

from copy import copy
from dataclasses import replace
from typing import Any

from bethink.agent import Agent
from bethink.driver import Driver
from bethink.strategies import tuned
from bethink.strategies.reflexion import Evaluator


def tailored(agent: Agent, kind: type[Driver] = Driver, /, **changes: Any) -> Agent:
    """With these fields of its driver changed, and that of another `kind` if one is given."""
    other, driver = copy(agent), agent._driver
    other._driver = (type(driver) if kind is Driver else kind)(**vars(driver) | changes)
    return other


def with_kit(agent: Agent, **changes: Any) -> Agent:
    return tailored(agent, kit=replace(agent._driver.kit, **changes))


def with_evaluator(agent: Agent, evaluator: Evaluator) -> Agent:
    return tailored(agent, strategy=tuned(agent._driver.strategy, "evaluator", evaluator))
