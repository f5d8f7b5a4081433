"""Writing a file that a flag names."""

import os
from pathlib import Path

from bethink.cli.terminal import say
from bethink.core.errors import SetupError
from bethink.core.files import refuse_a_store


def writable(*paths: Path | None) -> None:
    """Asked before the work, so that none is done for nothing."""
    for path in (path.expanduser() for path in paths if path):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SetupError(
                f"cannot write {path}: it is a folder, or its folder is missing or closed"
            )
        refuse_a_store(path)


def save(path: Path, text: str) -> None:
    writable(path)
    try:
        path.expanduser().write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}.", "dim")
