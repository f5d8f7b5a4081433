"""Running blocking code, and users' functions, beside the event loop."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from bethink.core import results
from bethink.core.affinity import affinity_of
from bethink.core.errors import NoOutcomeError

T = TypeVar("T")
Inbox = SimpleQueue[Callable[[], object]]

_IDLE_SECONDS = 5  # for which a worker thread waits for more work
_QUICK_SECONDS = 0.0005  # for which the loop waits for a function that may be quick

# From a user's function, these would stall the event loop, stop it, or pass for a cancelled run.
_CONTROL_FLOW = (
    StopIteration,
    SystemExit,
    GeneratorExit,
    asyncio.CancelledError,
    concurrent.futures.CancelledError,
)


class Caller(NamedTuple):
    """A thread that waits in a blocking call, and meanwhile runs the jobs in its inbox."""

    thread: threading.Thread
    inbox: Inbox


caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Unlike `asyncio.to_thread`, one that hangs fills no pool and does not hold up the exit."""
    return await asyncio.wrap_future(_submit(partial(function, *args, **kwargs)))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async."""
    work = partial(function, *args, **kwargs)
    try:
        result = work() if _is_async(function) else await _wait(_dispatch(work, work))
        return await result if inspect.isawaitable(result) else result
    except BaseException as error:
        task = asyncio.current_task()
        if (task and task.cancelling()) or (failure := _as_failure(error)) is error:
            raise
        raise failure from error


def start(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "asyncio.Future[Any]":
    """Start a tool's function. The future gives its whole result, as plain data."""
    work, cancelled = partial(function, *args, **kwargs), threading.Event()

    def run() -> Any:
        result = work()
        return result if _is_pending(result) else results.plain_data(result, cancelled.is_set)

    future = None if _is_async(function) else _dispatch(work, run)
    with suppress(TimeoutError):  # many return at once, and waiting costs less than being woken
        if future and not future.exception(_QUICK_SECONDS) and not _is_pending(future.result()):
            finished: asyncio.Future[Any] = asyncio.Future()
            finished.set_result(future.result())
            return finished

    async def finish() -> Any:
        result = await _wait(future) if future else work()
        if not _is_pending(result):
            return result
        while inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterator):
            return await results.exhaust(result)
        return results.plain_data(result)

    task = asyncio.create_task(call(finish))
    task.add_done_callback(lambda _: cancelled.set())
    if future:  # or one that is still queued would run later
        task.add_done_callback(lambda _: future.cancel())
    return task


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _is_pending(result: Any) -> bool:
    return inspect.isawaitable(result) or isinstance(result, AsyncIterator)


def _as_failure(error: BaseException) -> BaseException:
    """An ordinary exception in place of a control-flow one. KeyboardInterrupt is left alone."""
    if isinstance(error, BaseExceptionGroup) and not isinstance(error, Exception):
        return BaseExceptionGroup(error.message, list(map(_as_failure, error.exceptions)))
    return RuntimeError(f"it raised {error!r}") if isinstance(error, _CONTROL_FLOW) else error


def _dispatch(call: partial[Any], run: Callable[[], T]) -> "_Job[T]":
    """To a worker thread, unless the call uses an object that is bound to the caller's thread."""
    waiting, job = caller.get(), _Job(run)
    is_bound, connections = affinity_of(
        call, waiting.thread if waiting else threading.current_thread()
    )
    job.connections = [one for one in connections if not _submit(partial(_is_shared, one)).result()]
    if not (is_bound or job.connections):
        _worker().put(job.run)
    elif waiting:
        waiting.inbox.put(partial(job.run_from, waiting.inbox))
    else:  # under `arun`, the caller's thread is the event loop's
        job.run(on_caller=True)
    return job


def _is_shared(connection: sqlite3.Connection) -> bool:
    """Asked on a worker thread, since a connection does not show its `check_same_thread`."""
    try:
        sqlite3.Connection.cursor(connection)
    except sqlite3.ProgrammingError:
        return False
    return True


async def _wait(job: "_Job[T]") -> T:
    try:
        return await asyncio.wrap_future(job)
    finally:
        for connection in job.connections if job.running() else ():
            with suppress(sqlite3.Error):  # the caller's thread cannot be abandoned
                connection.interrupt()


class _Job(Future[T]):
    def __init__(self, function: Callable[[], T]) -> None:
        super().__init__()
        self.connections: list[sqlite3.Connection] = []
        self._function, self._context = function, contextvars.copy_context()
        self._context.run(caller.set, None)

    def run(self, *, on_caller: bool = False) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._context.run(self._function))
            except BaseException as error:
                if on_caller and isinstance(error, KeyboardInterrupt):
                    self.connections = []
                    raise  # Ctrl-C is meant for the run
                self.set_exception(_as_failure(error))

    def run_from(self, inbox: Inbox) -> None:
        try:
            self.run(on_caller=True)
        except KeyboardInterrupt:  # the run is cancelled first, and then learns of this
            inbox.put(partial(self.set_exception, NoOutcomeError("was interrupted")))
            raise


def _submit(function: Callable[[], T]) -> Future[T]:
    job = _Job(function)
    _worker().put(job.run)
    return job


def _worker() -> Inbox:
    try:
        return _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[inbox := Inbox()], daemon=True).start()
        return inbox


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it has just been taken, and its job is on the way
                return _idle.remove(inbox)
