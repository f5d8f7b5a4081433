"""File access confined to one folder, even while other code is changing its contents."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bethink.core.errors import SetupError, ToolError
from bethink.tools.credentials import holds_credentials
from bethink.tools.credentials import is_private as is_private

MAX_FILE_BYTES = 20 * 2**20

_SNIFF_BYTES = 64 * 1024  # how much of each file a listing checks for credentials
# Do not follow links or block on pipes. Windows has only the last flag.
_SAFE_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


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
    """`locate` resolves links and validates the path. The other methods take its result and
    follow no link, so one that is created between the check and the use is an error."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = existing_folder(root)

    def locate(self, given: str) -> Path:
        if "\0" in given or len(given) > 4096:
            raise ToolError("That is not a path.")
        real = Path(os.path.realpath(self.root / given))
        if not real.is_relative_to(self.root):
            raise OutsideFolderError(
                f"{given} is outside the folder. Give a path relative to the folder."
            )
        path = real.relative_to(self.root)
        if private := next(filter(is_private, path.parts), None):
            raise PrivateFileError(private)
        return path

    def status(self, path: Path) -> os.stat_result:
        with self._open_parent(path) as (parent, name):
            return os.stat(name, dir_fd=parent, follow_symlinks=False)

    def entries(self, path: Path) -> list[tuple[Path, os.stat_result]]:
        found = []
        with self._open_folder(path) as descriptor:
            for entry in list(os.scandir(self.root / path if descriptor is None else descriptor)):
                with suppress(FileNotFoundError):
                    if not is_private(entry.name):
                        found.append((path / entry.name, entry.stat(follow_symlinks=False)))
        return sorted(found)

    def read(self, path: Path) -> bytes:
        with self.open(path) as file:
            content = _check_size(path, file.read(MAX_FILE_BYTES + 1))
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
        with self._open_parent(path) as (parent, name):
            _require_file(path, os.stat(name, dir_fd=parent, follow_symlinks=False))
            with os.fdopen(os.open(name, os.O_RDONLY | _SAFE_FLAGS, dir_fd=parent), "rb") as file:
                _require_file(path, os.fstat(file.fileno()))
                yield file

    def write(self, contents: Mapping[Path, bytes]) -> None:
        """No file is replaced until all have been written in full, under temporary names."""
        with ExitStack() as stack:
            commits = [stack.enter_context(self._stage(*item)) for item in contents.items()]
            for commit in commits:
                commit()

    @contextmanager
    def _stage(self, path: Path, content: bytes) -> Iterator[Callable[[], None]]:
        _check_size(path, content)
        with self._open_parent(path, create=True) as (parent, name):
            old = None
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=parent, follow_symlinks=False)
                _require_file(path, old)
                if not old.st_mode & stat.S_IWUSR:
                    raise ToolError(f"{path} is read-only.")
            temporary = Path(name).with_name(f".bethink-{secrets.token_hex(8)}")
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | _SAFE_FLAGS
            try:
                with os.fdopen(os.open(temporary, flags, 0o666, dir_fd=parent), "wb") as file:
                    if old and parent is not None:
                        _copy_permissions(file.fileno(), old)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                yield partial(os.replace, temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=parent)

    @contextmanager
    def _open_parent(self, path: Path, *, create: bool = False) -> Iterator[tuple[int | None, str]]:
        with self._open_folder(path.parent, create=create) as parent:
            yield parent, str(self.root / path) if parent is None else path.name or "."

    @contextmanager
    def _open_folder(self, path: Path, *, create: bool = False) -> Iterator[int | None]:
        """A folder's descriptor, opened one component at a time. None on Windows."""
        if os.open not in os.supports_dir_fd:
            if create:
                (self.root / path).mkdir(parents=True, exist_ok=True)
            yield None
            return
        with ExitStack() as stack:
            descriptor = None
            for name in (str(self.root), *path.parts):
                if create and descriptor is not None:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                descriptor = os.open(
                    name, os.O_RDONLY | os.O_DIRECTORY | _SAFE_FLAGS, dir_fd=descriptor
                )
                stack.callback(os.close, descriptor)
            yield descriptor


def _require_file(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not an ordinary file.")


def _check_size(path: Path, content: bytes) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
    return content


def _copy_permissions(descriptor: int, old: os.stat_result) -> None:
    os.fchmod(descriptor, old.st_mode & 0o777)
    with suppress(OSError):  # only root may change the owner
        os.fchown(descriptor, old.st_uid, old.st_gid)
