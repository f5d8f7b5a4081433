"""Running an agent over cases. Each is a run in the journal, so an eval resumes as a run does.

A run is graded as it ends, and only a row of the record is kept, in the store.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from bethink.agent import Agent
from bethink.core import checks
from bethink.core.errors import ModelError, SetupError, StoreError
from bethink.core.events import MODEL_FAILURES, Entry, Observed, Paused
from bethink.core.grades import Evaluating, Graded
from bethink.core.journal import Journal, Writer
from bethink.core.messages import digest, encodable
from bethink.core.model import Completion, Model, ModelInfo, Prompt
from bethink.core.text import shorten
from bethink.core.threads import in_thread
from bethink.evals import evaluation
from bethink.evals.cases import Case
from bethink.evals.evaluation import Evaluation
from bethink.evals.grading import GraderError, Suite, grade_run, with_metrics
from bethink.models.hosted.base import HostedModel
from bethink.runner.memory import deferring_credit
from bethink.runtime.budget import Budget, Limits
from bethink.runtime.result import Result, RunError, result_of
from bethink.runtime.scope import spending_from
from bethink.store import eval_record, runs_inside

_MAX_CONSECUTIVE_ERRORS = 3  # runs in a row in which the model or the marker failed, or a toolset
_HOSTED_CONCURRENCY, _CLUSTER_CONCURRENCY = 4, 100
_MAX_NAME = 80

log = logging.getLogger("bethink")


class Workers(Protocol):
    """A `Cluster`."""

    @property
    def _journal(self) -> Journal: ...

    async def _run_as(self, agent: Agent, task: str, id: str) -> Result: ...


@dataclass(frozen=True)
class Settings:
    repeat: int = 1
    concurrency: int | None = None
    limits: Limits = field(default_factory=Limits)
    on_graded: Callable[[Graded], None] | None = None
    cluster: Workers | None = None
    """The cluster's workers do the runs, which are graded here."""

    def __post_init__(self) -> None:
        checks.validate(checks.Few, repeat=self.repeat)
        checks.validate(
            checks.Count | None, concurrency=self.concurrency, total_tokens=self.limits.tokens
        )
        limits = self.limits
        checks.validate(
            checks.Positive | None, total_cost=limits.cost, total_seconds=limits.seconds
        )
        if self.cluster and limits != Limits():
            raise SetupError("a cluster keeps no limit on a whole eval: give its agent limits")


async def evaluate(agent: Agent, name: str, suite: Suite, settings: Settings) -> Evaluation:
    config, budget = agent.config, Budget(settings.limits)
    if len(checks.name("an eval's id", name)) > _MAX_NAME:
        raise SetupError(f"an eval's id has {_MAX_NAME} characters at most")
    about = (suite.source, config.model.name, config.strategy_name)
    header = Evaluating(*about, len(suite.cases), settings.repeat, suite.oracle)
    await _check_resumable(config.store, name, header, suite)
    with spending_from(budget):
        if not settings.cluster:
            await agent.prepare()  # validate the set-up before any case
        async with config.store.drive(eval_record(name)) as write:
            await write(Entry(header, time.time()))
            job = _EvalRun(agent, name, suite, settings, budget, write)
            is_hosted = isinstance(config.model, HostedModel)
            default = (
                _CLUSTER_CONCURRENCY
                if settings.cluster
                else _HOSTED_CONCURRENCY
                if is_hosted
                else 1
            )
            concurrency = settings.concurrency or default
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(min(concurrency, header.cases * header.repeat)):
                        workers.create_task(job.work())
            except BaseExceptionGroup as errors:
                raise errors.exceptions[0] from None
    return await evaluation.read(config.store, name)


async def _check_resumable(journal: Journal, name: str, now: Evaluating, suite: Suite) -> None:
    """Refuses to mix the runs of different agents or tasks under one id."""
    if not (was := dict(await evaluation.headers(journal)).get(name)):
        return
    if (was.model, was.strategy) != (now.model, now.strategy):
        raise SetupError(f"eval {name!r} is of {was.model} with {was.strategy}: give another id")
    tasks = {run.id: run.task for run in await journal.runs()}
    for case in suite.cases:
        if not case._problem and tasks.get(f"{name}/{case.id}", case.task) != case.task:
            raise SetupError(f"eval {name!r} has another task as case {case.id!r}: give another id")
    if any(f"{name}/{case.id}" in tasks for case in suite.cases):
        log.warning("resuming eval %r: its finished runs are kept, whatever has changed", name)


