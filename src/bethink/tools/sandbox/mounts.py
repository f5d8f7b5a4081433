"""The files that sandboxed code sees, as arguments for bubblewrap."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bethink.tools.sandbox.languages import Language

WORKING_FOLDER = "/sandbox"

# Never a whole prefix: projects are kept in /usr/src, and a venv may be made in a project's root.
_PARTS = ("bin", "lib", "lib64", "libexec", "share/zoneinfo", "pyvenv.cfg")
_SYSTEM = (Path("/"), Path("/usr"), Path("/usr/local"))
_SYSTEM_EXTRAS = (
    *("/etc/alternatives", "/etc/ld.so.cache"),
    *("/usr/include", "/usr/share/git-core", "/usr/share/nodejs"),
)
_SCRATCH = ("/tmp", "/dev/shm")
_MAX_LINKS = 40


@dataclass(frozen=True)
class Job:
    """A program, and the files that it is given."""

    language: Language
    code: bytes
    folder: Path | None = None
    mounts: tuple[str, ...] = ()
    """From the functions below. They are made after the folder's, so they can cover parts of it."""


def read_only(source: Path, target: str | Path | None = None) -> tuple[str, ...]:
    return "--ro-bind", str(source), str(target or source)


def writable(path: Path) -> tuple[str, ...]:
    return "--bind", str(path), str(path)


def masks(root: Path, private: Iterable[Path], target: str) -> Iterator[str]:
    """Covers each path with an empty mount. A link needs none: what it leads to is covered."""
    for path in private:
        with suppress(FileNotFoundError):
            inside, mode = str(target / path), (root / path).lstat().st_mode
            if stat.S_ISDIR(mode):
                yield from ("--tmpfs", inside, "--remount-ro", inside)
            elif stat.S_ISREG(mode):
                yield from read_only(Path(os.devnull), inside)


def mounts(job: Job, files: Mapping[str, int], disk: int) -> Iterator[str]:
    """`files` are made from descriptors."""
    yield from ("--proc", "/proc", "--dev", "/dev")
    for scratch in (*_SCRATCH, *([] if job.folder else [WORKING_FOLDER])):
        yield from ("--perms", "1777", "--size", str(disk), "--tmpfs", scratch)
    yield from _installation(job.language, job.folder if job.language.uses_host_paths else None)
    if job.folder:
        yield from ("--bind", str(job.folder), WORKING_FOLDER)
    yield from job.mounts
    for path, descriptor in files.items():
        yield from ("--file", str(descriptor), path)
    for path in ("/proc", "/dev", "/"):
        yield from ("--remount-ro", path)


def _installation(language: Language, alias: Path | None) -> Iterator[str]:
    """`alias` is another path at which the working folder is to be found."""
    own = (one for one in language.prefixes if not (alias and one.resolve().is_relative_to(alias)))
    parts = [prefix / part for prefix in (*_SYSTEM, *own) for part in _PARTS]
    mounted: list[Path] = []
    if alias and _is_free(alias):
        mounted.append(alias)
        yield from ("--symlink", WORKING_FOLDER, str(alias))
    for path in (*parts, *map(Path, _SYSTEM_EXTRAS)):
        if path.exists() and not any(map(path.is_relative_to, mounted)):
            mounted.append(path)
            yield from read_only(path)
    for path in language.hidden:
        if any(map(path.is_relative_to, mounted)):
            yield from read_only(Path(os.devnull), path.resolve())
    # A venv's python may lead to the real one by way of a link elsewhere, such as ~/.local/bin.
    link = language.program
    for _ in range(_MAX_LINKS):
        if not (link.is_symlink() and link.exists()):
            break
        if not any(map(link.is_relative_to, mounted)):
            yield from ("--symlink", str(link.resolve()), str(link))
        link = Path(os.path.normpath(link.parent.resolve() / link.readlink()))


def _is_free(path: Path) -> bool:
    """Whether the sandbox has nothing of its own there."""
    system = [prefix / part for prefix in _SYSTEM for part in _PARTS]
    taken = [*system, *map(Path, (WORKING_FOLDER, "/inputs", "/etc"))]
    overlaps = any(path.is_relative_to(one) or one.is_relative_to(path) for one in taken)
    return not overlaps and str(path) not in _SCRATCH
