"""Blocking calls into the async core. They work inside a notebook's running loop too."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import Empty
from typing import Any, TypeVar

from bethink.core import threads

T = TypeVar("T")

_GRACE_SECONDS = 75

_here = threading.local()
_starting = threading.Lock()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Meanwhile this thread runs those of the user's functions that are bound to it.

    On Ctrl-C the work is cancelled, and releases its run before this raises.
    """
    over = threading.Event()
    inbox = vars(_here).setdefault("inbox", threads.Inbox())  # the same for a whole stream
    caller = threads.Caller(threading.current_thread(), inbox)

    async def watched() -> T:
        threads.caller.set(caller)
        try:
            return await work
        finally:
            over.set()
            inbox.put(lambda: None)

    future: Future[T] = asyncio.run_coroutine_threadsafe(watched(), _loop())
    future.add_done_callback(lambda _: inbox.put(lambda: None))
    try:
        while not future.done():
            inbox.get()()
        return future.result()
    finally:
        if future.cancel():  # an external call may finish; a second Ctrl-C leaves it in doubt
            with suppress(Empty):
                while not over.is_set():
                    inbox.get(timeout=_GRACE_SECONDS)()


def _loop() -> asyncio.AbstractEventLoop:
    """A persistent loop, so connections are reused. A call made from that loop gets another."""
    with _starting:
        return _start(os.getpid(), getattr(_here, "depth", 0) + 1)


@cache
def _start(process: int, depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _here.depth = depth
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # these reach the waiting caller
                loop.run_forever()

    threading.Thread(target=serve, name="bethink", daemon=True).start()
    return loop
