"""A shell in which a project's own tests run, with its virtual environment."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.tools.folder import existing_folder
from bethink.tools.sandbox import languages
from bethink.tools.sandbox.git import Copy, Repository
from bethink.tools.sandbox.languages import Language
from bethink.tools.sandbox.mounts import Job
from bethink.tools.sandbox.scanning import Scan
from bethink.tools.sandbox.workspace import Execution, StrPath, Workspace

_VENV_NAMES = (".venv", "venv", "env")


class Shell:
    def __init__(self, workspace: Workspace, venv: StrPath | None, rust: Language | None) -> None:
        self._workspace, folder = workspace, workspace.folder
        self._language = _language(folder, venv, rust)
        self._repository = Repository.find(folder) if folder and workspace.is_confined else None
        self.note = "git can read the repository, but not change it." if self._repository else ""

    def run(self, command: bytes, cancelled: threading.Event) -> Execution:
        copies: list[Copy] = []  # held until the command ends, as another call may make a newer one

        def show_git(scan: Scan) -> tuple[str, ...]:
            if self._repository is None:
                return ()
            copies.append(self._repository.copy(scan.private))
            return copies[0].mounts()

        execution = self._workspace.run(Job(self._language, command), cancelled, show_git)
        notes = (f"git cannot be used here: {copy.problem}." for copy in copies if copy.problem)
        return replace(execution, notes=tuple(notes))


def _language(folder: Path | None, venv: StrPath | None, rust: Language | None) -> Language:
    if not (shell := shutil.which("bash", path=os.defpath) or shutil.which("sh")):
        raise SetupError("shell=True needs bash or sh")
    python = languages.python()
    program, prefixes = python.program, python.prefixes
    if environment := _given(venv) if venv is not None else _found(folder):
        program, prefixes = environment / "bin/python", (environment, *_bases(environment))
    return Language(
        "command.sh",
        program,
        (*prefixes, *(rust.prefixes if rust else ())),
        lambda source: [[shell, source]],
        path=(rust.program.parent,) if rust else (),
        uses_host_paths=True,
    )


def _given(venv: StrPath) -> Path:
    if not ((environment := existing_folder(venv)) / "bin/python").exists():
        raise SetupError(f"{environment} is not a virtual environment: it has no bin/python")
    return environment


def _found(folder: Path | None) -> Path | None:
    """A link is not followed: sandboxed code could have made it, to be shown what it leads to."""
    for path in [folder / name for name in _VENV_NAMES] if folder else []:
        if not path.is_symlink() and (path / "bin/python").exists():
            return path
    return None


def _bases(environment: Path) -> Iterator[Path]:
    """The Python that it was made from. Code can rewrite a venv, so nothing else is accepted."""
    candidates = [(environment / "bin/python").resolve().parent.parent]
    with suppress(OSError):
        if (settings := environment / "pyvenv.cfg").is_file():
            homes = re.findall(r"^home *= *(.+)", settings.read_text(errors="replace"), re.M)
            candidates += [Path(home.strip()).parent for home in homes]
    for prefix in candidates:
        if prefix.is_absolute() and ".." not in prefix.parts and any(prefix.glob("lib*/*/os.py")):
            yield prefix
