"""Running an agent over cases. Each is a run in the journal, so an eval resumes as a run does.

A run is graded as it ends, and only a row of the record is kept, in the store.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from bethink.agent import Agent
from bethink.core import checks
from bethink.core.errors import ModelError, SetupError, StoreError
from bethink.core.events import MODEL_FAILURES, Called, Entry, Observed, Paused, Recorded
from bethink.core.grades import Evaluating, Graded
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Json, encodable
from bethink.core.model import Completion, Model, ModelInfo, Prompt
from bethink.core.text import shorten
from bethink.core.threads import in_thread
from bethink.evals import dependencies, evaluation
from bethink.evals.cases import Case, digest_of, setting_of
from bethink.evals.evaluation import Evaluation
from bethink.evals.grading import GraderError, Suite, grade_run, with_metrics
from bethink.evals.playing import Played, Player
from bethink.evals.simulated_user import SimulatedUser
from bethink.evals.turns import joined, turns_from
from bethink.models.hosted.base import HostedModel
from bethink.runner.memory import deferring_credit
from bethink.runtime.budget import Budget, Limits
from bethink.runtime.result import Result, RunError, result_of
from bethink.runtime.scope import enclosing_budget, spending_from
from bethink.store import eval_record, runs_inside

_MAX_CONSECUTIVE_ERRORS = 3  # runs in a row in which the model or the marker failed, or a toolset
_HOSTED_CONCURRENCY, _CLUSTER_CONCURRENCY = 4, 100
_MAX_NAME = 80

log = logging.getLogger("bethink")


class Workers(Protocol):
    """A `Cluster`."""

    @property
    def store(self) -> Journal: ...

    async def _run_as(self, agent: Agent, task: str, id: str) -> Result: ...


@dataclass(frozen=True)
class Settings:
    repeat: int = 1
    concurrency: int | None = None
    limits: Limits = field(default_factory=Limits)
    on_graded: Callable[[Graded], None] | None = None
    cluster: Workers | None = None
    """The cluster's workers do the runs, which are graded here."""
    deps: Any = None
    """For the cases that have none."""
    snapshot: dependencies.Snapshot | None = None
    user_model: Model | None = None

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
    config, budget = agent.config, Budget(settings.limits, enclosing_budget())
    if len(checks.name("an eval's id", name)) > _MAX_NAME:
        raise SetupError(f"an eval's id has {_MAX_NAME} characters at most")
    about = (suite.source, config.model.name, config.strategy_name)
    header = Evaluating(*about, len(suite.cases), settings.repeat, suite.oracle)
    await _check_resumable(config.store, name, header, suite)
    _check_cases(suite, settings)
    with spending_from(budget):
        if not settings.cluster:
            await agent.prepare()  # validate the set-up before any case
        async with config.store.drive(eval_record(name)) as write:
            await write(Entry(header, time.time()))
            events = (entry.event for entry in await config.store.read(eval_record(name)))
            endings = {one.name: one.value for one in events if isinstance(one, Recorded)}
            job = _EvalRun(agent, name, suite, settings, budget, write, endings)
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


def _check_cases(suite: Suite, settings: Settings) -> None:
    shared = Counter[int]()
    for case in suite.cases:
        deps = settings.deps if case.deps is None else case.deps
        if settings.cluster and (setting_of(case) or deps is not None):
            raise SetupError(f"a cluster evaluates plain tasks, and case {case.id!r} has a setting")
        if case.end_state and deps is not None and not dependencies.is_per_run(deps):
            shared[id(deps)] += settings.repeat
    if max(shared.values(), default=0) > 1:
        raise SetupError("runs that share deps have no end state of their own: give a function")


