"""A folder that no path leads out of, even while other code is changing what is in it."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bethink.core.errors import SetupError, ToolError
from bethink.tools.credentials import holds_credentials
from bethink.tools.credentials import is_private as is_private

LARGEST_FILE = 20 * 2**20

_SNIFF_BYTES = 64 * 1024  # how much of each file a listing checks for credentials
# Follow no link, and wait for no pipe. Windows has only the last flag.
_CAREFULLY = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class OutsideFolderError(ToolError):
    """The path, or a link on it, leads out of the folder."""


class PrivateFileError(ToolError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is private: it can be neither read nor changed.")


def existing_folder(given: str | os.PathLike[str]) -> Path:
    if not isinstance(given, str | os.PathLike) or given == "":
        raise SetupError(f"the folder must be a path, not {given!r}")
    if not (path := Path(given).expanduser()).is_dir():
        raise SetupError(f"there is no folder at {path}")
    return path.resolve()


class Folder:
    """`locate` follows links and checks where they lead. The other methods take what it gives and
    follow none, so a link that is planted between the check and the use is an error."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._root = existing_folder(root)

    def locate(self, given: str) -> Path:
        if "\0" in given or len(given) > 4096:
            raise ToolError("That is not a path.")
        real = Path(os.path.realpath(self._root / given))
        if not real.is_relative_to(self._root):
            raise OutsideFolderError(
                f"{given} is outside the folder. Give a path relative to the folder."
            )
        path = real.relative_to(self._root)
        if private := next(filter(is_private, path.parts), None):
            raise PrivateFileError(private)
        return path

    def status(self, path: Path) -> os.stat_result:
        with self._beside(path) as (parent, name):
            return os.stat(name, dir_fd=parent, follow_symlinks=False)

    def entries(self, path: Path) -> list[tuple[Path, os.stat_result]]:
        found = []
        with self._inside(path) as opened:
            for entry in list(os.scandir(self._root / path if opened is None else opened)):
                with suppress(FileNotFoundError):
                    if not is_private(entry.name):
                        found.append((path / entry.name, entry.stat(follow_symlinks=False)))
        return sorted(found)

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            content = _within_size(path, file.read(LARGEST_FILE + 1))
        if holds_credentials(path.name, content):
            raise PrivateFileError(path.name)
        return content

    def holds_credentials(self, path: Path) -> bool:
        with suppress(OSError, ToolError), self.open(path) as file:
            return holds_credentials(path.name, file.read(_SNIFF_BYTES))
        return False

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        """The caller must check what it reads for credentials."""
        with self._beside(path) as (parent, name):
            _require_file(path, os.stat(name, dir_fd=parent, follow_symlinks=False))
            with os.fdopen(os.open(name, os.O_RDONLY | _CAREFULLY, dir_fd=parent), "rb") as file:
                _require_file(path, os.fstat(file.fileno()))
                yield file

    def write(self, path: Path, content: bytes) -> None:
        """Whole or not at all, by putting a new file in the old one's place."""
        _within_size(path, content)
        with self._beside(path, create=True) as (parent, name):
            old = None
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=parent, follow_symlinks=False)
                _require_file(path, old)
                if not old.st_mode & stat.S_IWUSR:
                    raise ToolError(f"{path} is read-only.")
            draft = Path(name).with_name(f".bethink-{secrets.token_hex(8)}")
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _CAREFULLY
            try:
                with os.fdopen(os.open(draft, flags, 0o666, dir_fd=parent), "wb") as file:
                    if old and parent is not None:
                        _inherit(file.fileno(), old)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    @contextmanager
    def _beside(self, path: Path, *, create: bool = False) -> Iterator[tuple[int | None, str]]:
        with self._inside(path.parent, create=create) as parent:
            yield parent, str(self._root / path) if parent is None else path.name or "."

    @contextmanager
    def _inside(self, path: Path, *, create: bool = False) -> Iterator[int | None]:
        """A folder's descriptor, reached one name at a time. Windows has no such thing."""
        if os.open not in os.supports_dir_fd:
            if create:
                (self._root / path).mkdir(parents=True, exist_ok=True)
            yield None
            return
        with ExitStack() as held:
            opened = None
            for name in (str(self._root), *path.parts):
                if create and opened is not None:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=opened)
                opened = os.open(name, os.O_RDONLY | os.O_DIRECTORY | _CAREFULLY, dir_fd=opened)
                held.callback(os.close, opened)
            yield opened


def _require_file(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not an ordinary file.")


def _within_size(path: Path, content: bytes) -> bytes:
    if len(content) > LARGEST_FILE:
        raise ToolError(f"{path} is over the limit of {LARGEST_FILE >> 20} MB.")
    return content


def _inherit(descriptor: int, old: os.stat_result) -> None:
    os.fchmod(descriptor, old.st_mode & 0o777)
    with suppress(OSError):  # only root may give a file away
        os.fchown(descriptor, old.st_uid, old.st_gid)
