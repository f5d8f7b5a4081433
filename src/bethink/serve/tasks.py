"""The runs that this process is working on. Each outlives the request that started it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from bethink import Result, Stream
from bethink.core.errors import StoreError
from bethink.journal import errors
from bethink.serve.http import ApiError

Work = Callable[[], Stream | Awaitable[Result]]

POLL_SECONDS = 0.25


class RunTask:
    """Any number of requests may follow it."""

    def __init__(self, run_id: str, work: Work) -> None:
        self.id = run_id
        self._events: list[object] = []
        self._changed = asyncio.Event()
        self._error = ApiError(503, "shutting_down", "the server is stopping: try again")
        self.task = asyncio.create_task(self._run(work))
        self.task.add_done_callback(lambda _: self._notify())

    async def events(self) -> AsyncIterator[list[object]]:
        """All of them from the first, in batches. An empty one means that time has passed."""
        position = 0
        while position < len(self._events) or not self.task.done():
            if position == len(self._events):
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._changed.wait()
            batch, position = self._events[position:], len(self._events)
            yield batch

    async def begins(self) -> bool:
        """Waits for its first event. False if it ends without one."""
        while not (self._events or self.task.done()):
            await self._changed.wait()
        return bool(self._events)

    async def result(self) -> Result:
        await asyncio.wait([self.task])  # unlike `await task`, this passes no cancellation on
        if self.task.cancelled() or (result := self.task.result()) is None:
            raise self._error
        return result

    async def interrupt(self) -> None:
        """Returns when any external call under way has been recorded."""
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self, work: Work) -> Result | None:
        try:
            while True:
                try:
                    return await self._attempt(work())
                except StoreError as error:
                    if not is_busy(error, self.id):
                        raise
                await asyncio.sleep(POLL_SECONDS)  # until the other process finishes it, or dies
        except Exception as error:
            self._error = ApiError.of(error)
            return None

    async def _attempt(self, work: Stream | Awaitable[Result]) -> Result:
        if not isinstance(work, Stream):
            return await work
        async for event in work:
            self._events.append(event)
            self._notify()
        return work.result

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class RunTasks:
    def __init__(self, limit: int) -> None:
        self.is_draining = False
        self._limit = limit
        self._tasks: dict[str, RunTask] = {}

    def get(self, run_id: str) -> RunTask | None:
        running = self._tasks.get(run_id)
        return None if running is None or running.task.done() else running

    def launch(self, run_id: str, work: Work) -> RunTask:
        """Gives the run's task, if it has one already."""
        if running := self.get(run_id):
            return running
        if self.is_draining:
            raise ApiError(503, "shutting_down", "the server is stopping: try again")
        if len(self._tasks) >= self._limit:
            message = f"the server is working on {self._limit:,} runs, its limit: try again"
            raise ApiError(429, "overloaded", message)
        running = self._tasks[run_id] = RunTask(run_id, work)
        running.task.add_done_callback(lambda _: self._forget(running))
        return running

    async def drain(self, seconds: float) -> None:
        self.is_draining = True
        if self._tasks:
            await asyncio.wait([one.task for one in self._tasks.values()], timeout=seconds)
        await asyncio.gather(*(one.interrupt() for one in self._tasks.values()))

    def _forget(self, finished: RunTask) -> None:
        if self._tasks.get(finished.id) is finished:
            del self._tasks[finished.id]


def is_busy(error: StoreError, run_id: str) -> bool:
    return error.args == errors.busy(run_id).args
