"""Checking what is read from a benchmark's files, and caching what is built from them."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from bethink import SetupError
from bethink.evals import Case

C = TypeVar("C", bound=Case)


def unique(cases: list[C], path: Path, key: str) -> list[C]:
    """A case's id names its run, so two with one id would share an answer."""
    if not cases:
        raise SetupError(f"{path} holds no record")
    seen = set()
    for number, case in enumerate(cases, 1):
        if case.id in seen:
            raise SetupError(f"{path}: record {number} has the same {key} as an earlier one")
        seen.add(case.id)
    return cases


def fingerprint(*values: Any) -> str:
    return hashlib.blake2b(json.dumps(values).encode(), digest_size=12).hexdigest()


def cached(path: Path, build: Callable[[Path], object]) -> Path:
    """Built under another name, so that an interrupted build leaves no file."""
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                build(partial := Path(folder, path.name))
                partial.replace(path)
        except OSError as error:
            raise SetupError(f"cannot write {path}: {error.strerror}") from None
    return path


def as_corpus(pages: dict[str, list[str]], cache: Path) -> Path:
    """A file that `Documents` can search, from the sentences of each title."""
    text = "\n".join(json.dumps({"title": title, "sentences": s}) for title, s in pages.items())
    path = cache / "corpora" / f"{fingerprint(text)}.jsonl"
    return cached(path, lambda file: file.write_bytes(text.encode()))
