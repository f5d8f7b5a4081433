"""What an improvement came to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bethink.core.memory import Remembered
from bethink.core.model import Usage
from bethink.evals import Comparison
from bethink.evals.intervals import chance_of

MAX_CHANCE = 0.05
MIN_FIXED = 5
"""With fewer, no result of a trial is that unlikely."""


@dataclass(frozen=True)
class Proposal:
    """Entries that were tried together, on cases that they were not drawn from."""

    name: str
    entries: Sequence[Remembered] = field(repr=False)
    cases: int
    fixed: int
    broken: int

    @property
    def chance(self) -> float:
        """How often entries that make no difference would do as well."""
        return chance_of(self.fixed, self.broken)

    @property
    def kept(self) -> bool:
        return self.chance <= MAX_CHANCE


@dataclass(frozen=True)
class Improvement:
    """What `improve` tried and kept, and the change on held-out cases."""

    id: str
    memory: str
    proposals: Sequence[Proposal]
    added: Sequence[Remembered] = field(repr=False)
    """The memory's new entries, with their ids."""
    held_out: Comparison | None
    """Before and after, on cases that had no part in it. None if nothing was added."""
    usage: Usage
    """What this call spent."""
    is_complete: bool = True
    """False if it reached a limit. The memory is then unchanged."""
    reason: str = ""
    """Why nothing was added."""
