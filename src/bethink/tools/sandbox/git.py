"""A copy of a repository for the shell to read, without its credentials.

The real `.git` cannot be shown even read-only: its configuration may hold tokens, and its objects
hold every private file that was ever committed or staged. Git runs on the host to make the copy,
but only with the configuration written here, so it runs nothing that the repository names.
"""

import logging
import os
import shutil
import stat
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bethink.core.errors import SetupError, ToolError
from bethink.core.text import shorten
from bethink.tools.credentials import is_private
from bethink.tools.folder import Folder
from bethink.tools.sandbox.mounts import WORKING_FOLDER, read_only

COPY_SECONDS = 60

_OWN_FILES = ("HEAD", "index")  # each worktree has its own
_COMMON_FILES = ("packed-refs", "shallow", "info/exclude", "refs", "reftable")
_KEPT_SETTINGS = (
    r"^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage))$"
)
_SETTINGS = "[core]\ncheckStat = minimal\n[diff]\nignoreSubmodules = all\n"
_PLACEHOLDER = "[This file is private.]\n"
_SUBMODULE = "160000"

Entry = tuple[Folder, Path, int, int]
"""A file to copy, with its size and time of change."""

log = logging.getLogger("bethink")


class Repository:
    """The copy is made at first use, and again whenever the real one has changed."""

    def __init__(self, folder: Path, own: Path, common: Path) -> None:
        self._folder, self._own, self._common = folder, Folder(own), Folder(common)
        self._lock = threading.Lock()
        self._key: object = None
        self._copy: Copy | None = None

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        """Sandboxed code can make a `.git`, so a worktree counts only if its repository agrees."""
        link = folder / ".git"
        if link.is_symlink() or not shutil.which("git"):
            return None
        with suppress(OSError, ValueError, SetupError):
            if link.is_dir():
                return cls(folder, link, link)
            if link.is_file():
                own = (folder / link.read_text().removeprefix("gitdir:").strip()).resolve()
                is_worktree = own.parent.name == "worktrees" and not own.is_relative_to(folder)
                if is_worktree and (own / (own / "gitdir").read_text().strip()).resolve() == link:
                    return cls(folder, own, own.parent.parent)
        return None

    def copy(self, private: Collection[Path]) -> "Copy":
        """Its files last for as long as it is referred to."""
        with self._lock:
            entries = list(self._entries())
            key = entries, set(private)
            if self._copy is None or self._key != key:
                copy = Copy(self._folder)
                try:
                    copy.fill(self._common.root, entries, private)
                except (OSError, ToolError, ValueError, subprocess.SubprocessError) as error:
                    copy.problem = _describe(error)
                    log.warning("git cannot be used in %s: %s", self._folder, copy.problem)
                self._key, self._copy = key, copy
            return self._copy

    def _entries(self) -> Iterator[Entry]:
        shared = [path.name for path in self._own.root.glob("sharedindex.*")]
        pending = [(self._own, Path(name)) for name in (*_OWN_FILES, *shared)]
        pending += [(self._common, Path(name)) for name in _COMMON_FILES]
        while pending:
            folder, path = pending.pop()
            with suppress(OSError):
                status = folder.status(path)
                if stat.S_ISDIR(status.st_mode):
                    pending += ((folder, entry) for entry, _ in folder.entries(path))
                elif stat.S_ISREG(status.st_mode):
                    yield folder, path, status.st_size, status.st_mtime_ns


