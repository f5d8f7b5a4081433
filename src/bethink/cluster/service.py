"""Talking to Temporal: connecting, starting and signalling workflows, and polling for work."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
)
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from bethink.cluster.activity import HEARTBEAT, WorkerContext
from bethink.cluster.workflow import WORKFLOW, Order, RunWorkflow
from bethink.core.errors import ClusterError, SetupError
from bethink.core.messages import digest
from bethink.core.settings import dotenv, is_from_dotenv

_LOOK = 1.0  # seconds between two looks at whether a run has come to wait
_CONNECTING = 15


@dataclass(frozen=True)
class Service:
    client: Client
    queue: str

    async def start(self, order: Order) -> bool:
        """False if its workflow is open already."""
        with _errors(), suppress(WorkflowAlreadyStartedError):
            await self._start(order)
            return True
        return False

    async def start_over(self, order: Order) -> None:
        with _errors():
            await self._start(order, id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING)

    async def signal(self, order: Order, name: str, *arguments: object) -> None:
        """With a new workflow for a run that has none open, such as one from another store."""
        with _errors():
            await self._start(order, start_signal=name, start_signal_args=arguments)

    async def check_store(self, order: Order) -> WorkflowExecutionDescription | None:
        """Its open workflow, if it has one. A copy of a run must not reach the original's."""
        state = await self._open(order.id)
        if state and (await state.memo()).get("store") != order.store:
            raise SetupError(
                f"the workflow {order.id!r} is open for another store: use another namespace"
            )
        return state

    async def check_same(self, order: Order) -> None:
        if state := await self.check_store(order):
            if (await state.memo())["task"] not in (None, _memo(order)["task"]):
                raise SetupError(f"run {order.id!r} exists, for another task")
            if state.task_queue != self.queue:
                raise SetupError(f"run {order.id!r} is already on the queue {state.task_queue}")

    async def is_idle(self, run_id: str) -> bool:
        return bool((state := await self._open(run_id)) and not _has_work(state))

    async def is_busy(self, run_id: str) -> bool:
        return bool((state := await self._open(run_id)) and _has_work(state))

    async def rested(self, run_id: str) -> None:
        """Returns once the run has ended, or waits for a person."""
        ended = asyncio.create_task(self.client.get_workflow_handle(run_id).result())
        try:
            with _errors():
                while not (await asyncio.wait([ended], timeout=_LOOK))[0]:
                    if await self.is_idle(run_id):
                        return
                await _unless_forgotten(ended)
        except WorkflowFailureError as error:
            raise ClusterError(f"run {run_id!r} cannot be driven: {_cause(error)}") from None
        finally:
            ended.cancel()

    async def has_workers(self) -> bool:
        """Temporal remembers one for some minutes after it has gone."""
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        with _errors():
            return bool((await self.client.workflow_service.describe_task_queue(request)).pollers)

    @asynccontextmanager
    async def working(
        self, context: WorkerContext, concurrency: int, drain: float
    ) -> AsyncIterator[None]:
        """On leaving it, the worker takes no more runs, and hands on those that it has."""
        await self.has_workers()  # a wrong namespace or key is found here
        worker = Worker(
            self.client,
            task_queue=self.queue,
            workflows=[RunWorkflow],
            activities=[context.drive],
            max_concurrent_activities=concurrency,
            # Each poll that a frozen worker has open swallows a try, until that times out.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            max_heartbeat_throttle_interval=HEARTBEAT,
            sticky_queue_schedule_to_start_timeout=HEARTBEAT,
            graceful_shutdown_timeout=timedelta(seconds=drain),
            disable_eager_activity_execution=True,  # or the quickest worker would take them all
        )
        async with worker:
            try:
                yield
            finally:
                context.closing.set()

    async def _start(self, order: Order, **options: Any) -> None:
        await self.client.start_workflow(
            WORKFLOW, order, id=order.id, task_queue=self.queue, memo=_memo(order), **options
        )

    async def _open(self, run_id: str) -> WorkflowExecutionDescription | None:
        with _errors():
            state = await _unless_forgotten(self.client.get_workflow_handle(run_id).describe())
        return state if state and state.status == WorkflowExecutionStatus.RUNNING else None


def _has_work(state: WorkflowExecutionDescription) -> bool:
    """A signal brings a workflow task with it, so one that has just been sent is not missed."""
    raw = state.raw_description
    return bool(raw.pending_activities or raw.HasField("pending_workflow_task"))


def _memo(order: Order) -> dict[str, str | None]:
    task = digest(asdict(order.job), *filter(None, [order.inputs])) if order.job else None
    return {"store": order.store, "task": task}


async def connect(address: str | None, namespace: str | None) -> Client:
    """By Temporal's own environment variables and profiles, but for what is given."""
    # A server that a folder's .env names gets no key from the environment or from a profile.
    untrusted = not address and is_from_dotenv("TEMPORAL_ADDRESS")
    found = dotenv() | {"TEMPORAL_CONFIG_FILE": None} | ({} if untrusted else dict(os.environ))
    kept = {k: v for k, v in found.items() if k.startswith("TEMPORAL_") and v}
    given = {"TEMPORAL_ADDRESS": address, "TEMPORAL_NAMESPACE": namespace}
    kept |= {name: value for name, value in given.items() if value}
    where = kept.get("TEMPORAL_ADDRESS", "localhost:7233")
    try:
        settings = ClientConfig.load_client_connect_config(
            disable_file=untrusted, override_env_vars=kept
        )
        where = settings.setdefault("target_host", where)
        return await asyncio.wait_for(Client.connect(**settings), _CONNECTING)
    except (RuntimeError, ValueError, OSError) as error:
        raise ClusterError(
            f"cannot connect to Temporal at {where}: {str(error) or 'it does not answer'}. "
            "Set TEMPORAL_ADDRESS, or start one with: temporal server start-dev"
        ) from None


async def _unless_forgotten(asking: Any) -> Any:
    """Temporal keeps a closed workflow for some days. The journal keeps the run."""
    try:
        return await asking
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return None


def _cause(error: BaseException) -> str:
    while error.__cause__ and not isinstance(error, ApplicationError):
        error = error.__cause__
    return getattr(error, "message", str(error))


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise ClusterError(f"Temporal answered {error.status.name}: {error.message}") from None
