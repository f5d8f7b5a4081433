"""Becoming a run's only writer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from bethink.core.journal import Journal, Writer

_drivers: dict[tuple[object, str], "asyncio.Task[Any] | None"] = {}


@asynccontextmanager
async def driving(journal: Journal, run_id: str) -> AsyncIterator[Writer]:
    """A driver in this process that has been cancelled may have a call to finish, so is awaited."""
    key = journal.location or id(journal), run_id
    while key in _drivers:
        await asyncio.sleep(0.02)
        if not ((task := _drivers.get(key)) and task.cancelling()):
            break
    async with journal.drive(run_id) as writer:
        _drivers[key] = asyncio.current_task()
        try:
            yield writer
        finally:
            _drivers.pop(key, None)
