"""The blocking face of the async core. It works inside a notebook's running loop too."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_here = threading.local()
_starting = threading.Lock()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """On Ctrl-C the work is cancelled, and has let go of its run by the time that this raises."""
    over = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            over.set()

    future: Future[T] = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        return future.result()
    finally:
        if future.cancel():
            over.wait(15)


def _loop() -> asyncio.AbstractEventLoop:
    """One that lasts, so that connections do. Code that blocks that loop gets the next one."""
    with _starting:
        return _start(os.getpid(), getattr(_here, "depth", 0) + 1)


@cache
def _start(process: int, depth: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _here.depth = depth
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # these go on to the one who waits
                loop.run_forever()

    threading.Thread(target=serve, name="bethink", daemon=True).start()
    return loop
