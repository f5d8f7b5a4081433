"""Worker processes for queries.

No engine can interrupt every built-in function or account for all of its memory. A process can be
limited in both, and keeps native threads and open connections out of a program that forks.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from typing import TypeVar, cast

from bethink.core.errors import ToolError
from bethink.tools.database.engine import Limits

T = TypeVar("T")
Process = subprocess.Popen[bytes]
Slots = LifoQueue[Process | None]

_MAX_WORKERS = 8
_OVERHEAD = 512 * 2**20  # bytes for the interpreter, libraries and thread stacks
_GRACE_SECONDS = 0.5  # for a server to report its own timeout


class Workers:
    """Started on demand and reused. They end with this object or with the program."""

    def __init__(self) -> None:
        self._slots: dict[int, Slots] = {}  # by process id: a fork must not use its parent's
        weakref.finalize(self, _stop_all, self._slots)

    def call(self, function: Callable[[Limits], T], limits: Limits) -> T:
        """Raises ToolError. The function and its result are pickled."""
        slots = self._slots.get(os.getpid()) or self._slots.setdefault(os.getpid(), _empty_slots())
        process, started = slots.get(), time.monotonic()
        try:
            if process is None or process.poll() is not None:
                _stop(process)
                process = _start()
            assert process.stdin and process.stdout
            process.stdin.write(pickle.dumps((function, limits)))
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except BaseException as error:
            _stop(process)
            if process is None or not isinstance(error, EOFError | OSError | pickle.PickleError):
                raise
            if time.monotonic() - started > limits.seconds:
                raise timed_out(limits) from None
            raise ToolError("The query's process crashed, perhaps out of memory.") from None
        finally:
            slots.put(process)
        if isinstance(result, ToolError):
            raise result
        return cast(T, result)


def timed_out(limits: Limits) -> ToolError:
    return ToolError(f"The query was stopped at the time limit of {limits.seconds:g} s.")


def out_of_memory(limits: Limits) -> ToolError:
    return ToolError(f"The query was stopped at the memory limit of {limits.memory >> 20:,} MB.")


def _empty_slots() -> Slots:
    slots = Slots()
    for _ in range(_MAX_WORKERS):
        slots.put(None)
    return slots


def _start() -> Process:
    path = os.pathsep.join(filter(None, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the program
    )


def _stop(process: Process | None) -> None:
    if process:
        with suppress(OSError), process:
            process.kill()


def _stop_all(slots: dict[int, Slots]) -> None:
    for process in slots.get(os.getpid(), Slots()).queue:
        _stop(process)


def serve() -> None:
    """A worker's main loop. It keeps its own deadline, which holds if the program is killed."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not corrupt a reply
    while True:
        function, limits = pickle.load(sys.stdin.buffer)
        _limit_memory(limits.memory + _OVERHEAD)
        faulthandler.dump_traceback_later(limits.seconds + _GRACE_SECONDS, exit=True)
        try:
            result = function(limits)
        except MemoryError:
            result = out_of_memory(limits)
        except Exception as error:
            cause = "" if isinstance(error, ToolError) else f"{type(error).__name__}: "
            result = ToolError(f"{cause}{error}"[:2000])
        faulthandler.cancel_dump_traceback_later()
        replies.write(pickle.dumps(result))
        replies.flush()


def _limit_memory(size: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        size = size if most == resource.RLIM_INFINITY else min(size, most)
        resource.setrlimit(resource.RLIMIT_DATA, (size, most))
