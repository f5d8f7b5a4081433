"""The working folder and the read-only inputs, and running a program among them."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from bethink.core.errors import SetupError, ToolError
from bethink.core.messages import Image, encodable
from bethink.tools.credentials import is_private
from bethink.tools.folder import existing_folder
from bethink.tools.sandbox import bubblewrap, unconfined
from bethink.tools.sandbox.limits import Limits, Outcome
from bethink.tools.sandbox.mounts import WORKING_FOLDER, Job, masks, read_only
from bethink.tools.sandbox.scanning import Scan, Scanner

StrPath = str | os.PathLike[str]

MAX_IMAGES = 8  # for one call
_MAX_FILES = 1000
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".webp"}


@dataclass(frozen=True)
class Execution:
    """What running a program came to."""

    outcome: Outcome
    files: tuple[str, ...] = ()
    """The absolute paths, on the host, of those that it made or changed."""
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()
    """For the model."""


class Workspace:
    def __init__(
        self,
        folder: StrPath | None,
        inputs: StrPath | Iterable[StrPath],
        limits: Limits,
        is_confined: bool,
    ) -> None:
        self.folder = None if folder is None else existing_folder(folder)
        self.limits, self.is_confined = limits, is_confined
        self._inputs = _by_target(inputs)
        roots = [self.folder, *self._inputs.values()]
        self._scanners = {root: Scanner(root) for root in roots if root and root.is_dir()}

    @property
    def input_paths(self) -> list[str]:
        """As a program must write them."""
        return [inside if self.is_confined else str(path) for inside, path in self._inputs.items()]

    def run(
        self,
        job: Job,
        cancelled: threading.Event,
        uncover: Callable[[Scan], Iterable[str]] = lambda _: (),
    ) -> Execution:
        """`uncover` gives mounts that take the place of some of the folder's private paths."""
        before = self._scan(self.folder)
        job = replace(job, folder=self.folder)
        if self.is_confined:
            job = replace(job, mounts=(*self._mounts(before), *uncover(before), *job.mounts))
        run = bubblewrap.run if self.is_confined else unconfined.run
        outcome = run(job, self.limits, cancelled)
        if not self.folder or cancelled.is_set():
            return Execution(outcome)
        changed = self._scan(self.folder).changed_since(before)[:_MAX_FILES]
        files = tuple(encodable(str(self.folder / path)) for path in changed)
        images = tuple(islice(self._images(self.folder, changed), MAX_IMAGES))
        return Execution(outcome, files, images)

    def _scan(self, root: Path | None) -> Scan:
        return self._scanners[root].scan() if root in self._scanners else Scan()

    def _mounts(self, scan: Scan) -> Iterator[str]:
        for target, path in self._inputs.items():
            if not path.exists() or path.resolve() != path:  # code may have planted a link there
                raise ToolError(f"The input {target} has been moved or deleted.")
            yield from (*read_only(path, target), *masks(path, self._scan(path).private, target))
            if self.folder and path.is_relative_to(self.folder):
                yield from read_only(path, WORKING_FOLDER / path.relative_to(self.folder))
        if self.folder:
            yield from masks(self.folder, scan.private, WORKING_FOLDER)

    def _images(self, root: Path, paths: Iterable[Path]) -> Iterator[Image]:
        for path in (path for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES):
            with suppress(OSError, ToolError, ValueError):
                yield Image.of(self._scanners[root].folder.read(path))


def _by_target(inputs: StrPath | Iterable[StrPath]) -> dict[str, Path]:
    targets: dict[str, Path] = {}
    is_many = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    for given in inputs if is_many else [inputs]:  # type: ignore[union-attr]
        if not isinstance(given, str | os.PathLike) or given == "":
            raise SetupError(f"an input must be a path, not {given!r}")
        path = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100 (keeps a link's name)
        if not (path.is_dir() or path.is_file()):
            raise SetupError(f"there is no folder or file at {path}")
        if is_private(path.name):
            raise SetupError(f"{path} is private by its name: give a copy under another name")
        if targets.setdefault(f"/inputs/{path.name}", path.resolve()) != path.resolve():
            raise SetupError(f"two inputs are named {path.name}: link to one under another name")
    return targets
