"""The activity that drives a run on one worker, until it ends, waits or must be handed over."""

import asyncio
import logging
import math
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.activity.v1 import ActivityOptions
from temporalio.api.common.v1 import Priority, WorkflowExecution
from temporalio.api.workflowservice.v1 import UpdateActivityOptionsRequest
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from bethink.agent import Agent
from bethink.cluster import inputs
from bethink.cluster.workflow import ACTIVITY, AHEAD, Order, Outcome
from bethink.core.errors import DecisionError, SetupError, StoreError
from bethink.core.events import Decision, Ended, Event
from bethink.core.stop import StopRun
from bethink.journal.postgres import PostgresJournal
from bethink.runner.config import extended
from bethink.runner.memory import deferring_credit
from bethink.runtime.approvals import open_questions
from bethink.runtime.budget import Budget, Limits, Spending
from bethink.runtime.job import Extras, Job
from bethink.runtime.result import Result
from bethink.runtime.scope import current, spending_from

HEARTBEAT = timedelta(seconds=2)
CANCELLED = "it was cancelled"

_TRIES = 5  # at a run that cannot be driven, for a cause other than the store
_POLL = 0.2  # seconds

log = logging.getLogger("bethink")


class _Handover(BaseException):
    """Unwinds a run between two effects, and leaves it unfinished. No tool's handler catches it."""


class RateLimiter:
    """Spaces a worker's model calls evenly. An agent inside a tool may ask from another thread."""

    def __init__(self, calls_per_minute: float | None) -> None:
        self._gap = 60 / calls_per_minute if calls_per_minute else 0
        self._last, self._lock = -math.inf, threading.Lock()

    def next_turn(self) -> float:
        with self._lock:
            self._last = max(time.monotonic(), self._last + self._gap)
            return self._last


@dataclass(frozen=True)
class WorkerContext:
    """What all of a worker's runs share."""

    agent: Agent
    journal: PostgresJournal
    rate_limiter: RateLimiter
    deps: Any
    closing: threading.Event = field(default_factory=threading.Event)

    @activity.defn(name=ACTIVITY)
    async def drive(self, order: Order) -> Outcome:
        attempt, run = activity.info().attempt, _RunAttempt(self, order)
        try:
            return await run.drive(attempt > 1 or order.is_cancelled)
        except _Handover:
            if run.is_revoked:
                raise asyncio.CancelledError from None
            at_once = timedelta(milliseconds=10)
            raise ApplicationError("its worker is stopping", next_retry_delay=at_once) from None
        except Exception as error:
            log.warning("run %r, try %d: %s", order.id, attempt, error)
            is_final = attempt >= _TRIES and not isinstance(error, StoreError | RPCError)
            kind = type(error).__name__
            raise ApplicationError(str(error), type=kind, non_retryable=is_final) from None


def describe(agent: Agent) -> str:
    return f"{agent.config.model.name} with {agent.config.strategy_name}"


def _is_superseded(last: Event) -> bool:
    return isinstance(last, Ended) and last.cause == "superseded"


async def _raise_priority() -> None:
    """Or its next try would wait behind the whole queue, as it does on a server that refuses."""
    info, client = activity.info(), activity.client()
    request = UpdateActivityOptionsRequest(
        namespace=client.namespace,
        execution=WorkflowExecution(
            workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or ""
        ),
        id=info.activity_id,
        activity_options=ActivityOptions(priority=Priority(priority_key=AHEAD)),
    )
    request.update_mask.paths.append("priority")
    with suppress(RPCError):
        await client.workflow_service.update_activity_options(request, timeout=HEARTBEAT)


async def _confirm_task() -> None:
    """Raises if Temporal has given up on it, as on one that came while the worker was frozen."""
    task = activity.client().get_async_activity_handle(task_token=activity.info().task_token)
    with suppress(AsyncActivityCancelledError):  # the usual heartbeat brings that news too
        await task.heartbeat()


@dataclass
class _RunAttempt:
    worker: WorkerContext
    order: Order
    is_revoked: bool = False
    """Temporal has cancelled it, or has given the run to another worker."""

    async def drive(self, takes_over: bool) -> Outcome:
        """The work is never cancelled outright: an external call that is cut off is in doubt."""
        journal = self.worker.journal
        if takes_over:
            await _confirm_task()
            journal = journal.taking_over()
        else:
            await _raise_priority()
        with spending_from(Budget(Limits(), admit=self._admit)):
            work = asyncio.create_task(self._work(self._agent(journal)))
        while not work.done():
            activity.heartbeat()
            try:
                await asyncio.wait([work], timeout=HEARTBEAT.total_seconds())
            except asyncio.CancelledError:
                if (why := activity.cancellation_details()) and why.worker_shutdown:
                    work.cancel()  # the time to drain is up
                    raise _Handover from None
                self.is_revoked = True
        return work.result()

    def _agent(self, journal: PostgresJournal) -> Agent:
        order, agent = self.order, self.worker.agent
        extras = (order.answer and order.answer.extras) or order.extras or Extras()
        return agent.replace(store=journal, **extended(agent.config, extras))

    async def _work(self, agent: Agent) -> Outcome:
        order, deps = self.order, self.worker.deps
        if order.store != await self.worker.journal.identity():
            raise SetupError(
                f"it was submitted with another store than the worker's, {agent.config.store}"
            )
        if order.agent not in ("", describe(agent)):
            raise SetupError(f"the workers have another agent: {describe(agent)}")
        with deferring_credit() if order.agent else nullcontext():  # an eval grades it elsewhere
            result = await self._go(agent)
        while order.is_cancelled and result.status == "waiting" and result.question:
            denial = Decision.deny("The run was cancelled.")
            result = await agent.aresume(order.id, denial, about=result.question.id, deps=deps)
        if result.status not in ("waiting", "in_doubt"):
            return Outcome(result.status)
        return Outcome(
            result.status, next(iter(open_questions(await agent.config.store.read(order.id))), "")
        )

    async def _go(self, agent: Agent) -> Result:
        order, deps = self.order, self.worker.deps
        if order.job and not order.answer:
            return await self._start(agent, order.job)
        if answer := order.answer:
            kind: Any = answer.kind
            try:
                decision = Decision(kind, answer.text, answer.args)
                return await agent.aresume(order.id, decision, about=answer.question, deps=deps)
            except DecisionError as error:
                log.warning("run %r takes no such decision: %s", order.id, error)
        return await agent.aresume(order.id, deps=deps)

    async def _start(self, agent: Agent, job: Job) -> Result:
        order, journal = self.order, self.worker.journal
        given = await inputs.load(journal, order.id, order.inputs) if order.inputs else {}
        result = await agent.arun(**vars(job), id=order.id, deps=self.worker.deps, **given)
        if order.inputs:
            await inputs.drop(journal, order.inputs)
        if job.after and _is_superseded((await journal.read(job.after))[-1].event):
            with suppress(RPCError):  # it has no workflow that waits
                await activity.client().get_workflow_handle(job.after).signal("cancel")
        return result

    async def _admit(self, what: Spending) -> None:
        """Asked before each call. An agent that a user's tool runs is part of that tool's call."""
        run = current()
        can_stop = run.id == self.order.id or run.started.parent is not None
        if can_stop and self.order.is_cancelled:
            raise StopRun("failed", CANCELLED, cause="cancelled")
        turn = self.worker.rate_limiter.next_turn() if what == "model" else 0
        while not (can_stop and (self.is_revoked or self.worker.closing.is_set())):
            if (left := turn - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(left, _POLL))
        raise _Handover
