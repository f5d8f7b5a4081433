"""Reading a benchmark's file: one JSON array, or JSON Lines, either of them gzipped or not."""

import json
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.tools.documents.formats import UnreadableError, decode, read_bytes


def read_records(path: Path) -> list[dict[str, Json]]:
    try:
        text = decode(read_bytes(path))
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None
    if text.lstrip().startswith("["):
        records = _parsed(text, str(path))
    else:
        lines = enumerate(text.split("\n"), 1)
        records = [_parsed(line, f"{path}, line {n}") for n, line in lines if line.strip()]
    if not records:
        raise SetupError(f"{path} holds no record")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise SetupError(f"{path}: record {number} is not a JSON object")
    return list(records)


def _parsed(text: str, where: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{where} is not JSON: {error}") from None