async def _check_resumable(journal: Journal, name: str, now: Evaluating, suite: Suite) -> None:
    """Refuses to mix the runs of different agents or tasks under one id."""
    if not (was := dict(await evaluation.headers(journal)).get(name)):
        return
    if (was.model, was.strategy) != (now.model, now.strategy):
        raise SetupError(f"eval {name!r} is of {was.model} with {was.strategy}: give another id")
    tasks = {run.id: run.task for run in await journal.runs()}
    rows = (await evaluation.read(journal, name)).items
    digests = {row.case: row.digest for row in rows if row.run in tasks and row.digest}
    for case in (case for case in suite.cases if not case._problem):
        is_same = digests.get(case.id) in (None, digest_of(case))
        if not is_same or tasks.get(f"{name}/{case.id}", case.task) != case.task:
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
    _endings: dict[str, Json]
    """By run id, how each finished case with `deps` ended, since `deps` are not stored."""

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
        about = {"expected": case.expected, "group": case.group, "digest": digest_of(case)}
        row = Graded(place, case.id, run_id, shorten(case.task, 200), "error", **about)
        if case._problem:
            return replace(row, error=case._problem)
        try:
            with deferring_credit() as credits:
                played = await self._play(case, run_id, is_repeat=number > 0)
            result, ids = joined(played.turns), tuple(turn.id for turn in played.turns)
            row = with_metrics(replace(row, run=ids[-1], turns=ids if ids[1:] else ()), result)
            specialist_runs = await self._specialist_runs(case, result, ids)
            turns = played.graded_turns
            row = await in_thread(grade_run, self._suite, case, turns, specialist_runs, row)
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

    async def _specialist_runs(
        self, case: Case, result: Result, ids: tuple[str, ...]
    ) -> list[Result]:
        """A call that is forbidden may be made by a specialist."""
        delegated = (e.steps for e in result.trace if isinstance(e, Observed | Paused))
        if not (case.forbidden and any(delegated)):
            return []
        found = await runs_inside(self._agent.config.store, list(ids))
        return [result_of(id, entries) for id, entries in found.items()]

    async def _play(self, case: Case, run_id: str, *, is_repeat: bool) -> Played:
        agent, settings = self._suite.agent_for(self._agent, case), self._settings
        journal = agent.config.store
        if settings.cluster:
            stored = await turns_from(journal, run_id)
            if stored and stored[0].status == "failed" and stored[0].best_effort:
                return Played(stored)  # it has used up its tries
            return Played([await settings.cluster._run_as(agent, case.task, run_id)])
        if ending := self._endings.get(run_id):
            turns = await turns_from(journal, ending["first"])
            if turns:  # unless they have been deleted
                return Played(turns, ending["is_endless"], ending["state"])
        model = settings.user_model or agent.config.model
        user = SimulatedUser(model, journal, case.simulated_user) if case.simulated_user else None
        if is_repeat and (await agent.prepare()).grammar:
            agent = agent.replace(model=_Sampling(agent.config.model))
        given = settings.deps if case.deps is None else case.deps
        first = await _unspoiled(journal, run_id) if dependencies.is_per_run(given) else run_id
        if first != run_id:
            log.warning("%s starts again as %s, since its deps were lost", run_id, first)
        deps = await dependencies.make(given)
        played = await Player(agent, case, first, deps, user).play()
        if deps is None:
            return played
        state = await dependencies.state_of(deps, settings.snapshot, case.end_state.keys())
        played, last = replace(played, state=state), played.turns[-1]
        is_cut = last.cause in MODEL_FAILURES or (last.status == "budget" and self._budget.ran_out)
        if not is_cut and (state or dependencies.is_per_run(given)):
            ending = {"first": first, "is_endless": played.is_endless, "state": played.state}
            await self._write(Entry(Recorded(run_id, ending), time.time()))
        return played

    def _track_outage(self, outage: str) -> None:
        """Stops the eval in an outage, since a score of 0 would say nothing about the agent."""
        self._consecutive_errors = (
            self._consecutive_errors + 1 if outage and not self._budget.ran_out else 0
        )
        if self._consecutive_errors == min(
            _MAX_CONSECUTIVE_ERRORS, len(self._suite.cases) * self._settings.repeat
        ):
            raise ModelError(f"eval {self._name} stopped, and can be resumed: {outage}")


async def _unspoiled(journal: Journal, run_id: str) -> str:
    """A conversation that had changed its own `deps` cannot go on with new ones, so it restarts."""
    first, attempt = run_id, 1
    while any(
        isinstance(event, Called) and event.effect != "read"
        for turn in await turns_from(journal, first)
        for event in turn.trace
    ):
        attempt += 1
        first = f"{run_id}/try-{attempt}"
    return first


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
