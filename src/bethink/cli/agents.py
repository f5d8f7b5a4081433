"""Building an agent from the flags."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bethink import MCP, Agent, Database, Documents, Guards, SetupError, Web, Wikipedia, strategies
from bethink.cli import stored_options
from bethink.cli.flags import AgentOptions, flag_name, given_flags
from bethink.cli.user_code import load_object, load_tools
from bethink.context import Strategy
from bethink.core.events import Event
from bethink.core.model import Model, Price
from bethink.judges.command import command_check
from bethink.models import open_model
from bethink.tools.calculator import calculate
from bethink.tools.clock import today

_PASSED_THROUGH = (
    *("protocol", "thoughts", "instructions", "critic", "memory", "freeze_memory"),
    *("max_steps", "max_tokens", "max_cost", "max_seconds", "max_concurrency", "tool_timeout"),
)


def build_agent(
    options: AgentOptions,
    store: str | None,
    on_event: Callable[[Event], None] | None,
    *,
    default_tools: bool = True,
    strategy: Strategy | None = None,
    **arguments: Any,
) -> Agent:
    """`strategy` overrides the flag. `arguments` go to `Agent`, unless a flag sets them."""
    model = _model(options)
    arguments |= {k: v for k in _PASSED_THROUGH if (v := getattr(options, k)) is not None}
    grounding: Any = options.grounding or "flag"
    as_named = replace(options, model=model.name)
    return Agent(
        model,
        _tools(options, default_tools),
        strategy=tuned(strategy or options.strategy or "react", options),
        store=store,
        check=command_check(options.check) if options.check else None,
        guards=Guards(grounding=grounding),
        metadata=stored_options.metadata(as_named) if default_tools else {},
        on_event=on_event,
        **arguments,
    )


def load_agent(name: str, options: AgentOptions, store: str | None) -> Agent:
    """The user's own agent. Only --model and --store can override it."""
    for flag in given_flags(replace(options, model=None, price=None)):
        raise SetupError(f"{flag_name(flag)} cannot change --agent: set it in {name}")
    if not isinstance(agent := load_object(name, "agent"), Agent):
        raise SetupError(f"{name} is not a bethink.Agent, but {agent!r:.80}")
    if options.model:
        agent = agent.replace(model=_model(options))
    return agent.replace(store=store) if store else agent


def tuned(given: str | Strategy, options: AgentOptions) -> Strategy:
    strategy = strategies.resolve(given)
    for flag in ("branches", "beam", "planner", "review", "trials", "reflector", "no_lessons"):
        if (value := given_flags(options).get(flag)) is not None:
            setting, value = ("lessons", False) if flag == "no_lessons" else (flag, value)
            if not any(hasattr(level, setting) for level in strategies.levels(strategy)):
                name = strategies.name_of(strategy)
                raise SetupError(f"{flag_name(flag)} means nothing to {name}")
            strategy = strategies.tuned(strategy, setting, value)
    return strategy


def _model(options: AgentOptions) -> Model:
    if options.price is None:
        return open_model(options.model)
    with suppress(TypeError, ValueError):
        price = Price(*map(float, options.price.split(",")))
        if 0 <= price.input < math.inf and 0 <= price.output < math.inf:
            return open_model(options.model, price)
    raise SetupError(f"--price is two numbers, such as 0.15,0.60, and not {options.price!r}")


def _tools(options: AgentOptions, defaults: bool) -> list[Any]:
    if options.docs and options.wikipedia:
        raise SetupError("--docs and --wikipedia each give a tool named search: choose one")
    own: list[Any] = [Documents(options.docs)] if options.docs else []
    own += [Database(options.db)] if options.db else []
    own += [Wikipedia()] if options.wikipedia else []
    own += [Web()] if options.web else []
    own += _servers(options)
    own += (load_tools(Path(file)) for file in options.tools or ())
    return [*own, *(replace(tool, _yields_name=True) for tool in (calculate, today) if defaults)]


def _servers(options: AgentOptions) -> list[Any]:
    """Each server after the first has its number as a prefix for its tools."""
    servers: list[Any] = []
    for number, given in enumerate(options.mcp or (), 1):
        if stored_options.is_mcp_config(given):
            servers += MCP.from_file(given, trust=options.trust_mcp)
        else:
            prefix = f"mcp{number}_" if number > 1 else ""
            servers.append(MCP(given, trust=options.trust_mcp, prefix=prefix))
    return servers
