"""Where the server's runs are executed: in this process, or by a cluster's workers."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from bethink import Agent, Decision, Result, SetupError, Stream
from bethink.runner.config import extended
from bethink.runtime.job import Extras
from bethink.runtime.stream import Put
from bethink.serve.tasks import POLL_SECONDS, Work

if TYPE_CHECKING:
    from bethink.cluster import Cluster


@dataclass(frozen=True)
class Local:
    agent: Agent
    deps: Any

    def start(self, id: str, task: str, extras: Extras, stream: bool, **inputs: Any) -> Work:
        agent = self.agent.replace(**extended(self.agent.config, extras))
        run = agent.stream if stream else agent.arun
        return lambda: run(task, id=id, deps=self.deps, **inputs)

    def resume(
        self, id: str, extras: Extras, stream: bool, decision: Decision | None, about: str | None
    ) -> Work:
        agent = self.agent.replace(**extended(self.agent.config, extras))
        resume = agent.stream_resume if stream else agent.aresume
        return lambda: resume(id, decision, about=about, deps=self.deps)

    async def cancel(self, id: str) -> None:
        await self.agent.acancel(id)


@dataclass(frozen=True)
class Remote:
    """Its work only follows a run. To interrupt that, as a shutdown does, leaves the run going."""

    agent: Agent
    cluster: "Cluster"

    def start(self, id: str, task: str, extras: Extras, stream: bool, **inputs: Any) -> Work:
        submit = partial(self.cluster.asubmit, task, id=id, **vars(extras), **inputs)
        return self._work(id, submit, stream)

    def resume(
        self, id: str, extras: Extras, stream: bool, decision: Decision | None, about: str | None
    ) -> Work:
        resume = partial(self.cluster.aresume, id, decision, about=about, **vars(extras))
        return self._work(id, resume, stream)

    async def cancel(self, id: str) -> None:
        try:
            await self.cluster.acancel(id)
        except SetupError:  # it has no workflow, so no worker has it
            await self.agent.acancel(id)
        else:
            await self.cluster.aresult(id)

    def _work(self, id: str, queue: Callable[[], Awaitable[object]], stream: bool) -> Work:
        async def run() -> Result:
            await queue()
            return await self.cluster.aresult(id)

        async def follow(put: Put) -> Result:
            sent, ended = len(await self.cluster.store.read(id)), False
            running = asyncio.create_task(run())
            try:
                while not ended:
                    ended = bool((await asyncio.wait([running], timeout=POLL_SECONDS))[0])
                    for entry in (await self.cluster.store.read(id))[sent:]:
                        put(entry.event)
                        sent += 1
                return running.result()
            finally:
                running.cancel()

        return partial(Stream, id, follow) if stream else run
