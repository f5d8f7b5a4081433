"""The workflow that stands for a run. It holds none of the run's history, which is the journal's.

Runs that wait outlive an upgrade, so a change here must replay the histories of older versions.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError

from bethink.runtime.job import Extras, Job

WORKFLOW, ACTIVITY = "bethink.run", "bethink.drive"
SILENCE = timedelta(seconds=10)
"""After this long without a heartbeat, a worker is taken for dead."""
AHEAD = 1
"""The priority of a run that has begun, over those that have not."""

_RETRY = RetryPolicy(timedelta(seconds=1), 1.5, timedelta(seconds=10))


@dataclass(frozen=True)
class Answer:
    """A `Decision`, and the question that it is about, so that it never settles the next one."""

    kind: str
    text: str = ""
    args: dict[str, Any] | None = None
    question: str = ""
    """Its path. A signal from elsewhere may leave it out, for the one that is waiting."""
    extras: Extras | None = None
    """In place of those that the run was queued with."""


@dataclass(frozen=True)
class Order:
    id: str
    store: str
    """Its identity: a worker with another store would do the run's work a second time."""
    job: Job | None = None
    """None for a run that has begun."""
    agent: str = ""
    """The model and strategy that the worker must have, if any."""
    answer: Answer | None = None
    is_cancelled: bool = False
    inputs: str = ""
    """The key of its files and history in the store, if it has any."""
    extras: Extras | None = None


@dataclass(frozen=True)
class Outcome:
    status: str
    question: str = ""
    """The path of the one that it waits for."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._answers: list[Answer] = []
        self._question = ""
        self._is_cancelled = False

    @workflow.run
    async def run(self, order: Order) -> Outcome:
        with suppress(asyncio.CancelledError):  # Temporal's own way to cancel is as good as ours
            while not self._is_cancelled:
                outcome = await self._drive(order)
                if outcome and not outcome.question and not self._answers:
                    return outcome
                if outcome:
                    order, self._question = replace(order, job=None), outcome.question
                await workflow.wait_condition(lambda: bool(self._answers) or self._is_cancelled)
        return await _activity(replace(order, is_cancelled=True))

    @workflow.signal
    def decide(self, answer: Answer) -> None:
        if question := answer.question or self._question:
            self._answers.append(replace(answer, question=question))

    @workflow.signal
    def cancel(self) -> None:
        self._is_cancelled = True

    async def _drive(self, order: Order) -> Outcome | None:
        """None if it was cancelled. The activity has stopped by then, at a point that is safe."""
        answer, self._question = self._answers.pop(0) if self._answers else None, ""
        driving = _activity(replace(order, answer=answer))
        try:
            await workflow.wait_condition(lambda: driving.done() or self._is_cancelled)
        except asyncio.CancelledError:
            self._is_cancelled = True
        if not self._is_cancelled:
            return await driving
        driving.cancel()
        with suppress(ActivityError, asyncio.CancelledError):
            await driving
        return None


def _activity(order: Order) -> "workflow.ActivityHandle[Outcome]":
    return workflow.start_activity(
        ACTIVITY,
        order,
        result_type=Outcome,
        start_to_close_timeout=timedelta(days=365),
        heartbeat_timeout=SILENCE,
        retry_policy=_RETRY,
        priority=Priority(AHEAD if order.is_cancelled or not order.job else None),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
