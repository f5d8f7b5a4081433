"""Fine-tuning a small model on runs: export the good ones, and train on the file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from bethink.core import checks
from bethink.evals import user_cases
from bethink.journal import Location, open_journal
from bethink.train import chat, exporter, training
from bethink.train.exporter import Exported
from bethink.train.schedule import Progress
from bethink.train.secrets import Redactor
from bethink.train.selection import Criteria
from bethink.train.training import Training

__all__ = ["Exported", "Progress", "Training", "export", "train"]

_Path = str | os.PathLike[str]


def export(
    file: _Path,
    ids: str | Sequence[str] = (),
    *,
    store: Location = None,
    kind: exporter.Kind = "chat",
    dialect: chat.Dialect = "openai",
    status: str | Sequence[str] = "done",
    min_scores: Mapping[str, float] | None = None,
    graders: user_cases.Graders = (),
    trim: bool = False,
    redact: str | Iterable[str] = (),
) -> Exported:
    """Write the runs that are good enough as JSON Lines. One that failed an eval is not.

    Args:
        ids: Evals and runs. By default every top-level run in the store.
        kind: "chat" for conversations, "pairs" for preferences, "judge" for a search's labels.
        dialect: "openai" has a call's arguments in a string, and "trl" as an object.
        min_scores: By grader name, the minimum score to accept instead of a pass.
        graders: Extra graders that a run must pass, as `evaluate` takes them.
        trim: Leave out the steps that changed nothing and showed nothing new.
        redact: Regular expressions for what to hide, besides keys and passwords.
    """
    checks.validate(exporter.Kind, kind=kind)
    checks.validate(chat.Dialect, dialect=dialect)
    criteria = Criteria(_as_list(status), min_scores or {}, dict(user_cases.by_name(graders)))
    redactor = Redactor(_as_list(redact))
    job = exporter.Exporter(open_journal(store), kind, dialect, criteria, trim, redactor)
    return job.write(Path(file).expanduser(), _as_list(ids))


def train(
    data: _Path | Sequence[_Path],
    folder: _Path,
    *,
    base: str = training.BASE,
    lora: bool = False,
    layers: int | None = None,
    epochs: int = 2,
    minutes: float | None = None,
    rate: float | None = None,
    held_out: float = 0.05,
    on_progress: Callable[[Progress], None] | None = None,
) -> Training:
    """Fine-tune a model on files of chat JSON Lines. Repeating the call resumes the training.

    Args:
        folder: A new or empty one. It gets model.gguf, loss.html and the weights.
        base: A model of the SmolLM2 family, by its hub name or its folder.
        lora: Train a small adapter, and merge it in. It is quicker, and takes far less memory.
        layers: Train only the top N layers, which is quicker again.
        minutes: A time limit. Training sees fewer examples if necessary.
        rate: The peak learning rate. By default 1.5e-4, or 5e-4 with `lora`.
        held_out: The share of the tasks that is kept for testing.
    """
    files = [data] if isinstance(data, str | os.PathLike) else data
    return training.train(
        [Path(file).expanduser() for file in files],
        Path(folder).expanduser().absolute(),
        training.Settings(base, lora, layers, epochs, minutes, rate, held_out),
        on_progress or (lambda _: None),
    )


def _as_list(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
