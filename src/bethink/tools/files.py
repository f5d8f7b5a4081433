"""Tools to list, read, search, write and edit the files of one folder."""

import os
import stat
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field

from bethink.core.errors import ToolError
from bethink.core.messages import Image
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.tools.decoding import UnreadableError, valid_encoding
from bethink.tools.define import tool
from bethink.tools.folder import Folder
from bethink.tools.textfile import TextFile

_NOT_SEARCHED = {"node_modules", "site-packages", "__pycache__", ".venv", ".mypy_cache"}
_SEARCH_SECONDS = 20
_AROUND_MATCH = 100  # characters on each side
_FOOTER = 100  # characters reserved for the paging note

Position = Annotated[int, Field(ge=1)]

# Without it, one of two concurrent edits of a file would be lost.
_write_lock = threading.Lock()


class Files:
    """Tools for the files in a folder, and no others: `Agent(model, tools=[Files("project")])`.

    Args:
        read_only: Offer no tool that writes.
        approval: A person must approve each change.
        encoding: Of the files that are not Unicode. By default it is detected.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        read_only: bool = False,
        approval: bool = False,
        encoding: str | None = None,
    ) -> None:
        self._folder = Folder(folder)
        self._encoding = valid_encoding(encoding)
        self._tools = [
            tool(self._list_files, name="list_files", effect="read", bounded=True),
            tool(self._search_files, name="search_files", effect="read", bounded=True),
            tool(self._read_file, name="read_file", effect="read"),  # one line may be any length
        ]
        if not read_only:  # both are idempotent, so an identical call may always run
            self._tools += [
                tool(self._write_file, name="write_file", approval=approval, once=False),
                tool(self._edit_file, name="edit_file", approval=approval, once=False),
            ]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def _list_files(self, context: Context, path: str = ".", start: Position = 1) -> str:
        """List what is in a folder.

        Args:
            path: Relative to the working folder, as every path is.
            start: The first entry to give.
        """
        with self._locate(path) as found:
            entries = [
                _describe(entry, status)
                for entry, status in self._folder.entries(found)
                if not self._folder.holds_credentials(entry)
            ]
        return _page(entries, start, context.room) if entries else "The folder is empty."

    def _read_file(self, path: str, context: Context, start: Position = 1) -> Observation:
        """Read a text file, with a number before each line, or look at an image.

        Args:
            start: The first line to give.
        """
        with self._locate(path) as found:
            content = self._folder.read(found)
        sources = (Source(found.name, found.as_posix()),)
        try:
            return Observation(f"{path} is an image.", sources, images=(Image.of(content),))
        except ValueError as why_no_image:
            try:
                lines = TextFile.decode(content, self._encoding).lines()
            except UnreadableError as error:
                raise ToolError(f"{path} {error}. As an image, {why_no_image}.") from None
        numbered = [f"{number}\t{line}" for number, line in enumerate(lines, 1)]
        text = _page(numbered, start, context.room) if lines else "The file is empty."
        return Observation(text, sources)

    def _search_files(self, text: str, context: Context, path: str = ".") -> str:
        """Find the lines that hold some text, in upper or lower case.

        Args:
            text: Plain text, not a pattern.
            path: The folder or file to search.
        """
        if not text.strip():
            raise ToolError("Give some text to search for.")
        deadline, room = time.monotonic() + _SEARCH_SECONDS, context.room - _FOOTER
        matches: list[str] = []
        with self._locate(path) as found:
            for file in self._walk(found):
                if time.monotonic() > deadline:
                    return "\n".join([*matches, "[Time ran out. Search a smaller folder.]"])
                for match in self._matches(file, text.lower()):
                    if (room := room - len(match) - 1) < 0:
                        return "\n".join([*matches, "[There are more. Narrow the search.]"])
                    matches.append(match)
        return "\n".join(matches) or "No line holds that text."

    def _write_file(self, path: str, text: str) -> str:
        """Make a file and any folders above it, or replace all that is in a file."""
        with self._locate(path) as found, _write_lock:
            file = TextFile("")
            with suppress(FileNotFoundError):
                file = TextFile.decode(self._folder.read(found), self._encoding)
            self._folder.write(found, file.with_text(text).encode())
        return f"Wrote {path}."

    def _edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one passage in a file.

        Args:
            old: Exactly as it is in the file, without line numbers. It must occur only once.
        """
        with self._locate(path) as found, _write_lock:
            content = self._folder.read(found)
            file = TextFile.decode(content, self._encoding)
            if file.encode() != content:  # some encodings have two codes for one character
                raise ToolError(f"{path} cannot be saved in {file.encoding} without other changes.")
            self._folder.write(found, file.with_edit(old, new).encode())
        return f"Edited {path}."

    @contextmanager
    def _locate(self, path: str) -> Iterator[Path]:
        """Errors name the path as the model gave it, and do not reveal the folder's location."""
        try:
            yield self._folder.locate(path)
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None
        except UnreadableError as error:
            raise ToolError(f"{path} {error}.") from None

    def _walk(self, top: Path) -> Iterator[Path]:
        """Every path under this one, breadth first."""
        queue = deque([(top, self._folder.status(top))])
        while queue:
            path, status = queue.popleft()
            yield path
            if stat.S_ISDIR(status.st_mode) and (path == top or path.name not in _NOT_SEARCHED):
                with suppress(OSError):
                    queue += self._folder.entries(path)

    def _matches(self, path: Path, wanted: str) -> Iterator[str]:
        try:
            lines = TextFile.decode(self._folder.read(path), self._encoding).lines()
        except (OSError, ToolError, UnreadableError):
            return
        for number, line in enumerate(lines, 1):
            if (at := line.lower().find(wanted)) >= 0:
                near = line[max(at - _AROUND_MATCH, 0) : at + len(wanted) + _AROUND_MATCH]
                yield f"{path.as_posix()}:{number}: {near.strip()}"


def _describe(path: Path, status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return f"{path.as_posix()}/"
    if stat.S_ISREG(status.st_mode):
        return f"{path.as_posix()} ({status.st_size:,} bytes)"
    return f"{path.as_posix()} ({'a link' if stat.S_ISLNK(status.st_mode) else 'not a file'})"


def _page(lines: Sequence[str], start: int, room: int) -> str:
    """As many whole lines as fit, and at least one."""
    if start > len(lines):
        raise ToolError(f"`start` is past the end, which is at {len(lines)}.")
    end, room = start, room - _FOOTER - len(lines[start - 1])
    while end < len(lines) and (room := room - len(lines[end]) - 1) >= 0:
        end += 1
    more = [f"[{start} to {end} of {len(lines)}. For more, use start={end + 1}.]"]
    return "\n".join([*lines[start - 1 : end], *(more if end < len(lines) else ())])
