"""The events that `Agent.stream`, `on_event` and `Result.trace` give. More kinds may be added."""

from bethink.core.events import (
    Called,
    Committed,
    Decision,
    Delta,
    Ended,
    Event,
    Guarded,
    Node,
    Observed,
    Planned,
    Question,
    Replied,
    Started,
    Thought,
)

__all__ = [
    "Called",
    "Committed",
    "Decision",
    "Delta",
    "Ended",
    "Event",
    "Guarded",
    "Node",
    "Observed",
    "Planned",
    "Question",
    "Replied",
    "Started",
    "Thought",
]
