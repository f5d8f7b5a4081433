"""Running an agent on many machines. Temporal hands runs to workers, and PostgreSQL keeps them."""

import asyncio
import json
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import Any, TypedDict, Unpack

from bethink.core.settings import missing_extra

if not all(map(find_spec, ("temporalio", "psycopg", "psycopg_pool"))):
    raise missing_extra("cluster", "a cluster")

from bethink.agent import Agent
from bethink.cluster import inputs, service
from bethink.cluster.activity import RateLimiter, WorkerContext, describe
from bethink.cluster.workflow import Answer, Order
from bethink.core import checks
from bethink.core.errors import ClusterError, SetupError
from bethink.core.events import Decision, Ended
from bethink.core.messages import Json, new_id
from bethink.core.settings import setting
from bethink.core.threads import in_thread
from bethink.journal import open_journal
from bethink.journal.postgres import PostgresJournal
from bethink.models.local.model import LocalModel
from bethink.runner.attachments import Attachment
from bethink.runtime import approvals
from bethink.runtime.blocking import wait_for
from bethink.runtime.job import Extras, Job, World
from bethink.runtime.result import Result, result_of
from bethink.store import QUEUE, checked_id, recorded
from bethink.tools.define import from_definition

__all__ = ["Cluster", "ClusterError"]

