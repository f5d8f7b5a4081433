"""One of the real games, in Gymnasium's shape."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from bethink.core.messages import Json
from bethink.core.settings import cache_folder, missing_extra

_IDLE = ("look", "inventory", "examine", "close", "help")
_parser = threading.Lock()  # TextWorld has one for all of its games
_idle: list[Any] = []  # each holds a copy of the planner, which crashes the exit if it is unloaded


class House:
    """With `terse`, the commands that no task needs are not listed, and so cannot be given."""

    def __init__(self, game: Json, *, terse: bool = False) -> None:
        self._terse, make = terse, loader()
        with _alone():
            self._game = _idle.pop() if _idle else make()
            self._game.load(game)

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Json]]:
        """Only the room is told, since the task is the run's."""
        with _alone():
            state = self._game.reset()
        told = state.feedback.split("\n\n")
        room = (part for part in told if not part.startswith(("-=", "Your task is to")))
        return "\n".join(room), self._info(state)

    def step(self, command: str) -> tuple[str, float, bool, bool, dict[str, Json]]:
        with _alone():
            state, _, ended = self._game.step(command)
        seen = re.sub(r"^You arrive at loc \d+\. ", "", state.feedback)  # the number tells nothing
        return seen, float(state["won"]), ended, False, self._info(state)

    def close(self) -> None:
        _idle.append(self._game)

    def _info(self, state: Any) -> dict[str, Json]:
        commands = state["admissible_commands"]
        return {"valid_actions": [c for c in commands if not (self._terse and c.startswith(_IDLE))]}


@contextmanager
def _alone() -> Iterator[None]:
    """The planner is given its options by writing over the program's arguments.

    Translating a game takes seconds, and TextWorld does it four times: to load and to reset, and
    each time again for a search that is never asked for here. So it is handed the first each time.
    """
    import fast_downward

    with _parser:
        arguments, translate = sys.argv, fast_downward.pddl2sas
        fast_downward.pddl2sas = lambda domain, problem, **_: _once(translate, domain, problem)
        try:
            yield
        finally:
            sys.argv, fast_downward.pddl2sas = arguments, translate


@lru_cache(maxsize=4)
def _once(translate: Any, domain: str, problem: str) -> Any:
    return translate(domain, problem)


@cache
def loader() -> Any:
    """What makes an empty game. Raises SetupError without the extra."""
    os.environ.setdefault("ALFWORLD_DATA", str(cache_folder() / "alfworld"))  # its import makes it
    try:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv
    except ImportError as error:
        raise missing_extra("alfworld", "ALFWorld") from error
    return lambda: AlfredDemangler(PddlEnv())
