"""Running an agent on many machines. Temporal hands runs to workers, and PostgreSQL keeps them."""

import asyncio
import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from bethink.core.settings import missing_extra

if not all(map(find_spec, ("temporalio", "psycopg", "psycopg_pool"))):
    raise missing_extra("cluster", "a cluster")

from bethink.agent import Agent
from bethink.cluster import service
from bethink.cluster.activity import RateLimiter, WorkerContext, describe
from bethink.cluster.workflow import Answer, Order
from bethink.core import checks
from bethink.core.errors import ClusterError, SetupError
from bethink.core.events import Decision, Ended
from bethink.core.messages import new_id
from bethink.core.settings import setting
from bethink.journal import open_journal
from bethink.journal.postgres import PostgresJournal
from bethink.models.local.model import LocalModel
from bethink.runtime import approvals
from bethink.runtime.blocking import wait_for
from bethink.runtime.job import Job, World
from bethink.runtime.result import Result, result_of
from bethink.store import QUEUE, checked_id, recorded
from bethink.tools.define import from_definition

__all__ = ["Cluster", "ClusterError"]

_LONGEST_TASK = 100_000  # characters; it travels through Temporal, which limits a payload


class Cluster:
    """The workers of one task queue. Each blocking method has an async one, as `asubmit`.

    Args:
        store: A PostgreSQL URL, the same for the workers and all who submit to them. By default
            `BETHINK_STORE`.
        queue: One for each agent. By default `TEMPORAL_TASK_QUEUE`, else "bethink".
        address, namespace: By default as Temporal's environment variables or profile have them,
            which is also where TLS and an API key are set.
        client: A `temporalio.client.Client` of your own, in place of those.
    """

    def __init__(
        self,
        store: str | None = None,
        *,
        queue: str | None = None,
        address: str | None = None,
        namespace: str | None = None,
        client: Any = None,
    ) -> None:
        if not isinstance(journal := open_journal(store), PostgresJournal):
            raise SetupError(f"a cluster needs a postgresql:// store, and not the file {journal}")
        self.queue = checks.name(
            "a queue's name", queue or setting("TEMPORAL_TASK_QUEUE") or "bethink"
        )
        self._journal, self._client, self._where = journal, client, (address, namespace)

    def submit(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> str:
        """Queue a run, and give its id. As with `Agent.run`, the same id again is the same run."""
        return wait_for(self.asubmit(task, id=id, after=after, world=world))

    async def asubmit(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> str:
        id = new_id() if id is None else checked_id(id)
        return await self._submit(id, Job.checked(task, after, world))

    async def _submit(self, id: str, job: Job, agent: str = "") -> str:
        if len(job.task) + len(json.dumps(job.world)) > _LONGEST_TASK:
            raise SetupError(
                f"a task for a cluster has {_LONGEST_TASK:,} characters at most, with its world"
            )
        if entries := await self._journal.read(id):
            job.check_same(id, entries)
            if result_of(id, entries).status == "done":
                return id
        elif job.after:
            await recorded(self._journal, job.after)
        order = Order(id, await self._journal.identity(), job, agent)
        temporal = await self._service()
        if not await temporal.start(order):
            is_deleted = await temporal.is_idle(id) and not await self._journal.read(id)
            await (temporal.start_over(order) if is_deleted else temporal.check_same(order))
        return id

    async def _run_as(self, agent: Agent, task: str, id: str) -> Result:
        """An eval's record names its agent, so the workers' must be the same."""
        await self._submit(id, Job.checked(task, None, None), describe(agent))
        return await self.aresult(id)

    def result(self, id: str, *, timeout: float | None = None) -> Result:
        """Until the run has ended, or needs a person. Raises TimeoutError, and the run goes on."""
        return wait_for(self.aresult(id, timeout=timeout))

    async def aresult(self, id: str, *, timeout: float | None = None) -> Result:
        checks.validate(checks.Positive | None, timeout=timeout)
        async with asyncio.timeout(timeout):
            await (await self._service()).rested(checked_id(id))
        return result_of(id, await recorded(self._journal, id))

    def run(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> Result:
        """Submit it, and wait."""
        return wait_for(self.arun(task, id=id, after=after, world=world))

    async def arun(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> Result:
        return await self.aresult(await self.asubmit(task, id=id, after=after, world=world))

    def resume(
        self, id: str, decision: Decision | None = None, *, about: str | None = None
    ) -> None:
        """Queue a run that has stopped. The arguments are as for `Agent.resume`."""
        wait_for(self.aresume(id, decision, about=about))

    async def aresume(
        self, id: str, decision: Decision | None = None, *, about: str | None = None
    ) -> None:
        entries, order = await recorded(self._journal, id), await self._order(id)
        temporal, last = await self._service(), entries[-1].event
        await temporal.check_store(order)
        if decision is None:
            await temporal.start(order)
        elif not isinstance(last, Ended):  # a call that is under way would look like a doubt
            raise SetupError(f"run {id!r} is under way, so there is nothing to decide yet")
        else:
            tools = map(from_definition, last.tools)
            path, decision = approvals.checked(decision, entries, tools, about)
            await temporal.signal(order, "decide", Answer(**vars(decision), question=path))

    def cancel(self, id: str) -> None:
        """It stops before its next call, and ends as failed. A call that is under way finishes."""
        wait_for(self.acancel(id))

    async def acancel(self, id: str) -> None:
        temporal, order = await self._service(), await self._order(checked_id(id))
        if not await temporal.check_store(order):
            raise SetupError(f"run {id!r} is not queued, under way or waiting in the cluster")
        await temporal.signal(order, "cancel")

    def work(
        self,
        agent: Agent,
        *,
        concurrency: int | None = None,
        calls_per_minute: float | None = None,
        drain_seconds: float = 120,
    ) -> None:
        """Be a worker, until SIGTERM or Ctrl-C. The agent's own store is not used.

        Args:
            concurrency: Runs at once. By default 50, or 2 with the embedded model.
            calls_per_minute: To models, by all of this worker's runs.
            drain_seconds: How long the calls that are under way at the signal may take.
        """
        with _until_signalled() as stop:
            wait_for(self._work(agent, concurrency, calls_per_minute, drain_seconds, stop))

    async def awork(
        self,
        agent: Agent,
        *,
        concurrency: int | None = None,
        calls_per_minute: float | None = None,
        drain_seconds: float = 120,
    ) -> None:
        """As `work`, until it is cancelled."""
        await self._work(agent, concurrency, calls_per_minute, drain_seconds, threading.Event())

    async def _work(
        self,
        agent: Agent,
        at_once: int | None,
        rate: float | None,
        drain: float,
        stop: threading.Event,
    ) -> None:
        checks.validate(Agent, agent=agent)
        checks.validate(checks.Count | None, concurrency=at_once)
        checks.validate(checks.Positive | None, calls_per_minute=rate, drain_seconds=drain)
        agent = agent.replace(metadata={**agent.config.metadata, QUEUE: self.queue})
        await agent.prepare()  # a worker that could drive no run must not take any
        await self._journal.identity()
        at_once = at_once or (2 if isinstance(agent.config.model, LocalModel) else 50)
        worker = WorkerContext(agent, self._journal, RateLimiter(rate))
        async with (await self._service()).working(worker, at_once, drain):
            while not stop.is_set():
                await asyncio.sleep(0.1)

    async def _order(self, run_id: str) -> Order:
        return Order(run_id, await self._journal.identity())

    async def _service(self) -> service.Service:
        self._client = self._client or await service.connect(*self._where)
        return service.Service(self._client, self.queue)


@contextmanager
def _until_signalled() -> Iterator[threading.Event]:
    """A second signal has its usual effect."""
    stop, is_main = threading.Event(), threading.current_thread() is threading.main_thread()
    usual = {one: signal.getsignal(one) for one in (signal.SIGTERM, signal.SIGINT) if is_main}

    def restore(*_: object) -> None:
        stop.set()
        for number, handler in usual.items():
            signal.signal(number, handler)

    for number in usual:
        signal.signal(number, restore)
    try:
        yield stop
    finally:
        restore()
