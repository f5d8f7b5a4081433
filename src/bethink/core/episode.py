"""How an episode in an environment stands. It is kept in the world, so each branch has its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bethink.core.messages import Json

KEY = "episode"
TOOL = "act"


@dataclass(frozen=True)
class Episode:
    goal: float
    """The reward that counts as success."""
    reward: float = 0.0
    """The sum so far."""
    ended: bool = False
    actions: tuple[str, ...] = ()
    """Those that are valid now. Empty where the environment does not say."""
    length: int = 0

    @property
    def is_won(self) -> bool:
        return self.ended and self.reward >= self.goal - 1e-9  # ten tenths are a little under 1

    def as_json(self) -> Json:
        return vars(self) | {"actions": list(self.actions)}


def episode_in(world: Mapping[str, Json]) -> Episode | None:
    kept: Json = world.get(KEY)
    if isinstance(kept, dict) and kept.keys() == Episode.__annotations__.keys():
        return replace(Episode(**kept), actions=tuple(kept["actions"]))
    return None


def with_opening(task: str, seen: str) -> str:
    return f"{task}\nObservation: {seen}"
