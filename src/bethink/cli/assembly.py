"""From flags to an agent, and from a recorded run back to its flags."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bethink import strategies
from bethink.agent import Agent
from bethink.cli.flags import Recipe
from bethink.cli.user_code import named, tools_in
from bethink.core.errors import SetupError
from bethink.core.events import Event
from bethink.core.model import Model, Price
from bethink.core.settings import setting
from bethink.evals.tailoring import tailored
from bethink.guards import Guards
from bethink.journal import location_of, open_journal
from bethink.judges.command import command_check
from bethink.models import HOSTED, open_model
from bethink.models.protocols import ModelClient
from bethink.runtime.result import Result, metadata_of
from bethink.store import Store
from bethink.strategies import Strategy
from bethink.tools.calculator import calculate
from bethink.tools.clock import today
from bethink.tools.documents.search import Documents
from bethink.tools.mcp import MCP
from bethink.tools.web import Web
from bethink.tools.wikipedia import Wikipedia

_KEY = "command_line"
_ADDRESSES = [kind._ADDRESS for kind in HOSTED.values()]
_KEYS = [name for kind in HOSTED.values() for name in kind._KEY]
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
    kept = {
        "flags": asdict(replace(recipe, model=model.name)),
        "folder": str(Path.cwd()),
        "servers": {name: _without_secrets(url) for name, url in _settings(_ADDRESSES).items()},
    }
    return Agent(
        model,
        _tools(recipe, everyday_tools),
        strategy=_tuned(strategy or recipe.strategy or "react", recipe),
        store=store,
        check=command_check(recipe.check) if recipe.check else None,
        guards=Guards(grounding=grounding),
        metadata={_KEY: kept} if everyday_tools else {},
        on_event=on_event,
        **options,
    )


def own_agent(name: str, recipe: Recipe, store: str | None) -> Agent:
    """It is as its code made it, but for --model and --store."""
    flags = asdict(replace(recipe, model=None, price=None))
    for flag in (flag for flag, value in flags.items() if value is not None and value is not False):
        raise SetupError(f"--{flag.replace('_', '-')} cannot change --agent: set it in {name}")
    if not isinstance(agent := named(name, "agent"), Agent):
        raise SetupError(f"{name} is not a bethink.Agent, but {agent!r:.80}")
    if recipe.model:
        agent = tailored(agent, voice=ModelClient(_model(recipe), agent._runner.voice.chosen))
    return tailored(agent, journal=open_journal(store)) if store else agent


def reopen(run_id: str, given: Recipe, store: str | None) -> tuple[Result, Recipe, str]:
    """A run, its flags under those now given, and its store. Moves to the folder it began in."""
    store = location_of(store)
    result = Store(store).result(run_id)
    if parent := getattr(result.trace[0], "parent", None):
        raise SetupError(f"run {run_id!r} is part of run {parent!r}: go on with that one")
    if not (kept := metadata_of(result).get(_KEY)):
        raise SetupError(
            f"run {run_id!r} was not begun by `bethink ask`, so its tools are not known here: "
            "go on from the program or the eval that began it"
        )
    given = replace(
        given,
        docs=given.docs and _absolute(given.docs),
        tools=given.tools and [_absolute(file) for file in given.tools],
        mcp=given.mcp and [_absolute(one) if _is_config(one) else one for one in given.mcp],
    )
    here = _settings(_ADDRESSES + _KEYS)
    with suppress(OSError):  # if it is gone, whatever needs it will say so
        os.chdir(kept["folder"])
    # A run that began on the user's own server must not go on at the vendor's, at a price.
    os.environ.update(({} if given.model else kept["servers"]) | _settings(_ADDRESSES) | here)
    changed = {k: v for k, v in asdict(given).items() if v is not None and v is not False}
    forgotten = {"price": None} if given.model else {}
    return result, Recipe(**kept["flags"] | forgotten | changed), store


def _settings(names: list[str]) -> dict[str, str]:
    return {name: value for name in names if (value := setting(name))}


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _without_secrets(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return ""


def _tuned(given: Strategy, recipe: Recipe) -> Strategy:
    strategy = strategies.resolved(given)
    for flag in ("branches", "beam", "planner", "review", "trials", "reflector", "no_lessons"):
        if (value := getattr(recipe, flag)) is not None and value is not False:
            setting, value = ("lessons", False) if flag == "no_lessons" else (flag, value)
            if not any(hasattr(level, setting) for level in strategies.levels(strategy)):
                name = strategies.name_of(strategy)
                raise SetupError(f"--{flag.replace('_', '-')} means nothing to {name}")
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
        if _is_config(given):
            servers += MCP.from_file(given, trust=recipe.trust_mcp)
        else:
            prefix = f"mcp{number}_" if number > 1 else ""
            servers.append(MCP(given, trust=recipe.trust_mcp, prefix=prefix))
    return servers


def _is_config(given: str) -> bool:
    """A command or an address may end in .json too."""
    is_lone_path = "://" not in given and (" " not in given or os.path.isfile(given))  # noqa: PTH113
    return given.lower().endswith(".json") and is_lone_path
