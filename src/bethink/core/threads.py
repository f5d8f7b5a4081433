"""Running blocking code, and users' functions, beside the event loop."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from bethink.core import results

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
        result = work() if _is_async(function) else await asyncio.wrap_future(_submit(work))
        return await result if inspect.isawaitable(result) else result
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) or (failure := _as_failure(error)) is error:
            raise
        raise failure from error


def start(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "asyncio.Future[Any]":
    """Start a tool's function. The future gives its whole result, as plain data."""
    work, cancelled = partial(function, *args, **kwargs), threading.Event()

    def run() -> Any:
        result = work()
        return result if _is_pending(result) else results.plain_data(result, cancelled.is_set)

    future = None if _is_async(function) else _submit(run)
    with suppress(TimeoutError):  # many return at once, and waiting costs less than being woken
        if future and not future.exception(_QUICK_SECONDS) and not _is_pending(future.result()):
            finished: asyncio.Future[Any] = asyncio.Future()
            finished.set_result(future.result())
            return finished

    async def finish() -> Any:
        result = await asyncio.wrap_future(future) if future else work()
        if not _is_pending(result):
            return result
        while inspect.isawaitable(result):
            result = await result
        if isinstance(result, AsyncIterator):
            return await results.exhaust(result)
        return results.plain_data(result)

    task = asyncio.create_task(call(finish))
    task.add_done_callback(lambda _: cancelled.set())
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


def _submit(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(_as_failure(error))

    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[inbox := Inbox()], daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))
    return future


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it has just been taken, and its job is on the way
                return _idle.remove(inbox)
