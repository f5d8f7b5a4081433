"""What a run is asked to do, checked as it comes from a user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Entry, Started
from bethink.core.messages import Json, encodable

MAX_TASK = 2_000_000  # characters

World = Mapping[str, Json] | None


@dataclass(frozen=True)
class Extras:
    """What one request adds to an agent that serves many."""

    metadata: dict[str, Json] = field(default_factory=dict)
    instructions: str = ""

    @classmethod
    def checked(cls, metadata: Mapping[str, Json] | None, instructions: str) -> "Extras":
        checks.validate(str, instructions=instructions)
        return cls(checks.json_object("metadata", metadata), encodable(instructions))


@dataclass(frozen=True)
class Job:
    task: str
    after: str | None = None
    """The run whose conversation it continues."""
    world: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def checked(cls, task: str, after: str | None, world: World) -> "Job":
        if not isinstance(task, str) or not task.strip():
            raise SetupError("the task must be some text")
        if len(task) > MAX_TASK:
            raise SetupError(
                f"the task is longer than {MAX_TASK:,} characters; offer it as a document"
            )
        after = checks.name("a run's id", after) if after else None
        return cls(encodable(task), after, checks.json_object("world", world))

    def check_same(self, run_id: str, entries: Sequence[Entry]) -> None:
        known = entries[0].event
        assert isinstance(known, Started)
        if (known.task, known.after and known.after[0]) != (self.task, self.after):
            raise SetupError(f"run {run_id!r} exists, for another task: {known.task!r:.80}")
        if known.world != self.world:
            raise SetupError(f"run {run_id!r} exists, and was given another world")
