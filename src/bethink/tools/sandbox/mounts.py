"""The files that sandboxed code sees, as arguments for bubblewrap."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from bethink.tools.folder import is_private
from bethink.tools.sandbox.languages import Language

WORKING_FOLDER = "/sandbox"

# Never a whole prefix: projects are kept in /usr/src, and a venv may be made in a project's root.
_PARTS = ("bin", "lib", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg")
_SYSTEM = (Path("/"), Path("/usr"), Path("/usr/local"))
_SETTINGS = (Path("/etc/alternatives"), Path("/etc/ld.so.cache"))


def mounts(language: Language, folder: Path | None, disk: int) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev")
    for scratch in ("/tmp", "/dev/shm", *([] if folder else [WORKING_FOLDER])):
        yield from ("--perms", "1777", "--size", str(disk), "--tmpfs", scratch)
    yield from _installation(language)
    if folder:
        yield from ("--bind", str(folder), WORKING_FOLDER, *_masks(folder))
    for path in ("/proc", "/dev", "/"):
        yield from ("--remount-ro", path)


def _installation(language: Language) -> Iterator[str]:
    parts = [prefix / part for prefix in (*_SYSTEM, *language.prefixes) for part in _PARTS]
    mounted: list[Path] = []
    for path in (*parts, *_SETTINGS):
        if path.exists() and not any(map(path.is_relative_to, mounted)):
            mounted.append(path)
            yield from ("--ro-bind", str(path), str(path))
    for path in language.hidden:
        if any(map(path.is_relative_to, mounted)):
            yield from ("--ro-bind", os.devnull, str(path.resolve()))
    # A venv's python may lead to the real one by way of a link elsewhere, such as ~/.local/bin.
    link = language.program
    while link.is_symlink():
        if not any(map(link.is_relative_to, mounted)):
            yield from ("--symlink", str(link.resolve()), str(link))
        link = Path(os.path.normpath(link.parent.resolve() / link.readlink()))


def _masks(folder: Path) -> Iterator[str]:
    """Masks each private name with an empty mount. Earlier code may have renamed or locked a
    folder or planted a link, so no folder is skipped and no link is followed."""
    failures: list[OSError] = []
    private: list[Path] = []
    for parent, folders, files in os.walk(folder, onerror=failures.append):
        private += (Path(parent, name) for name in folders + files if is_private(name))
        folders[:] = [name for name in folders if not is_private(name)]
    locked = [Path(e.filename) for e in failures if not isinstance(e, FileNotFoundError)]
    for path in private + locked:
        inside, mode = str(WORKING_FOLDER / path.relative_to(folder)), path.lstat().st_mode
        if stat.S_ISDIR(mode):
            yield from ("--tmpfs", inside, "--remount-ro", inside)
        elif stat.S_ISREG(mode):
            yield from ("--ro-bind", os.devnull, inside)
