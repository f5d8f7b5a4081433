"""The events that `Agent.stream`, `on_event` and `Result.trace` give. More kinds may be added."""

from bethink.core.events import (
    Called,
    Decision,
    Delta,
    Ended,
    Event,
    Guarded,
    Observed,
    Question,
    Replied,
    Started,
    Thought,
)

__all__ = [
    "Called",
    "Decision",
    "Delta",
    "Ended",
    "Event",
    "Guarded",
    "Observed",
    "Question",
    "Replied",
    "Started",
    "Thought",
]
