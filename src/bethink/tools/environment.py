"""A Gymnasium-style environment, as a `world` tool.

Few environments can be copied, so a branch's world holds the actions that it has taken, and the
environment is restored to that branch by resetting it and replaying them.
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

Trajectory = list[list[str]]
"""Each action with a digest of its observation. The first entry is the reset."""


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
        checks.validate(Mapping | list | tuple, actions=actions)
        for name in actions:
            checks.validate(str, action=name)
        checks.validate(int | float, goal=goal)
        checks.validate(str, description=description)
        is_instance = hasattr(env, "step") and not isinstance(env, type)
        if not is_instance and not callable(env):
            raise SetupError(f"an environment has reset and step, or makes one; not {env!r:.80}")
        if not isinstance(actions, Mapping):
            actions = {name: number for number, name in enumerate(actions)}
        self._make, self._description = env, description
        self._has_fixed_actions = bool(actions)  # repeating one is not a loop
        self._settings = dict(actions), goal, seed
        self._shared = _Driver(env, *self._settings) if is_instance else None

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        try:
            driver = self._shared or _Driver(await threads.call(self._make), *self._settings)
        except Exception as error:
            raise SetupError(f"cannot make the environment: {error!r}") from error
        act = tool(driver.act, effect="world", once=False, name=TOOL, description=self._description)
        try:
            yield [replace(act, _opening=driver.begin, polling=self._has_fixed_actions)]
        finally:
            if not self._shared and hasattr(driver.env, "close"):
                await threads.call(driver.env.close)


class _Driver:
    def __init__(self, env: Any, actions: dict[str, Any], goal: float, seed: int) -> None:
        self.env, self._actions, self._goal, self._seed = env, actions, goal, seed
        self._trajectory: Trajectory = []
        self._values: dict[str, Any] = {}
        self._lock = threading.Lock()

    def begin(self) -> tuple[Observation, dict[str, Json]]:
        with self._lock:
            observation, valid = self._reset()
            episode = Episode(self._goal, actions=valid)
            return observation, {KEY: episode.as_json(), f"{KEY}/0": self._trajectory[0]}

    def act(self, action: str, context: Context) -> Observation:
        world, episode = context.world, episode_in(context.world)
        if episode is None or episode.ended:
            raise ToolError("The episode is over.")
        action = _match_action(episode.actions, action)
        with self._lock:
            self._replay([world[f"{KEY}/{number}"] for number in range(episode.length + 1)])
            observation, reward, ended, valid = self._step(action)
            now = Episode(episode.goal, episode.reward + reward, ended, valid, episode.length + 1)
            world |= {KEY: now.as_json(), f"{KEY}/{now.length}": self._trajectory[-1]}
        return observation

    def _replay(self, trajectory: Trajectory) -> None:
        if not self._trajectory or self._trajectory != trajectory[: len(self._trajectory)]:
            self._reset()
        for action, _ in trajectory[len(self._trajectory) :]:
            self._step(action)
        if self._trajectory != trajectory:
            raise ToolError(
                "The environment played differently after a reset with the same seed, so this "
                "episode cannot be taken up again."
            )

    def _reset(self) -> tuple[Observation, tuple[str, ...]]:
        self._trajectory = []
        match self.env.reset(seed=self._seed):
            case (given, Mapping() as info):
                observation = observation_of(given)
                self._trajectory = [["", digest(observation.text)]]
                return observation, self._valid(info)
        raise ToolError("The environment's reset must give (observation, info).")

    def _step(self, action: str) -> tuple[Observation, float, bool, tuple[str, ...]]:
        trajectory, self._trajectory = self._trajectory, []  # if it raises, its state is unknown
        match self.env.step(self._values.get(action, action)):
            case (given, reward, terminated, truncated, Mapping() as info):
                observation, ended = observation_of(given), bool(terminated or truncated)
                self._trajectory = [*trajectory, [action, digest(observation.text)]]
                return observation, float(reward), ended, self._valid(info)
        raise ToolError(
            "The environment's step must give (observation, reward, terminated, truncated, info)."
        )

    def _valid(self, info: Mapping[str, Any]) -> tuple[str, ...]:
        """The valid actions' names. Their values for `step` are kept, as they may not be text."""
        if (listed := plain_value(info.get("valid_actions"))) is None:
            self._values = self._actions
        else:
            named = {name: one for name, one in self._actions.items() if one in listed}
            self._values = named or {str(one): one for one in listed}
        return tuple(self._values)


def _match_action(valid: Sequence[str], action: str) -> str:
    """Ignores case and spacing."""
    if not valid or action in valid:
        return action
    for one in valid:
        if one.casefold().split() == action.casefold().split():
            return one
    raise ToolError(f"That cannot be done now. These can: {shorten('; '.join(valid), 2000)}")
