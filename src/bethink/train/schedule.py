"""The steps of a training: within its time, with checkpoints, and tested on what is held out."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bethink.core.errors import SetupError
from bethink.core.files import replacing
from bethink.train.texts import Pack

if TYPE_CHECKING:
    from bethink.train.student import Student

_WARM_UP = 0.05  # of the training
_TESTS = 3  # on what is held out, after the one that comes first
_CHECKPOINT = 300  # seconds


@dataclass
class Progress:
    losses: list[float] = field(default_factory=list)
    """Of each step so far."""
    tests: list[tuple[int, float, int, int]] = field(default_factory=list)
    """The step, the held-out loss, and how many replies were exact, of how many."""
    seconds: float = 0.0
    share: float = 0.0
    """Of the steps or of the time, whichever will run out first."""

    @property
    def seconds_left(self) -> float:
        return self.seconds * (1 - self.share) / self.share if self.share else math.inf


@dataclass(frozen=True)
class Schedule:
    steps: Sequence[Pack]
    held_out: Sequence[Pack]
    rate: float
    seconds: float
    checkpoint: Path

    def follow(self, student: "Student", emit_notice: Callable[[Progress], None]) -> Progress:
        """The rate rises and then falls to nothing, so a training that time ends is a whole one."""
        is_begun = self.checkpoint.exists()
        now = Progress(**student.load_checkpoint(self.checkpoint)) if is_begun else Progress()
        began, saved = time.monotonic() - now.seconds, now.seconds
        try:
            self._test(student, now)
            while now.share < 1:
                now.losses.append(self._step(student, now))
                now.seconds = time.monotonic() - began
                shares = len(now.losses) / len(self.steps), now.seconds / self.seconds
                now.share = min(max(now.share, *shares), 1)
                self._test(student, now)
                emit_notice(now)
                if now.seconds - saved > _CHECKPOINT:
                    saved = self._save(student, now)
        except KeyboardInterrupt:
            self._save(student, now)
            raise
        return now

    def _step(self, student: "Student", now: Progress) -> float:
        share = now.share + 0.5 / len(self.steps)
        rate = self.rate * max(min(share / _WARM_UP, (1 - share) / (1 - _WARM_UP)), 0)
        if math.isfinite(loss := student.learn(self.steps[len(now.losses)], rate)):
            return loss
        raise SetupError(f"the loss is no number at step {len(now.losses) + 1}: lower the rate")

    def _test(self, student: "Student", now: Progress) -> None:
        if self.held_out and (now.share == 1 or len(now.tests) <= now.share * _TESTS):
            loss, exact = student.test(self.held_out)
            now.tests.append((len(now.losses), loss, sum(exact), len(exact)))

    def _save(self, student: "Student", now: Progress) -> float:
        with replacing(self.checkpoint) as scratch:
            student.save_checkpoint(scratch, asdict(now))
        return now.seconds
