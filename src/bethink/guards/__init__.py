"""The guards, each a wrapper around a turn, and the order in which they are put on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.state import Judge, Step
from bethink.core.tool import Tool
from bethink.guards import bounding, episodes
from bethink.guards.compaction import compacting
from bethink.guards.judging import judged
from bethink.guards.steering import steered
from bethink.judges import by_rule
from bethink.judges.grounding import grounded
from bethink.judges.loops import looping


@dataclass(frozen=True, kw_only=True)
class Guards:
    """How the guards are set. The defaults are meant to be left alone."""

    loops: bool = True
    """Nudge a run that repeats itself, then stop it as stuck."""
    observation: int | None = 20_000
    """The most characters of one observation that the model is shown. None for no limit."""
    compact_at: float | None = 0.75
    """The share of the window at which a new context is begun. None for never."""
    grounding: Literal["off", "flag", "strict"] = "flag"
    """What to do about an answer that states what no observation does."""
    retries: int = 4
    """How often a model call is tried again when its server is busy or out of reach."""
    rejections: int = 3
    """How often in a row the critic, the check or strict grounding may send work back."""

    def __post_init__(self) -> None:
        if self.observation is not None and self.observation < bounding.LEAST:
            raise SetupError(f"observation must be at least {bounding.LEAST} characters, or None")
        if self.compact_at is not None and not 0 < self.compact_at <= 1:
            raise SetupError("compact_at must be above 0 and at most 1, or None")
        checks.one_of("grounding", self.grounding, ("off", "flag", "strict"))
        if min(self.retries, self.rejections) < 0:
            raise SetupError("retries and rejections cannot be negative")


def tools_of(guards: Guards, tools: tuple[Tool, ...]) -> list[Tool]:
    """Offered from the first step, since a tool list that changes breaks prompt caches."""
    if guards.observation is None or all(tool.bounded for tool in tools):
        return []
    return [bounding.reader(guards.observation)]


def guarded(
    turn: Step, judges: Mapping[str, Judge], guards: Guards, tools: tuple[Tool, ...]
) -> Step:
    """`judges` holds the user's output type, critic and check, and the reward, if there are any."""
    pageable = any(tool.name == bounding.READ_MORE for tool in tools)
    if guards.observation:
        turn = bounding.bounded(turn, guards.observation, pageable=pageable)
    if guards.compact_at:
        turn = compacting(turn, guards.compact_at, pageable=pageable)
    turn = episodes.ending(turn)
    polling = {tool.name for tool in tools if tool.polling}
    in_order = {
        "reward": judges.get("reward"),
        "loop": by_rule(partial(looping, polling=polling)) if guards.loops else None,
        "output": judges.get("output"),
        "critic": judges.get("critic"),
        "grounding": by_rule(grounded) if guards.grounding == "strict" else None,
        "check": judges.get("check"),
    }
    for name, judge in in_order.items():
        if judge:
            answers_only = name not in ("loop", "critic")
            turn = judged(turn, name, judge, guards.rejections, answers_only=answers_only)
    return steered(turn)
