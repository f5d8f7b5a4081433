"""How a run stops before it has an answer."""

from collections.abc import Iterator
from contextlib import contextmanager

from bethink.core.events import Cause, Status
from bethink.core.state import State


class StopRun(Exception):
    """Raised by a strategy or a guard. The caller gets a result with this status, and no exception.

    Args:
        status: "stuck" ends only the branch, plan item or trial, where there is one.
        reason: For a person.
        cause: For a program: it becomes `Result.cause`.
        state: The last good one. By default that at the start of the step.
        wrap_up: One more model call, for a best-effort answer, is worth making.
        by_judge: One of the user's judges has ruled that the whole run is to end.
    """

    def __init__(
        self,
        status: Status,
        reason: str,
        *,
        cause: Cause | str = "stopped",
        state: State | None = None,
        wrap_up: bool = False,
        by_judge: bool = False,
    ) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason, self.cause, self.state, self.wrap_up = reason, cause, state, wrap_up
        self.is_dead_end = status == "stuck" and not by_judge
        self.at_fault = status == "stuck" or by_judge
        """The work was not good enough, so there is something to learn."""


@contextmanager
def preserve_state(state: State) -> Iterator[None]:
    """A stop from inside this keeps `state`, unless it has a later one."""
    try:
        yield
    except StopRun as stop:
        stop.state = stop.state or state
        raise
