"""Blocking calls into the async core. They work inside a notebook's running loop too."""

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
    """On Ctrl-C the work is cancelled, and releases its run before this raises."""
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
