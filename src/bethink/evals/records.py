"""Reading a benchmark's file: one JSON array, or JSON Lines, either of them gzipped or not."""

import json
from pathlib import Path
from typing import Protocol, TypeVar

from bethink.core.errors import SetupError
from bethink.core.files import write_whole
from bethink.core.messages import Json, digest
from bethink.core.settings import cache_folder
from bethink.tools.decoding import UnreadableError, decode, json_records, read_bytes


class _Named(Protocol):
    @property
    def id(self) -> str: ...


Q = TypeVar("Q", bound=_Named)


def read_text(path: Path) -> str:
    try:
        return decode(read_bytes(path))
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None


def unique(cases: list[Q], path: Path, key: str) -> list[Q]:
    """A case's id names its run, so two with one id would share an answer."""
    if not cases:
        raise SetupError(f"{path} holds no record")
    seen = set()
    for number, case in enumerate(cases, 1):
        if case.id in seen:
            raise SetupError(f"{path}: record {number} has the same {key} as an earlier one")
        seen.add(case.id)
    return cases


def read_records(path: Path) -> list[dict[str, Json]]:
    """Each of them an object."""
    records = read_values(path)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise SetupError(f"{path}: record {number} is not a JSON object")
    return records


def read_values(path: Path) -> list[Json]:
    try:
        records = [record for _, record in json_records(read_text(path))]
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None
    if not records:
        raise SetupError(f"{path} holds no record")
    return records


def as_corpus(pages: dict[str, list[str]]) -> Path:
    """A file in the cache that `Documents` can search, from the sentences of each title."""
    text = "\n".join(json.dumps({"title": title, "sentences": s}) for title, s in pages.items())
    corpus = cache_folder() / "corpora" / f"{digest(text)}.jsonl"
    if not corpus.exists():
        corpus.parent.mkdir(parents=True, exist_ok=True)
        write_whole(corpus, [text.encode()])
    return corpus
