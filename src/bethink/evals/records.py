"""Reading data files, gzipped or not. A failure is a SetupError that names the file."""

import os
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.tools.decoding import UnreadableError, decode, json_records, read_bytes


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return decode(read_bytes(Path(path).expanduser()))
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None


def read_records(path: str | os.PathLike[str], *, objects: bool = True) -> list[Json]:
    """From one JSON array or from JSON Lines. With `objects`, each record must be an object."""
    try:
        records = [record for _, record in json_records(read_text(path))]
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None
    if not records:
        raise SetupError(f"{path} holds no record")
    for number, record in enumerate(records, 1):
        if objects and not isinstance(record, dict):
            raise SetupError(f"{path}: record {number} is not a JSON object")
    return records