class Copy:
    def __init__(self, folder: Path) -> None:
        self.problem = ""
        self._folder, self._root = folder, Path(tempfile.mkdtemp(prefix="bethink-git-"))
        self._deadline = time.monotonic() + COPY_SECONDS
        weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)

    def mounts(self) -> tuple[str, ...]:
        if self.problem:
            return ()
        if (self._folder / ".git").is_dir():
            return read_only(self._root, f"{WORKING_FOLDER}/.git")
        link = read_only(self._root / "link", f"{WORKING_FOLDER}/.git")
        return *read_only(self._root, "/git"), *link

    def fill(self, source: Path, entries: Iterable[Entry], private: Collection[Path]) -> None:
        for name in ("refs", "objects/info", "objects/pack"):
            (self._root / name).mkdir(parents=True)
        (self._root / "link").write_text("gitdir: /git\n")
        (self._root / "config").write_text(_SETTINGS)
        self._copy_settings(source / "config")
        for folder, path, _, changed in entries:
            (target := self._root / path).parent.mkdir(parents=True, exist_ok=True)
            with folder.open(path) as original, target.open("wb") as copy:
                shutil.copyfileobj(original, copy)
            os.utime(target, ns=(changed, changed))  # git compares the index's time with files'
        (alternates := self._root / "objects/info/alternates").write_text(f"{source}/objects\n")
        masked = set(private)
        self._copy_objects(
            lambda path: (
                any(map(is_private, path.parts)) or not masked.isdisjoint((path, *path.parents))
            )
        )
        alternates.unlink()

    def _copy_settings(self, source: Path) -> None:
        if source.is_file():
            with suppress(subprocess.CalledProcessError):  # it has none of them
                found = self._git("config", "-zf", str(source), "--get-regexp", _KEPT_SETTINGS)
                for setting in found.split("\0")[:-1]:
                    name, _, value = setting.partition("\n")
                    self._git("config", "-f", "config", name, value or "true")

    def _copy_objects(self, is_hidden: Callable[[Path], bool]) -> None:
        """Each version of a private file is left out, and a placeholder replaces it."""
        hidden, public, skipped = set[str](), set[str](), ""
        for line in self._git("ls-files", "--stage", "-z").split("\0")[:-1]:
            details, _, path = line.partition("\t")
            mode, name, stage = details.split()
            if mode != _SUBMODULE:
                (hidden if is_hidden(Path(path)) else public).add(name)
            if stage == "0" and (mode == _SUBMODULE or is_hidden(Path(path))):
                skipped += f"{path}\0"
        listed = self._git(
            "rev-list", "--objects", "--all", "--indexed-objects", "--missing=allow-any"
        )
        typed = self._git(
            "cat-file", "--batch-check=%(objectname) %(objecttype) %(rest)", text=listed
        )
        objects = [(*line.split(" ", 2), "")[:3] for line in typed.split("\n")[:-1]]
        hidden |= {name for name, kind, path in objects if kind == "blob" and is_hidden(Path(path))}
        hidden -= public
        kept = (name for name, kind, _ in objects if kind != "missing" and name not in hidden)
        self._git("pack-objects", "-q", "--window=0", "objects/pack/pack", text=_lines(kept))
        placeholder = self._git("hash-object", "-w", "--stdin", text=_PLACEHOLDER).strip()
        updates = (f"update refs/replace/{name} {placeholder}" for name in hidden)
        self._git("update-ref", "--stdin", text=_lines(updates))
        if skipped:  # or git would report the files that are covered as changed
            self._git("update-index", "--skip-worktree", "-z", "--stdin", text=skipped)

    def _git(self, *arguments: str, text: str = "") -> str:
        variables = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self._root),
            "GIT_WORK_TREE": str(self._root),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        finished = subprocess.run(
            ["git", *arguments],
            input=os.fsencode(text),
            capture_output=True,
            check=True,
            cwd=self._root,
            env=variables,
            timeout=self._deadline - time.monotonic(),
        )
        return os.fsdecode(finished.stdout)


def _lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def _describe(error: Exception) -> str:
    if isinstance(error, subprocess.TimeoutExpired):
        return f"the repository is too large to copy in {COPY_SECONDS} s"
    if isinstance(error, subprocess.CalledProcessError):
        return shorten(error.stderr.decode(errors="replace"), 300)
    return str(error)
