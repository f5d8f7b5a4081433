"""A program's resource limits, and the outcome of running it."""

from dataclasses import dataclass
from typing import Literal

MB = 2**20

Stop = Literal["time", "memory", "output"]


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory: int
    """In bytes, as are `disk` and `output`."""
    processes: int = 64
    """Threads count too."""
    disk: int = 256 * MB
    """For any one file, and for all that is in a scratch folder."""
    output: int = MB


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None
    """None if it was stopped."""
    output: str
    """Standard output and standard error, in the order written."""
    stopped: Stop | None = None
    """The limit that stopped it."""
