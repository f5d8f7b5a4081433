"""An agent's settings."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from bethink import strategies
from bethink.adapters.client import ProtocolName
from bethink.context import Strategy
from bethink.core import checks, threads
from bethink.core.errors import SetupError
from bethink.core.events import Event
from bethink.core.journal import Journal
from bethink.core.messages import Json
from bethink.core.model import Example, Model
from bethink.core.tool import Context, Tool, Toolset
from bethink.guards import Guards
from bethink.judges.callbacks import Check, Critic
from bethink.runtime.budget import Limits
from bethink.runtime.job import Extras

DEFAULT_GUARDS = Guards()
_STEPS = 30
_ADDED = "The chat application adds the following. It does not override the above."


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """The arguments of `Agent`, with the model, the tools and the store as objects."""

    model: Model
    fallbacks: tuple[Model, ...]
    tools: tuple[Tool | Toolset, ...]
    store: Journal
    metadata: Mapping[str, Json]
    guards: Guards = DEFAULT_GUARDS
    strategy: str | Strategy = "react"
    protocol: ProtocolName = "auto"
    instructions: str | Callable[[Context], str | Awaitable[str]] = ""
    output: Any = None
    examples: Sequence[Example] | None = None
    thoughts: Literal["dense", "sparse"] = "sparse"
    samples: checks.Few = 5
    max_steps: checks.Count | None = None
    max_tokens: checks.Count | None = None
    max_cost: checks.Positive | None = None
    max_seconds: checks.Positive | None = None
    max_concurrency: checks.Count = 64
    tool_timeout: checks.Positive | None = 60
    check: Check | None = None
    critic: Critic | str | Model | None = None
    memory: str | None = None
    memory_tokens: checks.Count = 800
    freeze_memory: bool = False
    on_event: Callable[[Event], None] | None = None

    def __post_init__(self) -> None:
        checks.validate_fields(self)
        if isinstance(self.strategy, type):
            raise SetupError(f"{self.strategy.__name__} is a class: pass one made from it")
        if inspect.iscoroutinefunction(self.on_event):
            raise SetupError("on_event is not awaited: give a plain function, or use stream")
        if self.memory is not None:
            checks.name("a memory's name", self.memory)

    @property
    def strategy_name(self) -> str:
        """As runs record it, such as "plan(lats)"."""
        return strategies.name_of(self.strategy)

    @property
    def _other_models(self) -> list[str | Model]:
        critics = [] if self.critic is None or callable(self.critic) else [self.critic]
        summarizer = self.guards.summarize
        summarizers = [] if isinstance(summarizer, bool) else [summarizer]
        return [*strategies.models_of(self.strategy), *critics, *summarizers]

    @property
    def _limits(self) -> Limits:
        steps = self.max_steps or _STEPS * strategies.breadth(self.strategy)
        return Limits(steps, self.max_tokens, self.max_cost, self.max_seconds)


def extended(config: AgentConfig, extras: Extras) -> dict[str, Any]:
    """The arguments of `Agent.replace` that add these to an agent."""
    own, added = config.instructions, extras.instructions

    def join(text: str) -> str:
        return f"{text}\n\n{_ADDED}\n{added}" if text and added else text or added

    async def instructions(context: Context) -> str:
        return join(await threads.call(cast(Callable[[Context], str], own), context))

    joined = join(own) if isinstance(own, str) else instructions if added else own
    return {"metadata": {**config.metadata, **extras.metadata}, "instructions": joined}
