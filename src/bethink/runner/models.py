"""The models of an agent: its own, and those of its critic and its strategies."""

from dataclasses import dataclass, field

from bethink.adapters.client import ModelClient, ProtocolName
from bethink.core.model import Model, ModelInfo
from bethink.models import open_model
from bethink.runtime.budget import Budget
from bethink.runtime.scope import BoundModel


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
    own: ModelClient
    budget: Budget
    recorded: ModelInfo | None = None
    _bound: dict[int, BoundModel] = field(default_factory=dict)

    async def find(self, model: str | Model | None = None) -> BoundModel:
        client = self.own if model is None else self.clients.of(model)
        if id(client) not in self._bound:
            bound = await client.bind(self.recorded)
            if not self.recorded:
                self.budget.check_price(bound.model.name, bound.info.price)
            self._bound[id(client)] = bound
        return self._bound[id(client)]
