"""Entries to rows and back. The names of the events' classes and fields are the stored format."""

import typing
import zlib
from collections.abc import Iterable
from functools import cache

from pydantic import ConfigDict, TypeAdapter

from bethink.core.errors import StoreError
from bethink.core.events import Entry, Event

FORMAT = 1
COLUMNS = "at, path, digest, kind, data, checksum"

Row = tuple[float, str, str, str, str, int]

_KINDS: dict[str, type[Event]] = {kind.__name__: kind for kind in typing.get_args(Event)}
_FIELDS = {"model_info": "traits"}


@cache
def _adapter(kind: str) -> TypeAdapter[Event]:
    names = ConfigDict(
        alias_generator=lambda name: _FIELDS.get(name, name), serialize_by_alias=True
    )
    optional: typing.Any = _KINDS[kind] | None  # a bare dataclass takes no config
    return TypeAdapter(optional, config=names)


def row_of(entry: Entry) -> Row:
    kind = type(entry.event).__name__
    data = _adapter(kind).dump_json(entry.event, exclude_defaults=True).decode()
    stored = entry.path, entry.digest, kind, data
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


def decode(kind: str, data: str) -> Event:
    """Raises ValueError for what this version did not write."""
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of event, {kind!r}")
    return _adapter(kind).validate_json(data)


def check_format(version: int, store: object) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{store} has format {version}, from a newer bethink; this one reads up to "
            f"format {FORMAT}. Upgrade bethink to open it."
        )


def _checksum(*columns: object) -> int:
    """A database checks its structure but not its contents, and a changed byte may be an amount."""
    return zlib.crc32("\0".join(map(str, columns)).encode())
