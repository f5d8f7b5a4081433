"""An ALFWorld game, with Gymnasium's interface."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from bethink import SetupError

_lock = threading.Lock()  # TextWorld shares one parser among all games
_pool: list[Any] = []  # each holds a copy of the planner, which crashes the exit if it is unloaded


class AlfworldEnv:
    def __init__(self, game: Any) -> None:
        make = loader()
        with _exclusive():
            self._game = _pool.pop() if _pool else make()
            self._game.load(game)

    def reset(self, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        """Returns only the room: the task is already in the prompt."""
        with _exclusive():
            state = self._game.reset()
        parts = state.feedback.split("\n\n")
        room = (part for part in parts if not part.startswith(("-=", "Your task is to")))
        return "\n".join(room), self._info(state)

    def step(self, command: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        with _exclusive():
            state, _, ended = self._game.step(command)
        text = re.sub(r"^You arrive at loc \d+\. ", "", state.feedback)  # the number tells nothing
        return text, float(state["won"]), ended, False, self._info(state)

    def close(self) -> None:
        _pool.append(self._game)

    def _info(self, state: Any) -> dict[str, Any]:
        return {"valid_actions": state["admissible_commands"]}


@contextmanager
def _exclusive() -> Iterator[None]:
    """Holds the lock, and restores `sys.argv`, which the planner overwrites.

    Translating a game takes seconds, and TextWorld does it four times: to load and to reset, and
    each time again for a search that is never asked for here. So the translation is cached.
    """
    import fast_downward

    with _lock:
        arguments, translate = sys.argv, fast_downward.pddl2sas
        fast_downward.pddl2sas = lambda domain, problem, **_: _translate_cached(
            translate, domain, problem
        )
        try:
            yield
        finally:
            sys.argv, fast_downward.pddl2sas = arguments, translate


@lru_cache(maxsize=4)
def _translate_cached(translate: Any, domain: str, problem: str) -> Any:
    return translate(domain, problem)


@cache
def loader() -> Any:
    """A factory of empty games. Raises SetupError without the extra."""
    os.environ.setdefault("ALFWORLD_DATA", tempfile.gettempdir())  # or its import creates a folder
    try:
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs import PddlEnv
    except ImportError as error:
        raise SetupError(
            "ALFWorld needs the 'alfworld' extra: pip install '.[alfworld]'"
        ) from error
    return lambda: AlfredDemangler(PddlEnv())
