"""A run's events as they happen."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from bethink.core.errors import SetupError
from bethink.core.events import Delta, Event, Nested
from bethink.runtime.blocking import wait_for
from bethink.runtime.execution import uninterrupted
from bethink.runtime.result import Result

Put = Callable[[Event | Delta | Nested], None]


class Stream:
    """Iterate over it, with `for` or `async for`. Leaving early leaves a run that resumes."""

    id: str

    def __init__(self, id: str, drive: Callable[[Put], Awaitable[Result]]) -> None:
        self.id = id
        self._drive = drive
        self._result: Result | None = None

    @property
    def result(self) -> Result:
        if self._result is None:
            raise SetupError("a stream has a result only when it has been read to its end")
        return self._result

    async def __aiter__(self) -> AsyncGenerator[Event | Delta | Nested]:
        events: asyncio.Queue[Event | Delta | Nested | None] = asyncio.Queue()
        task = asyncio.ensure_future(self._drive(events.put_nowait))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            self._result = task.result()
        finally:
            if task.cancel():
                await uninterrupted(task)

    def __iter__(self) -> Iterator[Event | Delta | Nested]:
        events = self.__aiter__()

        async def following() -> Event | Delta | Nested | None:
            return await anext(events, None)

        try:
            while event := wait_for(following()):
                yield event
        finally:
            wait_for(events.aclose())
