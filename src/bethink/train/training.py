"""A whole training run, in an output folder that then holds the model."""

import json
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import pydantic
from filelock import FileLock, Timeout

from bethink import SetupError
from bethink.core import checks
from bethink.core.files import replacing, write_whole
from bethink.core.messages import digest
from bethink.core.settings import missing_extra
from bethink.evals.intervals import Estimate, share
from bethink.models.local.files import find_weights
from bethink.models.local.llama import load_llama
from bethink.models.local.model import WINDOW
from bethink.report.files import loss_curve
from bethink.train import dataset
from bethink.train.conversations import Conversation
from bethink.train.schedule import Progress, Schedule

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"

_RATE, _LORA_RATE = 1.5e-4, 5e-4
_MAX_EPOCHS = 1000

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class Settings:
    base: str = BASE
    lora: bool = False
    layers: int | None = None
    epochs: int = 2
    minutes: float | None = None
    rate: float | None = None
    held_out: float = 0.05

    def __post_init__(self) -> None:
        checks.validate(str, base=self.base)
        checks.validate(checks.Count, epochs=self.epochs)
        checks.validate(checks.Count | None, layers=self.layers)
        checks.validate(checks.Positive | None, minutes=self.minutes, rate=self.rate)
        if self.epochs > _MAX_EPOCHS:
            raise SetupError(f"epochs can be {_MAX_EPOCHS:,} at most")
        if not isinstance(self.held_out, int | float) or not 0 <= self.held_out < 1:
            raise SetupError(f"held_out is a share from 0 to under 1, not {self.held_out!r:.40}")


@dataclass(frozen=True)
class Fit:
    """Measured on the held-out examples, with teacher forcing."""

    loss: float
    exact: Estimate
    """The share of replies that the model would write word for word."""


@dataclass(frozen=True)
class Training:
    model: str
    """Its name, as `Agent` and `--model` take it."""
    examples: int
    held_out: int
    epochs: float
    seconds: float
    device: str
    before: Fit | None
    after: Fit | None


_TRAINING = pydantic.TypeAdapter(Training)


def train(
    files: Sequence[Path], folder: Path, settings: Settings, on_progress: Callable[[Progress], None]
) -> Training:
    conversations = dataset.read(files)
    base = check_ready(settings)
    identity = digest(asdict(settings) | {"minutes": None}, [*map(dataset.text_of, conversations)])
    with _locked(folder, identity):
        if not (summary := folder / "training.json").exists():
            training = _train(conversations, base, folder, settings, on_progress)
            write_whole(summary, [_TRAINING.dump_json(training, indent=2)])
            (folder / "checkpoint.pt").unlink(missing_ok=True)
        kept = json.loads(summary.read_bytes())
    return _TRAINING.validate_python(kept | {"model": _name(folder)})


def check_ready(settings: Settings) -> Path:
    """Returns the base model's weights. Raises SetupError early if anything is missing."""
    if not all(map(find_spec, ("torch", "transformers", "peft"))):
        raise missing_extra("train", "training")
    load_llama()
    return find_weights(settings.base)


def _train(
    conversations: Sequence[Conversation],
    base: Path,
    folder: Path,
    settings: Settings,
    on_progress: Callable[[Progress], None],
) -> Training:
    # Read as torch starts. With small pages, much of a step on a CPU is spent faulting memory in.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    from tokenizers import Tokenizer

    from bethink.models.local.convert import convert
    from bethink.train.trainer import Trainer

    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    sides = dataset.split(conversations, settings.held_out)
    trained, held_out = (dataset.samples(side, tokenizer) for side in sides)
    if not trained:
        raise SetupError(f"no example has a reply within its first {WINDOW:,} tokens")
    if too_long := len(conversations) - len(trained) - len(held_out):
        log.warning("dropped %d examples with no reply within %d tokens", too_long, WINDOW)
    schedule = Schedule(
        [pack for epoch in range(settings.epochs) for pack in dataset.packs(trained, epoch)],
        dataset.packs(held_out, 0),
        settings.rate or (_LORA_RATE if settings.lora else _RATE),
        60 * (settings.minutes or math.inf),
        folder / "checkpoint.pt",
    )
    trainer = Trainer(base, lora=settings.lora, layers=settings.layers)
    done = schedule.run(trainer, on_progress)
    trainer.save(folder / "weights", dataset.room(conversations))
    with replacing(folder / "model.gguf") as scratch:
        convert(folder / "weights", scratch, lambda *_: None)
    page = loss_curve(folder.name, done.losses, [test[:2] for test in done.tests])
    write_whole(folder / "loss.html", [page.encode()])
    fits = [Fit(loss, share(exact, count)) for _, loss, exact, count in done.tests]
    epochs = settings.epochs * len(done.losses) / len(schedule.steps)
    counts = len(trained), len(held_out), round(epochs, 2), round(done.seconds, 1)
    before, after = (fits[0], fits[-1]) if fits else (None, None)
    return Training(_name(folder), *counts, trainer.device, before, after)


def _name(folder: Path) -> str:
    return f"local:{folder / 'model.gguf'}"


@contextmanager
def _locked(folder: Path, identity: str) -> Iterator[None]:
    """The folder must be empty or belong to this training, so that nothing is overwritten."""
    mark = folder / ".training"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        others = {file.name for file in folder.iterdir()} - {mark.name, ".lock"}
        if others and not (mark.exists() and mark.read_text() == identity):
            held = "a training with other data or settings" if mark.exists() else "other files"
            raise SetupError(f"{folder} holds {held}: name another folder")
        with FileLock(folder / ".lock", timeout=0):
            mark.write_text(identity)
            yield
    except Timeout:
        raise SetupError(f"another process is training in {folder}") from None
    except OSError as error:
        raise SetupError(f"cannot write in {folder}: {error.strerror}") from None
