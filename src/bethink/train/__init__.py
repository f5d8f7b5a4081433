"""Teaching a small model from runs: export the good ones, and train on the file."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from bethink.core import checks
from bethink.evals import own
from bethink.journal import open_journal
from bethink.train import chat, exporting, training
from bethink.train.choosing import Standard
from bethink.train.exporting import Exported
from bethink.train.schedule import Progress
from bethink.train.secrets import Redactor
from bethink.train.training import Training

__all__ = ["Exported", "Progress", "Training", "export", "train"]

_Place = str | os.PathLike[str]


def export(
    file: _Place,
    ids: str | Sequence[str] = (),
    *,
    store: _Place | None = None,
    kind: exporting.Kind = "chat",
    dialect: chat.Dialect = "openai",
    status: str | Sequence[str] = "done",
    min_scores: Mapping[str, float] | None = None,
    graders: own.Graders = (),
    trim: bool = False,
    redact: str | Iterable[str] = (),
) -> Exported:
    """Write the runs that are good enough as JSON Lines. One that failed an eval is not.

    Args:
        ids: Of evals and runs. With none, every run in the store but specialists'.
        kind: "chat" for conversations, "pairs" for preferences, "judge" for a search's labels.
        dialect: "openai" has a call's arguments in a string, and "trl" as an object.
        min_scores: By the name of an eval's grader, what will do in place of a pass.
        graders: More that a run must pass, as `evaluate` takes them.
        trim: Leave out the steps that changed nothing and showed nothing new.
        redact: Regular expressions for what to hide, besides keys and passwords.
    """
    checks.one_of("kind", kind, get_args(exporting.Kind))
    checks.one_of("dialect", dialect, get_args(chat.Dialect))
    standard = Standard(_several(status), min_scores or {}, dict(own.by_name(graders)))
    redactor = Redactor(_several(redact))
    work = exporting.Export(open_journal(store), kind, dialect, standard, trim, redactor)
    return work.write(Path(file).expanduser(), _several(ids))


def train(
    data: _Place | Sequence[_Place],
    folder: _Place,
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
    """Teach a model the replies in files of chat JSON Lines. The same call again goes on with it.

    Args:
        folder: A new or empty one. It gets model.gguf, loss.html and the weights.
        base: A model of the SmolLM2 family, by its hub name or its folder.
        lora: Train a small adapter, and merge it in. It is quicker, and takes far less memory.
        layers: Train only so many, from the top, which is quicker again.
        minutes: The training ends by then, having seen fewer examples if need be.
        rate: The highest learning rate. By default 1.5e-4, or 5e-4 with `lora`.
        held_out: The share of the tasks that is kept for testing.
    """
    files = [data] if isinstance(data, str | os.PathLike) else data
    return training.train(
        [Path(file).expanduser() for file in files],
        Path(folder).expanduser().absolute(),
        training.Settings(base, lora, layers, epochs, minutes, rate, held_out),
        on_progress or (lambda _: None),
    )


def _several(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
