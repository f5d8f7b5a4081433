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

_Job = Callable[[], None]
_idle: "list[SimpleQueue[_Job]]" = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Unlike `asyncio.to_thread`, one that hangs fills no pool and does not hold up the exit."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args, **kwargs))
            except (StopIteration, SystemExit) as error:  # these would stall or stop the loop
                future.set_exception(RuntimeError(f"it raised {error!r}"))
            except BaseException as error:
                future.set_exception(error)

    try:
        inbox = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=[inbox := SimpleQueue()], daemon=True).start()
    inbox.put(partial(contextvars.copy_context().run, work))
    return await asyncio.wrap_future(future)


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
    result = await in_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result
