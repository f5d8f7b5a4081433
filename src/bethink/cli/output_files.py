"""Writing a file that a flag names."""

import os
from pathlib import Path

from bethink import SetupError
from bethink.cli.terminal import echo
from bethink.core.files import refuse_a_store


def check_writable(*paths: Path | None) -> None:
    """Called before the work starts, so that its result is not lost."""
    for path in (path.expanduser() for path in paths if path):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SetupError(f"cannot write {path}: it is not a file in a writable folder")
        refuse_a_store(path)


def save(path: Path, text: str) -> None:
    check_writable(path)
    try:
        path.expanduser().write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
    echo(f"Wrote {path}.", "dim")
