"""An agent like another, for one case. They share a model, and what is known of its protocol."""

from copy import copy
from dataclasses import replace
from typing import Any

from bethink.agent import Agent
from bethink.runner import Runner
from bethink.strategies import tuned
from bethink.strategies.reflexion import Evaluator


def tailored(agent: Agent, kind: type[Runner] = Runner, /, **changes: Any) -> Agent:
    """With these fields of its driver changed, and that of another `kind` if one is given."""
    other, runner = copy(agent), agent._runner
    other._runner = (type(runner) if kind is Runner else kind)(**vars(runner) | changes)
    return other


def with_kit(agent: Agent, **changes: Any) -> Agent:
    return tailored(agent, kit=replace(agent._runner.kit, **changes))


def with_evaluator(agent: Agent, evaluator: Evaluator) -> Agent:
    return tailored(agent, strategy=tuned(agent._runner.strategy, "evaluator", evaluator))
