"""Reading a benchmark's file: one JSON array, or JSON Lines, either of them gzipped or not."""

from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.tools.documents.formats import UnreadableError, decode, json_records, read_bytes


def read_records(path: Path) -> list[dict[str, Json]]:
    try:
        records = [record for _, record in json_records(decode(read_bytes(path)))]
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None
    if not records:
        raise SetupError(f"{path} holds no record")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise SetupError(f"{path}: record {number} is not a JSON object")
    return records
