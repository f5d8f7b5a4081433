"""Find and read the files that an index covers, without leaving its folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from bethink.core.errors import ToolError
from bethink.core.messages import digest, encodable
from bethink.tools.decoding import UnreadableError, read_stream
from bethink.tools.documents.formats import PRIVATE, Page, check_kind, read_pages
from bethink.tools.folder import Folder, OutsideFolderError, PrivateFileError

_IGNORED = {"node_modules", "site-packages", "__pycache__", "Thumbs.db", "desktop.ini"}


class Scanner:
    def __init__(self, root: Path, encoding: str | None) -> None:
        self.root, self.encoding = root, encoding
        self._is_one_file = not root.is_dir()
        self._base = root.parent if self._is_one_file else root
        self._folder = Folder(self._base)

    def scan(self) -> dict[str, tuple[str, Path]]:
        """For each file's name, its path and a stamp that changes when the file does."""
        paths = [self.root] if self._is_one_file else _walk(self.root)
        return {encodable(p.relative_to(self._base).as_posix()): (_stamp(p), p) for p in paths}

    def read(self, path: Path) -> list[Page]:
        name = path.relative_to(self._base).as_posix().removesuffix(".gz")
        try:
            target = self._folder.locate(str(path))
            if target.name != path.name and self._folder.holds_credentials(target):
                raise PrivateFileError(name)
            check_kind(name)
            with self._folder.open(target) as file:
                data = read_stream(file, path.name)
        except OutsideFolderError:
            raise UnreadableError("is a link that leads out of the folder") from None
        except PrivateFileError:
            raise UnreadableError(PRIVATE) from None
        except ToolError:
            raise UnreadableError("is not an ordinary file") from None
        except OSError as error:
            raise UnreadableError(f"cannot be read: {error.strerror}") from None
        return read_pages(name, data, self.encoding)


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"  # a broken link: reading it says so
    target = digest(os.path.realpath(path)) if path.is_symlink() else ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {target}"


def _walk(root: Path) -> Iterator[Path]:
    def wanted(names: list[str]) -> list[str]:
        return sorted(n for n in names if n[0] not in ".~" and n not in _IGNORED)

    for folder, folders, files in os.walk(root):
        folders[:] = wanted(folders)
        # A linked folder is never entered. One that leads out is yielded, to be reported.
        links = (Path(folder, name) for name in folders if Path(folder, name).is_symlink())
        yield from (link for link in links if not link.resolve().is_relative_to(root))
        paths = (Path(folder, name) for name in wanted(files))
        yield from (path for path in paths if path.is_file() or not path.exists())  # not a pipe
