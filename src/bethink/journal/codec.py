"""The stored form of entries: rows for the built-in stores, and JSON for any other.

A field that has its default value is not stored, so a new field needs a default and nothing
here. A default must never change. `tests/compat` holds entries of every released format.
"""

import json
import zlib
from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from bethink.core import events, grades
from bethink.core.errors import StoreError
from bethink.core.events import Entry, Event
from bethink.journal.causes import with_cause

FORMAT = 2
COLUMNS = "at, path, digest, kind, data, checksum"

Row = tuple[float, str, str, str, str, int]

# The names on the left are stored, and stay as they are when a class is renamed.
KINDS: dict[str, type[Event]] = {
    "Called": events.Called,
    "Committed": events.Committed,
    "Decision": events.Decision,
    "Ended": events.Ended,
    "Evaluating": grades.Evaluating,
    "Graded": grades.Graded,
    "Guarded": events.Guarded,
    "Halted": events.Halted,
    "Judged": events.Judged,
    "Learned": events.Learned,
    "Node": events.Node,
    "Observed": events.Observed,
    "Opened": events.Opened,
    "Overflowed": events.Overflowed,
    "Paused": events.Paused,
    "Planned": events.Planned,
    "Question": events.Question,
    "Recalled": events.Recalled,
    "Recorded": events.Recorded,
    "Replied": events.Replied,
    "Restarted": events.Restarted,
    "Resumed": events.Resumed,
    "Searched": events.Searched,
    "Started": events.Started,
    "Steered": events.Steered,
    "Thought": events.Thought,
    "Tried": events.Tried,
}
# The stored name of each field that has been renamed, at any depth.
RENAMED_FIELDS = {"model_info": "traits"}

_KIND_NAMES = {kind: name for name, kind in KINDS.items()}


def encode_entry(entry: Entry) -> str:
    """One line of JSON, which every later version of bethink can decode."""
    kind, data = encode(entry.event)
    head = {"format": FORMAT, "at": entry.at, "path": entry.path, "digest": entry.digest}
    return f'{json.dumps(head | {"kind": kind})[:-1]}, "event": {data}}}'


def decode_entry(text: str | bytes) -> Entry:
    """The inverse of `encode_entry`. Raises StoreError for anything else."""
    try:
        stored = json.loads(text)
        check_format(stored["format"], "the entry")
        event = decode(stored["kind"], json.dumps(stored["event"]))
        return Entry(event, stored["at"], stored["path"], stored["digest"])
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(f"not an encoded entry: {text!r:.80}") from error


def row_of(entry: Entry) -> Row:
    stored = entry.path, entry.digest, *encode(entry.event)
    return entry.at, *stored, _checksum(*stored)


def entries_of(rows: Iterable[Row], run_id: str, store: object) -> list[Entry]:
    entries = []
    for number, (at, path, request, kind, data, checksum) in enumerate(rows, 1):
        try:
            if checksum != _checksum(path, request, kind, data):
                raise ValueError("its checksum is wrong")
            entries.append(Entry(decode(kind, data), at, path, request))
        except ValueError as error:
            cause = str(error).splitlines()[0]
            raise StoreError(
                f"entry {number} of run {run_id!r} in {store} is damaged: {cause}"
            ) from error
    return entries


def encode(event: Event) -> tuple[str, str]:
    """The event's kind, and its fields as JSON."""
    kind = _KIND_NAMES[type(event)]
    return kind, _adapter(kind).dump_json(event, exclude_defaults=True).decode()


def decode(kind: str, data: str) -> Event:
    """Raises ValueError for an unknown kind or invalid data."""
    if kind not in KINDS:
        raise ValueError(f"unknown kind of event, {kind!r}")
    if (event := _adapter(kind).validate_json(data)) is None:
        raise ValueError("it is null")
    return with_cause(event)


def check_format(version: int, store: object) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{store} has format {version}, from a newer bethink; this one reads up to "
            f"format {FORMAT}. Upgrade bethink to open it."
        )


@cache
def _adapter(kind: str) -> TypeAdapter[Event | None]:
    config = ConfigDict(
        alias_generator=lambda name: RENAMED_FIELDS.get(name, name), serialize_by_alias=True
    )
    optional: Any = KINDS[kind] | None  # pydantic takes no config for a bare dataclass
    return TypeAdapter(optional, config=config)


def _checksum(*columns: object) -> int:
    """A database checks its structure but not its contents, and a changed byte may be an amount."""
    return zlib.crc32("\0".join(map(str, columns)).encode())
