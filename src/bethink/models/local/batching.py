"""Batches concurrent requests for samples of the same prompt."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from bethink.core.model import Completion, Prompt

_WAIT = 0.005  # seconds for which the first request waits for others


@dataclass(eq=False)
class _Batch:
    prompt: Prompt
    loop: asyncio.AbstractEventLoop
    size: int = 0
    waiting: int = 0
    task: "asyncio.Task[Completion]" = field(init=False)


class Batcher:
    def __init__(self, complete: Callable[[Prompt], Awaitable[Completion]]) -> None:
        self._complete = complete
        self._open: list[_Batch] = []

    async def sample(self, prompt: Prompt) -> Completion:
        loop = asyncio.get_running_loop()
        batch = next((b for b in self._open[:] if b.loop is loop and b.prompt == prompt), None)
        if batch is None:
            self._open.append(batch := _Batch(prompt, loop))
            batch.task = loop.create_task(self._run(batch))
        index = batch.size
        batch.size, batch.waiting = index + 1, batch.waiting + 1
        try:
            return _share(await asyncio.shield(batch.task), index)
        finally:
            batch.waiting -= 1
            if not batch.waiting:
                batch.task.cancel()

    async def _run(self, batch: _Batch) -> Completion:
        try:
            await asyncio.sleep(_WAIT)
        finally:
            self._open.remove(batch)
        return await self._complete(replace(batch.prompt, samples=batch.size))


def _share(whole: Completion, index: int) -> Completion:
    """The first sample is charged for the prompt, and the output tokens are split evenly."""
    usage, count = whole.usage, len(whole.replies)
    written = usage.output_tokens // count + (index < usage.output_tokens % count)
    cached = usage.input_tokens if index else usage.cached_tokens
    usage = replace(usage, output_tokens=written, cached_tokens=cached, model_calls=1)
    return replace(whole, replies=(whole.replies[index],), usage=usage)
