"""Saved variables, in the cache folder. Only sandboxed code ever unpickles them."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from bethink.core.settings import cache_folder

# A key for each snapshot, so that two parts of a plan that run at once do not overwrite each other.
KEY = "sandbox.variables."
_MAX_AGE = 7 * 24 * 3600  # seconds since the last use
_MAX_BYTES = 4 * 2**30


def find(name: str) -> Path | None:
    with suppress(OSError):
        if re.fullmatch("[0-9a-f]{32}", name):
            os.utime(path := _path(name))
            return path
    return None


def add(file: Path, conversation: str = "") -> str:
    """Returns its name, which is a hash, so that equal variables make equal worlds.

    Conversations share no snapshot, so that deleting one cannot take another's variables.
    """
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256")
    digest.update(conversation.encode())
    name = digest.hexdigest()[:32]
    if not find(name):
        _folder().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=_folder(), delete=False) as copy:
            pass
        shutil.copyfile(file, copy.name)
        Path(copy.name).replace(_path(name))
        _evict()
    return name


def are_saved() -> bool:
    return any(_folder().glob("*.*"))


def names_in(worlds: Iterable[Mapping[str, object]]) -> set[str]:
    return {key.removeprefix(KEY) for world in worlds for key in world if key.startswith(KEY)}


def delete(names: Container[str]) -> None:
    """For every version of Python."""
    for path in _folder().glob("*.*"):
        if path.stem in names:
            path.unlink(missing_ok=True)


def _path(name: str) -> Path:
    """A snapshot holds bytecode, which another version of Python must not run."""
    return _folder() / f"{name}.{sys.implementation.cache_tag}"


def _folder() -> Path:
    return cache_folder().absolute() / "variables"


def _evict() -> None:
    """The least recently used go first."""
    found = []
    for entry in os.scandir(_folder()):
        with suppress(FileNotFoundError):
            found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for used, size, path in sorted(found, reverse=True):
        if (total := total + size) > _MAX_BYTES or used < time.time() - _MAX_AGE:
            Path(path).unlink(missing_ok=True)
