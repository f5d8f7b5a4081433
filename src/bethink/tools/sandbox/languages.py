"""How to run a program in each language, and which host files that needs."""

import shutil
import site
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Language:
    file_name: str
    program: Path
    """The interpreter or the compiler."""
    prefixes: tuple[Path, ...]
    """Where it is installed: folders that have a `bin` and a `lib`."""
    commands: Callable[[str], list[list[str]]]
    """From the source file, the commands to run in order until one fails."""
    hidden: tuple[Path, ...] = ()
    """Files of the installation that it must not read."""
    path: tuple[Path, ...] = ()
    """Folders of other programs, for PATH."""
    uses_host_paths: bool = False
    """The working folder is also found at its path on the host, which a venv in it refers to."""


def python() -> Language:
    prefixes = (Path(sys.base_prefix), Path(sys.base_prefix).resolve(), Path(sys.prefix))
    return Language(
        "main.py",
        Path(sys.executable),
        prefixes,
        lambda source: [[sys.executable, source]],
        _editable_packages(),
    )


def _editable_packages() -> tuple[Path, ...]:
    """These name folders that the sandbox lacks, of which Python 3.15 complains at every start."""
    files = (file for folder in site.getsitepackages() for file in Path(folder).glob("*.pth"))
    return tuple(file for file in files if "editable" in file.name and file.is_file())


def rust() -> Language | None:
    """The `rustc` on the path is often rustup's proxy, which needs the home folder to work."""
    if not (found := shutil.which("rustc")):
        return None
    try:
        reported = subprocess.check_output(
            [found, "--print", "sysroot"], stderr=subprocess.DEVNULL, text=True, timeout=20
        )
    except (OSError, subprocess.SubprocessError):
        return None  # rustup with no toolchain
    sysroot = Path(reported.strip())
    rustc = shutil.which("rustc", path=sysroot / "bin") or found

    def commands(source: str) -> list[list[str]]:
        built = str(Path(source).with_suffix(".exe" if sys.platform == "win32" else ""))
        # Each unit of code generation is a thread, and threads are limited.
        return [[rustc, "--edition=2021", "-Ccodegen-units=1", "-o", built, source], [built]]

    return Language("main.rs", Path(rustc), (sysroot,), commands)