_LONGEST_TASK = 100_000  # characters; it travels through Temporal, which limits a payload


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `Cluster.asubmit`."""

    id: str | None
    after: str | None
    world: World
    files: Iterable[Attachment]
    history: inputs.History
    metadata: Mapping[str, Json] | None
    instructions: str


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

    store: PostgresJournal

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
        self.store, self._client, self._where = journal, client, (address, namespace)

    def submit(self, task: str, **options: Unpack[RunOptions]) -> str:
        """Queue a run, and give its id. As with `Agent.run`, the same id again is the same run."""
        return wait_for(self.asubmit(task, **options))

    async def asubmit(
        self,
        task: str,
        *,
        id: str | None = None,
        after: str | None = None,
        world: World = None,
        files: Iterable[Attachment] = (),
        history: inputs.History = None,
        metadata: Mapping[str, Json] | None = None,
        instructions: str = "",
    ) -> str:
        """`metadata` and `instructions` are added to those of the workers' agent."""
        id, job = new_id() if id is None else checked_id(id), Job.checked(task, after, world)
        order = replace(
            await self._order(id), job=job, extras=Extras.checked(metadata, instructions)
        )
        data = await in_thread(inputs.packed, job, files, history) if files or history else ""
        return await self._submit(order, job, data)

    async def _submit(self, order: Order, job: Job, data: str = "") -> str:
        id, temporal = order.id, await self._service()
        if (
            len(job.task) + len(json.dumps([job.world, asdict(order.extras or Extras())]))
            > _LONGEST_TASK
        ):
            raise SetupError(
                f"a task for a cluster has {_LONGEST_TASK:,} characters at most, with its world, "
                "metadata and instructions"
            )
        if entries := await self.store.read(id):
            job.check_same(id, entries)
            if result_of(id, entries).status == "done":
                return id
        elif job.after:
            is_done = result_of(job.after, await recorded(self.store, job.after)).status == "done"
            if not is_done and await temporal.is_busy(job.after):
                raise SetupError(f"run {job.after!r} is under way: wait for it, or cancel it")
        order = replace(order, inputs=await inputs.keep(self.store, id, data) if data else "")
        if not await temporal.start(order):
            is_deleted = await temporal.is_idle(id) and not await self.store.read(id)
            await (temporal.start_over(order) if is_deleted else temporal.check_same(order))
        return id

    async def _run_as(self, agent: Agent, task: str, id: str) -> Result:
        """An eval's record names its agent, so the workers' must be the same."""
        job = Job.checked(task, None, None)
        await self._submit(replace(await self._order(id), job=job, agent=describe(agent)), job)
        return await self.aresult(id)

    def result(self, id: str, *, timeout: float | None = None) -> Result:
        """Until the run has ended, or needs a person. Raises TimeoutError, and the run goes on."""
        return wait_for(self.aresult(id, timeout=timeout))

    async def aresult(self, id: str, *, timeout: float | None = None) -> Result:
        checks.validate(checks.Positive | None, timeout=timeout)
        async with asyncio.timeout(timeout):
            await (await self._service()).rested(checked_id(id))
        return result_of(id, await recorded(self.store, id))

    def run(self, task: str, **options: Unpack[RunOptions]) -> Result:
        """Submit it, and wait."""
        return wait_for(self.arun(task, **options))

    async def arun(self, task: str, **options: Unpack[RunOptions]) -> Result:
        return await self.aresult(await self.asubmit(task, **options))

    def resume(
        self,
        id: str,
        decision: Decision | None = None,
        *,
        about: str | None = None,
        metadata: Mapping[str, Json] | None = None,
        instructions: str = "",
    ) -> None:
        """Queue a run that has stopped. The arguments are as for `Agent.resume` and `submit`."""
        wait_for(
            self.aresume(id, decision, about=about, metadata=metadata, instructions=instructions)
        )

    async def aresume(
        self,
        id: str,
        decision: Decision | None = None,
        *,
        about: str | None = None,
        metadata: Mapping[str, Json] | None = None,
        instructions: str = "",
    ) -> None:
        extras = Extras.checked(metadata, instructions) if metadata or instructions else None
        entries, order = (
            await recorded(self.store, id),
            replace(await self._order(id), extras=extras),
        )
        temporal, last = await self._service(), entries[-1].event
        await temporal.check_store(order)
        if decision is None:
            await temporal.start(order)
        elif not isinstance(last, Ended):  # a call that is under way would look like a doubt
            raise SetupError(f"run {id!r} is under way, so there is nothing to decide yet")
        else:
            tools = map(from_definition, last.tools)
            path, decision = approvals.checked(decision, entries, tools, about)
            answer = Answer(**vars(decision), question=path, extras=extras)
            await temporal.signal(order, "decide", answer)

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
        deps: Any = None,
    ) -> None:
        """Be a worker, until SIGTERM or Ctrl-C. The agent's own store is not used.

        Args:
            concurrency: Runs at once. By default 50, or 2 with the embedded model.
            calls_per_minute: To models, by all of this worker's runs.
            drain_seconds: How long the calls that are under way at the signal may take.
            deps: For the tools' `context.deps`, in all of this worker's runs.
        """
        with _until_signalled() as stop:
            wait_for(self._work(agent, concurrency, calls_per_minute, drain_seconds, deps, stop))

    async def awork(
        self,
        agent: Agent,
        *,
        concurrency: int | None = None,
        calls_per_minute: float | None = None,
        drain_seconds: float = 120,
        deps: Any = None,
    ) -> None:
        """As `work`, until it is cancelled."""
        await self._work(
            agent, concurrency, calls_per_minute, drain_seconds, deps, threading.Event()
        )

    async def _work(
        self,
        agent: Agent,
        at_once: int | None,
        rate: float | None,
        drain: float,
        deps: Any,
        stop: threading.Event,
    ) -> None:
        checks.validate(Agent, agent=agent)
        checks.validate(checks.Count | None, concurrency=at_once)
        checks.validate(checks.Positive | None, calls_per_minute=rate, drain_seconds=drain)
        agent = agent.replace(metadata={**agent.config.metadata, QUEUE: self.queue})
        await agent.prepare()  # a worker that could drive no run must not take any
        await self.store.identity()
        at_once = at_once or (2 if isinstance(agent.config.model, LocalModel) else 50)
        worker = WorkerContext(agent, self.store, RateLimiter(rate), deps)
        async with (await self._service()).working(worker, at_once, drain):
            while not stop.is_set():
                await asyncio.sleep(0.1)

    async def _order(self, run_id: str) -> Order:
        return Order(run_id, await self.store.identity())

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