@dataclass
class _EvalRun:
    _agent: Agent
    _name: str
    _suite: Suite
    _settings: Settings
    _budget: Budget
    _write: Writer

    def __post_init__(self) -> None:
        self._pending, self._consecutive_errors = self._enumerate_runs(), 0

    async def work(self) -> None:
        """Workers share one iterator, so each run is taken once."""
        for place, case, number in self._pending:
            row = await self._row(place, case, number)
            if self._budget.ran_out and row.status in ("budget", "error"):
                return  # the eval's budget stopped it, so leave it to be resumed
            await self._write(Entry(row, time.time()))
            if self._settings.on_graded:
                self._settings.on_graded(row)

    def _enumerate_runs(self) -> Iterator[tuple[int, Case, int]]:
        repeat = self._settings.repeat
        for index, case in enumerate(self._suite.cases):
            yield from ((index * repeat + number, case, number) for number in range(repeat))

    async def _row(self, place: int, case: Case, number: int) -> Graded:
        run_id = "/".join([self._name, *[f"#{number + 1}"] * bool(number), case.id])
        about = {"expected": case.expected, "group": case.group, "digest": digest(case.task)}
        row = Graded(place, case.id, run_id, shorten(case.task, 200), "error", **about)
        if case._problem:
            return replace(row, error=case._problem)
        try:
            with deferring_credit() as credits:
                result = await self._run(case, run_id, is_repeat=number > 0)
            row, specialist_runs = (
                with_metrics(row, result),
                await self._specialist_runs(case, result),
            )
            row = await in_thread(grade_run, self._suite, case, result, specialist_runs, row)
            for credit in credits:
                await credit(row.passed)
        except StoreError:
            raise
        except Exception as error:
            row = replace(row, status="error", error=_describe(error))
            is_a_bug = isinstance(error, GraderError) and not isinstance(error.__cause__, RunError)
            self._track_outage("" if is_a_bug else row.error)
        else:
            self._track_outage(result.reason if result.cause in MODEL_FAILURES else "")
        return row

    async def _specialist_runs(self, case: Case, result: Result) -> list[Result]:
        """A call that is forbidden may be made by a specialist."""
        delegated = (e.steps for e in result.trace if isinstance(e, Observed | Paused))
        if not (case.forbidden and any(delegated)):
            return []
        found = await runs_inside(self._agent.config.store, [result.id])
        return [result_of(id, entries) for id, entries in found.items()]

    async def _run(self, case: Case, run_id: str, *, is_repeat: bool) -> Result:
        """A run that used up its tries is not resumed: that would give it more than the others."""
        agent = self._suite.agent_for(self._agent, case)
        if entries := await agent.config.store.read(run_id):
            result = result_of(run_id, entries)
            if result.task == case.task and result.status == "failed" and result.best_effort:
                return result
        if cluster := self._settings.cluster:
            return await cluster._run_as(agent, case.task, run_id)
        if is_repeat and (await agent.prepare()).grammar:
            agent = agent.replace(model=_Sampling(agent.config.model))
        return await agent.arun(case.task, id=run_id)

    def _track_outage(self, outage: str) -> None:
        """Stops the eval in an outage, since a score of 0 would say nothing about the agent."""
        self._consecutive_errors = (
            self._consecutive_errors + 1 if outage and not self._budget.ran_out else 0
        )
        if self._consecutive_errors == min(
            _MAX_CONSECUTIVE_ERRORS, len(self._suite.cases) * self._settings.repeat
        ):
            raise ModelError(f"eval {self._name} stopped, and can be resumed: {outage}")


def _describe(error: Exception) -> str:
    is_ours = type(error).__module__.startswith("bethink")
    return encodable(shorten(str(error) if is_ours else repr(error), 500))


@dataclass(frozen=True)
class _Sampling:
    """The embedded model gives its likeliest reply, which would make every repeat the same."""

    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    async def prepare(self) -> ModelInfo:
        return await self.model.prepare()

    async def complete(self, prompt: Prompt) -> Completion:
        return await self.model.complete(replace(prompt, varied=True))
