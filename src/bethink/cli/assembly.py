"""Building an agent from the flags."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bethink import strategies
from bethink.agent import Agent
from bethink.cli import stored_options
from bethink.cli.flags import Recipe, flag_name, given_flags
from bethink.cli.user_code import named, tools_in
from bethink.core.errors import SetupError
from bethink.core.events import Event
from bethink.core.model import Model, Price
from bethink.evals.tailoring import tailored
from bethink.guards import Guards
from bethink.journal import open_journal
from bethink.judges.command import command_check
from bethink.models import open_model
from bethink.models.protocols import ModelClient
from bethink.strategies import Strategy
from bethink.tools.calculator import calculate
from bethink.tools.clock import today
from bethink.tools.documents.search import Documents
from bethink.tools.mcp import MCP
from bethink.tools.web import Web
from bethink.tools.wikipedia import Wikipedia

_AS_THEY_ARE = (
    *("protocol", "thoughts", "instructions", "critic", "memory", "freeze_memory"),
    *("max_steps", "max_tokens", "max_cost", "max_seconds", "max_concurrency", "tool_timeout"),
)


def agent_for(
    recipe: Recipe,
    store: str | None,
    on_event: Callable[[Event], None] | None,
    *,
    everyday_tools: bool = True,
    strategy: Strategy | None = None,
    **options: Any,
) -> Agent:
    """`strategy` stands in for the one that the flags name, and `options` go to the agent."""
    model = _model(recipe)
    options |= {k: v for k in _AS_THEY_ARE if (v := getattr(recipe, k)) is not None}
    grounding: Any = recipe.grounding or "flag"
    as_named = replace(recipe, model=model.name)
    return Agent(
        model,
        _tools(recipe, everyday_tools),
        strategy=tuned(strategy or recipe.strategy or "react", recipe),
        store=store,
        check=command_check(recipe.check) if recipe.check else None,
        guards=Guards(grounding=grounding),
        metadata=stored_options.metadata(as_named) if everyday_tools else {},
        on_event=on_event,
        **options,
    )


def own_agent(name: str, recipe: Recipe, store: str | None) -> Agent:
    """It is as its code made it, but for --model and --store."""
    for flag in given_flags(replace(recipe, model=None, price=None)):
        raise SetupError(f"{flag_name(flag)} cannot change --agent: set it in {name}")
    if not isinstance(agent := named(name, "agent"), Agent):
        raise SetupError(f"{name} is not a bethink.Agent, but {agent!r:.80}")
    if recipe.model:
        agent = tailored(agent, voice=ModelClient(_model(recipe), agent._runner.voice.chosen))
    return tailored(agent, journal=open_journal(store)) if store else agent


def tuned(given: Strategy, recipe: Recipe) -> Strategy:
    strategy = strategies.resolved(given)
    for flag in ("branches", "beam", "planner", "review", "trials", "reflector", "no_lessons"):
        if (value := getattr(recipe, flag)) is not None and value is not False:
            setting, value = ("lessons", False) if flag == "no_lessons" else (flag, value)
            if not any(hasattr(level, setting) for level in strategies.levels(strategy)):
                name = strategies.name_of(strategy)
                raise SetupError(f"{flag_name(flag)} means nothing to {name}")
            strategy = strategies.tuned(strategy, setting, value)
    return strategy


def _model(recipe: Recipe) -> Model:
    if recipe.price is None:
        return open_model(recipe.model)
    with suppress(TypeError, ValueError):
        price = Price(*map(float, recipe.price.split(",")))
        if 0 <= price.input < math.inf and 0 <= price.output < math.inf:
            return open_model(recipe.model, price)
    raise SetupError(f"--price is two numbers, such as 0.15,0.60, and not {recipe.price!r}")


def _tools(recipe: Recipe, everyday: bool) -> list[Any]:
    if recipe.docs and recipe.wikipedia:
        raise SetupError("--docs and --wikipedia each give a tool named search: choose one")
    pages = [Documents(recipe.docs)] if recipe.docs else [Wikipedia()] if recipe.wikipedia else []
    own: list[Any] = [*pages, *([Web()] if recipe.web else []), *_servers(recipe)]
    own += (tools_in(Path(file)) for file in recipe.tools or ())
    return [*own, *(replace(tool, _yields_name=True) for tool in (calculate, today) if everyday)]


def _servers(recipe: Recipe) -> list[Any]:
    """Of several that are given singly, each after the first has its number before its tools."""
    servers: list[Any] = []
    for number, given in enumerate(recipe.mcp or (), 1):
        if stored_options.is_mcp_config(given):
            servers += MCP.from_file(given, trust=recipe.trust_mcp)
        else:
            prefix = f"mcp{number}_" if number > 1 else ""
            servers.append(MCP(given, trust=recipe.trust_mcp, prefix=prefix))
    return servers
