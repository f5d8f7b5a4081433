"""The built-in guards: their settings, and the order in which they wrap a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from bethink.context import Guard
from bethink.core import checks
from bethink.core.model import Model
from bethink.core.tool import Tool
from bethink.guards.compaction import Compaction
from bethink.guards.episodes import EpisodeEnd
from bethink.guards.false_success import FalseSuccess
from bethink.guards.provenance import ProvenanceHold
from bethink.guards.tool_search import MIN_TOOLS, ToolSearch
from bethink.guards.truncation import MIN_LIMIT, Truncation
from bethink.judges import Judge, by_rule
from bethink.judges.grounding import grounded
from bethink.judges.guard import JudgeGuard
from bethink.judges.loops import looping
from bethink.judges.reward import rewarded


@dataclass(frozen=True, kw_only=True)
class Guards:
    """How the guards are set. The defaults are meant to be left alone."""

    loops: bool = True
    """Nudge a run that repeats itself, then stop it as stuck."""
    observation: Annotated[int, Ge(MIN_LIMIT)] | None = 20_000
    """The most characters of one observation that the model is shown. None for no limit."""
    compact_at: Annotated[float, Gt(0), Le(1)] | None = 0.75
    """The share of the window at which a new context is begun. None for never."""
    grounding: Literal["off", "flag", "strict"] = "flag"
    """What to do about an answer that states what no observation does."""
    false_success: Literal["off", "flag", "retry"] = "retry"
    """What to do about an answer that claims an action which failed or was never tried. "retry"
    sends it back once, and flags it if it stays. With a `check`, it is only flagged."""
    provenance: Literal["off", "record", "hold"] = "hold"
    """Record where each value of an external call came from. "hold" also makes a call wait for a
    person if its destination is found only in outside content."""
    retries: checks.NonNegative = 4
    """How often a model call is tried again when its server is busy or out of reach."""
    rejections: checks.NonNegative = 3
    """How often in a row the critic, the check or strict grounding may send work back."""
    summarize: bool | str | Model = False
    """Have a model add a summary to a new context: True for the agent's own, or another."""
    custom: Sequence[Guard] = ()
    """Your own, the outermost first. They go around the built-in ones."""

    def __post_init__(self) -> None:
        checks.validate_fields(self)

    @property
    def _may_hide_replies(self) -> bool:
        """Text that is streamed would reach the user before such a guard could redact it."""
        hooks = {"around_step", "around_model"}
        return any(one._hooks & hooks and not one.allows_streaming for one in self.custom)


def assemble(settings: Guards, tools: Sequence[Tool], judges: Mapping[str, Judge]) -> list[Guard]:
    """The outermost first. `judges` has the agent's "check", "critic" and "output", if any."""
    has_episodes = any(tool._opening for tool in tools)
    pageable = bool(settings.observation) and not all(tool.bounded for tool in tools)
    judged = partial(JudgeGuard, max_rejections=settings.rejections)
    loops = by_rule(partial(looping, tools={tool.name: tool for tool in tools}))
    guards = [
        *settings.custom,
        settings.provenance == "hold" and ProvenanceHold(),
        "check" in judges and judged("check", judges["check"]),
        settings.grounding == "strict" and judged("grounding", grounded),
        "critic" in judges and judged("critic", judges["critic"], every_step=True),
        "output" in judges and judged("output", judges["output"]),
        settings.loops and judged("loop", loops, every_step=True, cause="loop"),
        has_episodes and judged("reward", by_rule(rewarded), cause="episode_lost"),
        has_episodes and EpisodeEnd(),
        settings.compact_at and Compaction(settings.compact_at, pageable, settings.summarize),
        len(tools) > MIN_TOOLS and ToolSearch(tools),
        settings.observation and Truncation(settings.observation, pageable),
        settings.false_success == "retry"
        and bool(tools)
        and "check" not in judges
        and FalseSuccess(),
    ]
    return [guard for guard in guards if isinstance(guard, Guard)]
