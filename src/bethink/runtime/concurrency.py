"""How many of a run's model calls are under way at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class ConcurrencyLimit:
    def __init__(self, most: int) -> None:
        self._places, self._turn = asyncio.Semaphore(most), asyncio.Lock()
        self._inside = 0

    @asynccontextmanager
    async def passed(self) -> AsyncIterator[None]:
        """One at a time, or no request of a crowd would leave until the last had been built."""
        async with self._places:
            self._inside += 1
            try:
                if self._inside > 1:
                    async with self._turn:
                        await asyncio.sleep(0)
                yield
            finally:
                self._inside -= 1
