"""The few values that are needed from a GGUF file's header.

Each is found by its key: parsing the whole header with `gguf`, vocabulary and all, takes seconds.
"""

import struct
from pathlib import Path

from bethink.core.errors import SetupError

_MAX_HEADER = 32 * 2**20


class Metadata:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._header = file.read(_MAX_HEADER)
        if not self._header.startswith(b"GGUF"):
            raise SetupError(f"{path} is not a GGUF file")

    def text(self, key: str) -> str:
        """Empty if the key is missing."""
        start = self._value_of(key)
        return self._string(start) if start else ""

    def token(self, name: str) -> str:
        """The text of a special token, such as "eos". Empty if the file names none."""
        index = self._value_of(f"tokenizer.ggml.{name}_token_id")
        tokens = self._value_of("tokenizer.ggml.tokens")
        if not index or not tokens:
            return ""
        start = tokens + 12  # past the type of its items, and their number
        for _ in range(self._integer(index, 4)):
            if start >= len(self._header):
                return ""
            start += 8 + self._integer(start, 8)
        return self._string(start)

    def _value_of(self, key: str) -> int | None:
        stored = struct.pack("<Q", len(key)) + key.encode()
        found = self._header.find(stored)
        return None if found < 0 else found + len(stored) + 4  # past the value's type

    def _integer(self, start: int, size: int) -> int:
        return int.from_bytes(self._header[start : start + size], "little")

    def _string(self, start: int) -> str:
        end = start + 8 + self._integer(start, 8)
        return self._header[start + 8 : end].decode(errors="replace")
