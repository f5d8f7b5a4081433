"""Scanning a folder for what the sandbox must hide, and for the files that a program changed."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bethink.tools.credentials import is_private
from bethink.tools.folder import Folder

_DEPENDENCIES = {"node_modules", "site-packages", "__pycache__"}
_GENERATED_MARKERS = {"CACHEDIR.TAG", "pyvenv.cfg"}
# A project's tests often hold a sample key, and must still run.
_SOURCE_SUFFIXES = {".py", ".pyi", ".js", ".ts", ".jsx", ".tsx", ".rs", ".go", ".java", ".c", ".h"}
_MAX_CREDENTIAL_BYTES = 64 * 1024

Stamp = tuple[int, int, int]


@dataclass
class Scan:
    """Its paths are relative to the folder."""

    private: list[Path] = field(default_factory=list)
    stamps: dict[str, Stamp] = field(default_factory=dict)
    """Of ordinary files, outside caches and installed packages."""

    def changed_since(self, earlier: "Scan") -> list[Path]:
        changed = (path for path, stamp in self.stamps.items() if earlier.stamps.get(path) != stamp)
        return sorted(map(Path, changed))


class Scanner:
    """Earlier code may have renamed or locked a folder or planted a link, so no folder is skipped
    and no link is followed."""

    def __init__(self, root: Path) -> None:
        self.folder = Folder(root)
        self._verdicts: dict[int, tuple[Stamp, bool]] = {}  # by inode, to outlast a rename

    def scan(self) -> Scan:
        scan, stack = Scan(), [("", False, False)]
        while stack:
            parent, is_dependency, is_generated = stack.pop()
            entries = self._entries(parent, scan)
            is_generated |= bool(parent) and any(e.name in _GENERATED_MARKERS for e in entries)
            for entry in entries:
                path = f"{parent}{entry.name}"
                with suppress(FileNotFoundError):
                    if is_private(entry.name):
                        scan.private.append(Path(path))
                    elif entry.is_dir(follow_symlinks=False):
                        installed = is_dependency or entry.name in _DEPENDENCIES
                        stack.append((f"{path}/", installed, is_generated or installed))
                    elif not entry.is_file(follow_symlinks=False):
                        continue
                    elif self._holds_credentials(entry, path, is_dependency):
                        scan.private.append(Path(path))
                    elif not is_generated:
                        scan.stamps[path] = _stamp(entry)
        return scan

    def _entries(self, parent: str, scan: Scan) -> list[os.DirEntry[str]]:
        try:
            os.stat(f"{self.folder.root / parent}/.")  # noqa: PTH116 (a Path would drop the dot)
            return list(os.scandir(self.folder.root / parent))
        except FileNotFoundError:
            return []
        except OSError:  # what cannot be examined is hidden
            scan.private.append(Path(parent))
            return []

    def _holds_credentials(self, entry: os.DirEntry[str], path: str, is_dependency: bool) -> bool:
        stamp, verdict = self._verdicts.get(entry.inode(), (None, False))
        if not verdict and (is_dependency or Path(entry.name).suffix in _SOURCE_SUFFIXES):
            return False
        if stamp != (now := _stamp(entry)):
            is_small = entry.stat(follow_symlinks=False).st_size <= _MAX_CREDENTIAL_BYTES
            verdict = is_small and self.folder.holds_credentials(Path(path))
            self._verdicts[entry.inode()] = now, verdict
        return verdict


def _stamp(entry: os.DirEntry[str]) -> Stamp:
    status = entry.stat(follow_symlinks=False)
    return status.st_ino, status.st_size, status.st_mtime_ns
