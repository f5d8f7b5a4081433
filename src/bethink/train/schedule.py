"""The training loop: learning rate, time limit, checkpoints and held-out tests."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bethink import SetupError
from bethink.core.files import replacing
from bethink.train.dataset import Pack

if TYPE_CHECKING:
    from bethink.train.trainer import Trainer

_WARM_UP = 0.05  # of the training
_EVALUATIONS = 3  # on the held-out set, after the first
_CHECKPOINT_SECONDS = 300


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

    def run(self, trainer: "Trainer", on_progress: Callable[[Progress], None]) -> Progress:
        """Linear warm-up and decay, by steps or by time, so a time limit still ends at rate 0."""
        is_resumed = self.checkpoint.exists()
        now = Progress(**trainer.load_checkpoint(self.checkpoint)) if is_resumed else Progress()
        began, saved = time.monotonic() - now.seconds, now.seconds
        try:
            self._test(trainer, now)
            while now.share < 1:
                now.losses.append(self._step(trainer, now))
                now.seconds = time.monotonic() - began
                shares = len(now.losses) / len(self.steps), now.seconds / self.seconds
                now.share = min(max(now.share, *shares), 1)
                self._test(trainer, now)
                on_progress(now)
                if now.seconds - saved > _CHECKPOINT_SECONDS:
                    saved = self._save(trainer, now)
        except KeyboardInterrupt:
            self._save(trainer, now)
            raise
        return now

    def _step(self, trainer: "Trainer", now: Progress) -> float:
        share = now.share + 0.5 / len(self.steps)
        rate = self.rate * max(min(share / _WARM_UP, (1 - share) / (1 - _WARM_UP)), 0)
        if math.isfinite(loss := trainer.step(self.steps[len(now.losses)], rate)):
            return loss
        raise SetupError(f"the loss is not finite at step {len(now.losses) + 1}: lower the rate")

    def _test(self, trainer: "Trainer", now: Progress) -> None:
        if self.held_out and (now.share == 1 or len(now.tests) <= now.share * _EVALUATIONS):
            loss, exact = trainer.test(self.held_out)
            now.tests.append((len(now.losses), loss, sum(exact), len(exact)))

    def _save(self, trainer: "Trainer", now: Progress) -> float:
        with replacing(self.checkpoint) as scratch:
            trainer.save_checkpoint(scratch, asdict(now))
        return now.seconds
