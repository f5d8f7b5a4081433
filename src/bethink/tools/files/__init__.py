"""Tools to list, read, search, write and edit the files of one folder."""

import os
import stat
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from bethink.core.errors import ToolError
from bethink.core.messages import Image
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.tools.agents_md import instructions_of
from bethink.tools.decoding import UnreadableError, valid_encoding
from bethink.tools.define import tool
from bethink.tools.files.changes import Changes, Edit
from bethink.tools.files.textfile import TextFile
from bethink.tools.folder import Folder

_FOOTER = 100  # characters reserved for the paging note

Position = Annotated[int, Field(ge=1)]
Edits = Annotated[list[Edit], Field(min_length=1, max_length=100)]

# Without it, one of two concurrent edits of a file would be lost.
_write_lock = threading.Lock()


class Files:
    """Tools for the files in a folder, and no others: `Agent(model, tools=[Files("project")])`.

    Args:
        read_only: Offer no tool that writes.
        approval: A person must approve each change, and is shown its diff.
        encoding: Of the files that are not Unicode. By default it is detected.
        agents_md: Add the folder's AGENTS.md to the agent's instructions.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        read_only: bool = False,
        approval: bool = False,
        encoding: str | None = None,
        agents_md: bool = True,
    ) -> None:
        self._folder = Folder(folder)
        self._encoding = valid_encoding(encoding)
        tools = [
            tool(self._list_files, name="list_files", effect="read", bounded=True, outside=True),
            tool(
                self._search_files, name="search_files", effect="read", bounded=True, outside=True
            ),
            # Not bounded, since one line may be any length.
            tool(self._read_file, name="read_file", effect="read", outside=True),
        ]
        if not read_only:
            plans = (self._write_file, self._edit_files, self._edit_file)
            tools += [_changing_tool(plan, approval) for plan in plans]
        instructions = instructions_of(self._folder, self._encoding) if agents_md else ""
        self._tools = [replace(one, instructions=instructions) for one in tools]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def _list_files(
        self, context: Context, path: str = ".", start: Position = 1, glob: str = ""
    ) -> str:
        """List what is in a folder, or find files by name.

        Args:
            path: Relative to the working folder, as every path is.
            start: The first entry to give.
            glob: List the matching files at any depth, such as `*.py` or `src/**/*.{js,ts}`.
        """
        from bethink.tools.files import search  # its pattern libraries are slow to import

        with self._locate(path) as found:
            listed = (
                search.files(self._folder, found, glob) if glob else self._folder.entries(found)
            )
            entries = [
                _describe(entry, status)
                for entry, status in listed
                if not self._folder.holds_credentials(entry)
            ]
        if not entries:
            return "No file matches." if glob else "The folder is empty."
        return _page(entries, start, context.room)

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

    def _search_files(
        self, text: str, context: Context, path: str = ".", regex: bool = False, glob: str = ""
    ) -> str:
        """Find the lines that hold some text. Files that git ignores are skipped.

        Args:
            text: Plain text, in upper or lower case.
            path: The folder or file to search.
            regex: `text` is a Python regular expression, in which case matters.
            glob: Search only the matching files, such as `*.py` or `src/**/*.{js,ts}`.
        """
        from bethink.tools.files import search

        if not text.strip():
            raise ToolError("Give some text to search for.")
        matches: list[str] = []
        with self._locate(path) as found:
            room = context.room - _FOOTER
            try:
                for match in search.lines(self._folder, found, glob, text, regex, self._encoding):
                    if (room := room - len(match) - 1) < 0:
                        return "\n".join([*matches, "[There are more. Narrow the search.]"])
                    matches.append(match)
            except search.OutOfTimeError as error:
                return "\n".join([*matches, f"[{error}]"])
        return "\n".join(matches) or "No line holds that text."

    def _write_file(self, path: str, text: str) -> Changes:
        """Make a file and any folders above it, or replace all that is in a file."""
        changes = Changes(self._folder, self._encoding)
        with self._locate(path) as found:
            changes.write(found, text)
        return changes

    def _edit_file(self, path: str, old: str, new: str) -> Changes:
        """Replace one passage in a file.

        Args:
            old: Exactly as it is in the file, without line numbers. It must occur only once.
        """
        changes = Changes(self._folder, self._encoding)
        with self._locate(path) as found:
            changes.edit(found, old, new)
        return changes

    def _edit_files(self, edits: Edits) -> Changes:
        """Make several edits in order, in one file or many. If one fails, none is made.

        Args:
            edits: Each `old` must occur exactly once in its file, as the edits before it leave it.
        """
        changes = Changes(self._folder, self._encoding)
        for number, edit in enumerate(edits, 1):
            try:
                with self._locate(edit.path) as found:
                    changes.edit(found, edit.old, edit.new)
            except ToolError as error:
                where = f"Edit {number} of {len(edits)}, in {edit.path},"
                raise ToolError(f"{where} failed, so no file was changed. {error}") from None
        return changes

    @contextmanager
    def _locate(self, path: str) -> Iterator[Path]:
        """Errors name the path as the model gave it, and do not reveal the folder's location."""
        try:
            yield self._folder.locate(path)
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None
        except UnreadableError as error:
            raise ToolError(f"{path} {error}.") from None


def _changing_tool(plan: Callable[..., Changes], approval: bool) -> Tool:
    """One plan gives both the diff that a person approves and the change that is made."""

    def apply(*args: Any, **kwargs: Any) -> Observation:
        with _write_lock:
            return plan(*args, **kwargs).save()

    def preview(*args: Any, **kwargs: Any) -> str:
        try:
            return plan(*args, **kwargs).diff()
        except ToolError as error:
            return f"As the files now are, it would fail: {error}"

    # A repeat changes nothing more, so an identical call may always run.
    made = tool(plan, name=plan.__name__.lstrip("_"), approval=approval, once=False)
    return replace(made, function=apply, preview=preview)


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
