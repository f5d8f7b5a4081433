"""Finding files and lines in a folder, without what git ignores."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import regex
from pathspec import GitIgnoreSpec

from bethink.core.errors import ToolError
from bethink.tools.decoding import UnreadableError
from bethink.tools.files import patterns
from bethink.tools.files.patterns import Deadline, Pattern
from bethink.tools.files.patterns import OutOfTimeError as OutOfTimeError
from bethink.tools.files.textfile import TextFile
from bethink.tools.folder import Folder

_SECONDS = 20
_AROUND_MATCH = 100  # characters on each side
_ALWAYS_SKIPPED = {"node_modules", "site-packages", "__pycache__", ".venv", ".mypy_cache"}

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
"""Each with the folder that it is relative to. Later ones take precedence."""


def lines(
    folder: Folder, top: Path, glob: str, text: str, is_regex: bool, encoding: str | None
) -> Iterator[str]:
    """Each as `path:number: text`."""
    deadline = Deadline(_SECONDS)
    pattern = (patterns.expression if is_regex else patterns.literal)(text, deadline)
    for path, _ in files(folder, top, glob, deadline):
        try:
            file = TextFile.decode(folder.read(path), encoding)
        except (OSError, ToolError, UnreadableError):
            continue
        for number, line in enumerate(file.lines(), 1):
            if match := pattern.search(line):
                end = min(match.end(), match.start() + 2 * _AROUND_MATCH)
                near = line[max(match.start() - _AROUND_MATCH, 0) : end + _AROUND_MATCH]
                yield f"{path.as_posix()}:{number}: {near.strip()}"


def files(
    folder: Folder, top: Path, glob: str, deadline: Deadline | None = None
) -> Iterator[tuple[Path, os.stat_result]]:
    """The files under `top`, breadth first. `top` itself is searched even if it is ignored."""
    deadline = deadline or Deadline(_SECONDS)
    wanted = patterns.glob(glob.removeprefix("./"), deadline) if glob else None
    queue = deque([(top, folder.status(top), _inherited_rules(folder, top, deadline))])
    while queue:
        deadline.remaining()
        path, status, rules = queue.popleft()
        if not stat.S_ISDIR(status.st_mode):
            # A glob may be written relative to either folder.
            names = (path.as_posix(), path.relative_to(top).as_posix())
            if wanted is None or any(map(wanted.search, names)):
                yield path, status
            continue
        rules += _read_rules(folder, path / ".gitignore", path, deadline)
        with suppress(OSError):
            for entry, status in folder.entries(path):
                if not _is_ignored(entry, stat.S_ISDIR(status.st_mode), rules):
                    queue.append((entry, status, rules))


def _inherited_rules(folder: Folder, top: Path, deadline: Deadline) -> Rules:
    rules = _read_rules(folder, Path(".git/info/exclude"), Path(), deadline)
    for parent in reversed(top.parents):
        rules += _read_rules(folder, parent / ".gitignore", parent, deadline)
    return () if _is_ignored(top, True, rules) else rules


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    if is_folder and path.name in _ALWAYS_SKIPPED:
        return True
    for base, spec in reversed(rules):
        name = path.relative_to(base).as_posix() + "/" * is_folder
        if path != base and (ignored := spec.check_file(name).include) is not None:
            return ignored
    return False


def _read_rules(folder: Folder, file: Path, base: Path, deadline: Deadline) -> Rules:
    try:
        text = folder.read(file).decode("utf-8-sig", "surrogateescape")
    except (OSError, ToolError):
        return ()
    rules: list[Any] = []
    for line in text.splitlines():
        with suppress(ValueError, re.error):  # git passes over an invalid pattern too
            rules += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    for rule in rules:  # so that a pattern which backtracks is stopped too
        rule.regex = rule.regex and Pattern(regex.compile(rule.regex.pattern), deadline)
    return ((base, GitIgnoreSpec(rules, backend="simple")),)
