"""How a run stops short of an answer."""

from collections.abc import Iterator
from contextlib import contextmanager

from bethink.core.events import Status
from bethink.core.state import State


class StopRun(Exception):
    """Unwinds the strategy. It never reaches the user, who gets a result with this status."""

    def __init__(
        self, status: Status, reason: str, *, may_wrap_up: bool = False, by_judge: bool = False
    ) -> None:
        """`by_judge` says that one of the user's judges has ruled that the run is to end."""
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
        self.may_wrap_up = may_wrap_up
        """One more model call, for a best-effort answer, is worth making."""
        self.is_dead_end = status == "stuck" and not by_judge
        """It ends only a branch, an item or a trial, where there is one."""
        self.at_fault = status == "stuck" or by_judge
        """The work was not good enough, so there is something to learn."""
        self.state: State | None = None
        """The last whole one, set by the innermost code that has it."""


@contextmanager
def preserve_state(state: State) -> Iterator[None]:
    """A halt from inside this keeps `state`, unless it has a later one."""
    try:
        yield
    except StopRun as halt:
        halt.state = halt.state or state
        raise
