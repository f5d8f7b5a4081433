"""Running Python so that its plots come back and its variables last.

No process outlives a call. Each one loads the snapshot of variables that its branch's world names,
and leaves a new one. So a search branch, a fork, a follow-up and a resume each continue from the
variables of their own history, and a program that is killed leaves them as they were.
"""

import base64
import importlib.util
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from bethink.core.messages import Image
from bethink.core.tool import Context
from bethink.tools.sandbox import languages, snapshots
from bethink.tools.sandbox.limits import MB
from bethink.tools.sandbox.mounts import Job, read_only, writable
from bethink.tools.sandbox.workspace import MAX_IMAGES, Execution, Workspace

_MAX_REPORT = 64 * MB
_RECORD = TypeAdapter(tuple[str, str])

# The working folder is off the path meanwhile, as a `token.py` in it would hide Python's own.
_BOOTSTRAP = """\
import os, sys
path = sys.path[1:]
sys.path[:] = [one for one in path if one != os.environ["PYTHONPATH"]] + sys.argv[1:3]
import _guest
sys.path[:] = path
_guest.main(*sys.argv[3:])
"""

_GONE = "The variables of earlier calls are gone, as they are no longer saved on this machine."
_MERGED = "Parts of the work ran at once. If two of them have the same variable, check its value."
_NOT_LOADED = "The variables of earlier calls could not be loaded, and are gone. Nothing was run."
_UNCHANGED = "The variables are as they were before this call."


def run(
    workspace: Workspace, code: bytes, context: Context | None, cancelled: threading.Event
) -> Execution:
    """With no `context`, variables are neither loaded nor saved."""
    world = context.world if context else {}
    keys = [key for key in world if key.startswith(snapshots.KEY)]
    found = {key: snapshots.find(key.removeprefix(snapshots.KEY)) for key in keys}
    earlier = [path for path in found.values() if path]
    with tempfile.TemporaryDirectory(prefix="bethink-") as exchange:
        report_file, snapshot = Path(exchange, "report"), Path(exchange, "variables")
        job = _job(code, report_file, snapshot if context else None, earlier)
        execution = workspace.run(job, cancelled)
        report = _read_report(report_file)
        notes = [_GONE] * (len(earlier) < len(keys)) + [_MERGED] * (len(earlier) > 1)
        notes += report["note"]
        if context and not cancelled.is_set():
            loaded = [key for key in keys if found[key]]
            kept, note = _next_keys(loaded, snapshot, report, context._conversation)
            for key in keys:
                del world[key]
            world.update(dict.fromkeys(kept, True))
            notes += filter(None, [note])
    outcome = execution.outcome
    return Execution(
        replace(outcome, output=outcome.output or "".join(report["value"])),
        execution.files,
        tuple(_images(report["image"])) or execution.images,  # a saved plot is in both
        tuple(notes),
    )


def _job(code: bytes, report: Path, snapshot: Path | None, earlier: Sequence[Path]) -> Job:
    cloudpickle = importlib.util.find_spec("cloudpickle")
    assert cloudpickle and cloudpickle.origin
    packages = [Path(__file__).with_name("_guest"), Path(cloudpickle.origin).parent]
    mounts = [part for path in (*packages, *earlier) for part in read_only(path)]
    for path in filter(None, [report, snapshot]):
        path.touch()
        mounts += writable(path)

    def commands(source: str) -> list[list[str]]:
        arguments = [*(one.parent for one in packages), source, report, snapshot or "", *earlier]
        return [[sys.executable, "-c", _BOOTSTRAP, *map(str, arguments)]]

    return Job(replace(languages.python(), commands=commands), code, mounts=tuple(mounts))


def _next_keys(
    keys: list[str], snapshot: Path, report: dict[str, list[str]], conversation: str
) -> tuple[list[str], str]:
    """The snapshots that the next call is to load, and what the model must know about them."""
    if keys and report["loading"] and not report["loaded"]:  # or every later call would fail too
        return [], _NOT_LOADED
    if not report["saved"]:
        return keys, _UNCHANGED
    try:
        is_empty = not snapshot.stat().st_size
        return [] if is_empty else [snapshots.KEY + snapshots.add(snapshot, conversation)], ""
    except OSError as error:
        return keys, f"{_UNCHANGED} New ones could not be saved: {error.strerror}."


def _read_report(file: Path) -> dict[str, list[str]]:
    """The program could have written anything there."""
    report = defaultdict[str, list[str]](list)
    with file.open("rb") as lines:
        for line in lines.read(_MAX_REPORT).split(b"\n", 1000):
            with suppress(ValueError):
                kind, text = _RECORD.validate_json(line)
                report[kind].append(text)
    return report


def _images(encoded: Sequence[str]) -> Iterator[Image]:
    for text in encoded[:MAX_IMAGES]:
        with suppress(ValueError):
            yield Image.of(base64.b64decode(text))
