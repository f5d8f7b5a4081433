"""The models of an agent: its own, and those of its critic and its strategies."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bethink.adapters.client import ModelClient, ProtocolName
from bethink.core.errors import ModelError, SetupError
from bethink.core.model import Model, ModelInfo
from bethink.models import open_model
from bethink.runtime.budget import Budget
from bethink.runtime.scope import BoundModel

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class Clients:
    """One client for each model. An agent shares them with those derived from it."""

    _known: dict[tuple[object, ProtocolName], ModelClient] = field(default_factory=dict)

    def of(self, model: str | Model, protocol: ProtocolName = "auto") -> ModelClient:
        key = model if isinstance(model, str) else id(model), protocol
        if key not in self._known:
            self._known[key] = ModelClient(open_model(model), protocol)
        return self._known[key]


@dataclass(frozen=True)
class RunModels:
    """Prepares each model once for a run. A replay prepares none, and has `recorded` instead."""

    clients: Clients
    own: Sequence[ModelClient]
    """The agent's model, and then its fallbacks."""
    budget: Budget
    recorded: ModelInfo | None = None
    unavailable: list[str] = field(default_factory=list)
    """Why some of `own` could not be prepared."""
    _bound: dict[int, BoundModel] = field(default_factory=dict)

    async def find(self, model: str | Model | None = None) -> BoundModel:
        clients = self.own if model is None else [self.clients.of(model)]
        key = 0 if model is None else id(clients[0])
        if key not in self._bound:
            self._bound[key] = await self._bind(clients)
        return self._bound[key]

    async def _bind(self, clients: Sequence[ModelClient]) -> BoundModel:
        chain: BoundModel | None = None
        for client in reversed(clients):
            try:
                bound = await client.bind(self.recorded)
            except (ModelError, SetupError) as error:
                if chain is None and client is clients[0]:
                    raise
                log.warning("%s cannot be used: %s", client.model.name, error)
                self.unavailable.append(f"{client.model.name} cannot be used: {error}")
                continue
            if not self.recorded:
                self.budget.check_price(bound.model.name, bound.info.price)
            chain = replace(bound, fallback=chain)
        assert chain
        return chain
