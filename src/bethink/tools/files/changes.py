"""Changes to text files, held in memory until they are saved together or shown as a diff."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bethink.core.errors import ToolError
from bethink.core.text import shared_start
from bethink.core.tool import Observation
from bethink.tools.files.textfile import TextFile
from bethink.tools.folder import Folder

_CONTEXT = 3  # unchanged lines around each change
_MAX_COMPARED = 5000  # lines; difflib is quadratic
_MAX_DIFF = 50_000  # characters


@dataclass(frozen=True)
class Edit:
    path: str
    old: str
    new: str


class Changes:
    def __init__(self, folder: Folder, encoding: str | None) -> None:
        self._folder, self._encoding = folder, encoding
        self._before: dict[Path, TextFile] = {}  # a new file is not here
        self._after: dict[Path, TextFile] = {}
        self._contents: dict[Path, bytes] = {}
        self._verb = "Edited"

    def write(self, path: Path, text: str) -> None:
        self._verb = "Wrote"
        try:
            file = self._before[path] = TextFile.decode(self._folder.read(path), self._encoding)
        except FileNotFoundError:
            file = TextFile("")
        self._set(path, file.with_text(text))

    def edit(self, path: Path, old: str, new: str) -> None:
        if (file := self._after.get(path)) is None:
            content = self._folder.read(path)
            file = self._before[path] = TextFile.decode(content, self._encoding)
            if file.encode() != content:  # some encodings have two codes for one character
                raise ToolError(f"{path} cannot be saved in {file.encoding} without other changes.")
        self._set(path, file.with_edit(old, new))

    def save(self) -> Observation:
        names = ", ".join(path.as_posix() for path in self._contents)
        try:
            self._folder.write(self._contents)
        except OSError as error:
            raise ToolError(f"{names}: {error.strerror}.") from None
        files = tuple(str(self._folder.root / path) for path in self._contents)
        return Observation(f"{self._verb} {names}.", files=files)

    def diff(self) -> str:
        """In the unified format."""
        text = "\n".join(line for path in self._after for line in self._diff_of(path))
        if len(text) > _MAX_DIFF:
            return f"{text[:_MAX_DIFF]}\n[The diff is truncated: {len(text):,} characters in all.]"
        return text

    def _set(self, path: Path, file: TextFile) -> None:
        self._after[path], self._contents[path] = file, file.encode()

    def _diff_of(self, path: Path) -> Iterator[str]:
        before = self._before.get(path)
        yield f"--- a/{path.as_posix()}" if before else "--- /dev/null"
        yield f"+++ b/{path.as_posix()}"
        yield from _hunks(before.lines() if before else [], self._after[path].lines())


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """Only the span from the first change to the last is compared."""
    skipped = max(shared_start(old, new) - _CONTEXT, 0)
    old, new = old[skipped:], new[skipped:]
    trailing = max(shared_start(old[::-1], new[::-1]) - 2 * _CONTEXT, 0)
    old, new = old[: len(old) - trailing], new[: len(new) - trailing]
    if len(old) * len(new) > _MAX_COMPARED**2:
        yield f"@@ -{skipped + 1},{len(old)} +{skipped + 1},{len(new)} @@"
        yield from (*(f"-{line}" for line in old), *(f"+{line}" for line in new))
        return
    for line in list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
        yield line
