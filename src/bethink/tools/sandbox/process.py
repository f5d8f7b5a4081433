"""Running a process until it ends or exceeds a limit, and then killing its group."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from bethink.tools.sandbox.languages import Language
from bethink.tools.sandbox.limits import Limits, Outcome, Stop

Process = subprocess.Popen[bytes]

_POLL_SECONDS = 0.05
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def environment(
    language: Language, working_folder: str, temporary: str, system_path: str = _SYSTEM_PATH
) -> dict[str, str]:
    """The whole environment: nothing is inherited."""
    folders = (language.program.parent, *language.path, system_path)
    return {
        "PATH": os.pathsep.join(map(str, folders)),
        "USER": "sandbox",
        "HOME": temporary,
        "TMPDIR": temporary,
        "LANG": "C.UTF-8",
        "PYTHONPATH": working_folder,
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",  # or what was printed before a time-out is lost
        "PYTHONDONTWRITEBYTECODE": "1",  # a cache misses an edit made within the same second
        "OMP_NUM_THREADS": "1",  # numpy would start a thread for each core
        "MPLBACKEND": "Agg",
    }


@contextmanager
def spawn(command: Sequence[str], **options: Any) -> Iterator[Process]:
    """In a session of its own, so that it has no terminal and can be killed as a group."""
    process = subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **options,
    )
    with process:
        try:
            yield process
        finally:
            _kill(process)


def watch(
    process: Process,
    limits: Limits,
    cancelled: threading.Event,
    memory_used: Callable[[], int] = lambda: 0,
) -> Outcome:
    output = bytearray()
    reader = threading.Thread(
        target=_collect, args=[process.stdout, output, limits.output], daemon=True
    )
    reader.start()
    deadline = time.monotonic() + limits.seconds
    stopped: Stop | None = None
    while not stopped and len(output) <= limits.output and _still_running(process, _POLL_SECONDS):
        if cancelled.is_set() or time.monotonic() > deadline:
            stopped = "time"
        elif memory_used() > limits.memory:
            stopped = "memory"
    _kill(process)
    reader.join(2)  # with no sandbox, a child that left the group can keep the pipe open
    if len(output) > limits.output:
        stopped = "output"
    text = output[: limits.output].decode(errors="replace")
    return Outcome(None if stopped else process.returncode, text, stopped)


def _collect(pipe: IO[bytes], output: bytearray, limit: int) -> None:
    with suppress(OSError, ValueError):  # the pipe was closed
        while len(output) <= limit and (chunk := pipe.read(65536)):
            output += chunk


def _still_running(process: Process, seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is None


def _kill(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
