"""Running blocking code beside the event loop."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_LINGER = 5  # seconds for which an idle thread waits for more work
_MOMENT = 0.0005  # seconds for which the loop is held up for a quick function

_Job = Callable[[], None]
_idle: "list[SimpleQueue[_Job]]" = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Unlike `asyncio.to_thread`, one that hangs fills no pool and does not hold up the exit."""
    return await asyncio.wrap_future(_hand_over(partial(function, *args, **kwargs)))


def start(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "asyncio.Future[Any]":
    """Begin a `call`. Many are over in a moment, and waiting costs less than being woken."""
    if inspect.iscoroutinefunction(function):
        return asyncio.create_task(call(function, *args, **kwargs))
    handed = _hand_over(partial(function, *args, **kwargs))
    with suppress(TimeoutError):
        if handed.exception(_MOMENT) is None and not inspect.isawaitable(handed.result()):
            over: asyncio.Future[Any] = asyncio.Future()
            over.set_result(handed.result())
            return over
    return asyncio.create_task(_outcome(handed))


async def _outcome(handed: Future[Any]) -> Any:
    result = await asyncio.wrap_future(handed)
    return await result if inspect.isawaitable(result) else result


def _hand_over(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except (StopIteration, SystemExit) as error:  # these would stall or stop the loop
                future.set_exception(RuntimeError(f"it raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[inbox := SimpleQueue()], daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))
    return future


def _serve(inbox: "SimpleQueue[_Job]") -> None:
    while True:
        try:
            inbox.get(timeout=_LINGER)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it has just been taken, and its job is on the way
                return _idle.remove(inbox)


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, sync or async."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await _outcome(_hand_over(partial(function, *args, **kwargs)))
