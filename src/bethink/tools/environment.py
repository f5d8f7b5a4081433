"""An environment in Gymnasium's shape, as a tool on the world.

Few environments can be copied, so a branch's world holds the actions that it has taken, and the
environment is brought to that branch by a reset and those actions again.
"""

import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from bethink.core import checks, threads
from bethink.core.episode import KEY, TOOL, Episode, episode_in
from bethink.core.errors import SetupError, ToolError
from bethink.core.messages import Json, digest, plain_value
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime.observations import observation_of
from bethink.tools.define import tool

Trail = list[list[str]]
"""Each action with a digest of what it showed. The first stands for the reset."""


class Environment:
    """Gives an agent the tool `act`. Each run is one episode, and is `done` if it is won.

    Args:
        env: A class or function that makes one for each run, or one that all runs share. It has
            `reset(seed=)`, which gives (observation, info), and `step(action)`, which gives
            (observation, reward, terminated, truncated, info). With one seed it must play the same.
        actions: Their names, each with what `step` takes for it, or in a list for 0, 1, 2 and so
            on. Without them an action is text, one of `info["valid_actions"]` if that is there.
        description: What the model is told of the actions.
        goal: The sum of rewards that wins.
    """

    def __init__(
        self,
        env: Any,
        *,
        actions: Mapping[str, Any] | Sequence[str] = (),
        description: str = "Take one action, and see what comes of it.",
        goal: float = 1,
        seed: int = 0,
    ) -> None:
        checks.must_be(Mapping | list | tuple, "a list or a dict of names", actions=actions)
        for name in actions:
            checks.must_be(str, "text", action=name)
        checks.must_be(int | float, "a number", goal=goal)
        checks.must_be(str, "text", description=description)
        is_made = hasattr(env, "step") and not isinstance(env, type)
        if not is_made and not callable(env):
            raise SetupError(f"an environment has reset and step, or makes one; not {env!r:.80}")
        if not isinstance(actions, Mapping):
            actions = {name: number for number, name in enumerate(actions)}
        self._make, self._description = env, description
        self._has_controls = bool(actions)  # to press one again and again is no loop
        self._settings = dict(actions), goal, seed
        self._shared = _Player(env, *self._settings) if is_made else None

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        try:
            player = self._shared or _Player(await threads.call(self._make), *self._settings)
        except Exception as error:
            raise SetupError(f"cannot make the environment: {error!r}") from error
        made = tool(
            player.act, effect="world", once=False, name=TOOL, description=self._description
        )
        try:
            yield [replace(made, _opening=player.begin, polling=self._has_controls)]
        finally:
            if not self._shared and hasattr(player.env, "close"):
                await threads.call(player.env.close)


class _Player:
    def __init__(self, env: Any, actions: dict[str, Any], goal: float, seed: int) -> None:
        self.env, self._actions, self._goal, self._seed = env, actions, goal, seed
        self._trail: Trail = []
        self._listed: dict[str, Any] = {}
        self._lock = threading.Lock()

    def begin(self) -> tuple[Observation, dict[str, Json]]:
        with self._lock:
            seen, valid = self._reset()
            episode = Episode(self._goal, actions=valid)
            return seen, {KEY: episode.as_json(), f"{KEY}/0": self._trail[0]}

    def act(self, action: str, context: Context) -> Observation:
        world, episode = context.world, episode_in(context.world)
        if episode is None or episode.ended:
            raise ToolError("The episode is over.")
        action = _among(episode.actions, action)
        with self._lock:
            self._follow([world[f"{KEY}/{number}"] for number in range(episode.length + 1)])
            seen, reward, ended, valid = self._step(action)
            now = Episode(episode.goal, episode.reward + reward, ended, valid, episode.length + 1)
            world |= {KEY: now.as_json(), f"{KEY}/{now.length}": self._trail[-1]}
        return seen

    def _follow(self, trail: Trail) -> None:
        if not self._trail or self._trail != trail[: len(self._trail)]:
            self._reset()
        for action, _ in trail[len(self._trail) :]:
            self._step(action)
        if self._trail != trail:
            raise ToolError(
                "The environment played differently after a reset with the same seed, so this "
                "episode cannot be taken up again."
            )

    def _reset(self) -> tuple[Observation, tuple[str, ...]]:
        self._trail = []
        match self.env.reset(seed=self._seed):
            case (given, Mapping() as info):
                seen = observation_of(given)
                self._trail = [["", digest(seen.text)]]
                return seen, self._valid(info)
        raise ToolError("The environment's reset must give (observation, info).")

    def _step(self, action: str) -> tuple[Observation, float, bool, tuple[str, ...]]:
        trail, self._trail = self._trail, []  # if it raises, where it stands is not known
        match self.env.step(self._listed.get(action, action)):
            case (given, reward, terminated, truncated, Mapping() as info):
                seen, ended = observation_of(given), bool(terminated or truncated)
                self._trail = [*trail, [action, digest(seen.text)]]
                return seen, float(reward), ended, self._valid(info)
        raise ToolError(
            "The environment's step must give (observation, reward, terminated, truncated, info)."
        )

    def _valid(self, info: Mapping[str, Any]) -> tuple[str, ...]:
        """By name. What `step` is given for each is kept, since it may not be text."""
        if (listed := plain_value(info.get("valid_actions"))) is None:
            self._listed = self._actions
        else:
            named = {name: one for name, one in self._actions.items() if one in listed}
            self._listed = named or {str(one): one for one in listed}
        return tuple(self._listed)


def _among(valid: Sequence[str], action: str) -> str:
    """Case and spacing make no difference."""
    if not valid or action in valid:
        return action
    for one in valid:
        if one.casefold().split() == action.casefold().split():
            return one
    raise ToolError(f"That cannot be done now. These can: {shorten('; '.join(valid), 2000)}")
