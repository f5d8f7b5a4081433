"""Starting, resuming, forking and replaying a run."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from bethink.core import chat_format, threads
from bethink.core.errors import SetupError
from bethink.core.events import Cause, Decision, Entry, Nested, Resumed, Started
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Call, Json
from bethink.core.model import DeltaCallback, ModelInfo
from bethink.core.tool import Tool
from bethink.judges.shape import Shape
from bethink.runner import closing
from bethink.runner.attachments import Attachment, attach
from bethink.runner.config import AgentConfig
from bethink.runner.execution import Execution
from bethink.runner.models import Clients, RunModels
from bethink.runtime import approvals, conversation
from bethink.runtime.budget import Budget
from bethink.runtime.concurrency import ConcurrencyLimit
from bethink.runtime.contents import Contents, given_in
from bethink.runtime.conversation import Conversation
from bethink.runtime.driving import driving
from bethink.runtime.fork import external_calls, forked
from bethink.runtime.job import Job
from bethink.runtime.log import Listener, Log, imported_calls, started_of
from bethink.runtime.result import Result, result_of, spent
from bethink.runtime.scope import RunScope, enclosing_budget
from bethink.store import recorded, runs_inside
from bethink.tools.define import gather_tools


@dataclass(frozen=True)
class Inputs:
    """What a run starts from, beside its job."""

    files: Iterable[Attachment] = ()
    history: Sequence[Mapping[str, Json]] | None = None
    parent: str | None = None


_NO_INPUTS = Inputs()


@dataclass(frozen=True)
class Runner:
    config: AgentConfig
    journal: Journal
    shape: Shape | None
    clients: Clients = field(default_factory=Clients)
    listener: Listener | None = None
    on_delta: DeltaCallback | None = None
    stream: Callable[[Nested], None] | None = None
    deps: Any = None
    caller: RunScope | None = None
    """Of a specialist: the call that it is working for."""
    name: str = ""

    async def start(self, run_id: str, job: Job, inputs: Inputs = _NO_INPUTS) -> Result:
        """An id that is already there is resumed, so a job that is retried does its work once."""
        history = chat_format.read(inputs.history or ())
        if history and job.after:
            raise SetupError("give history or after, but not both: after has a history of its own")
        message = await threads.in_thread(attach, job.task, inputs.files) if inputs.files else None
        if entries := await self.journal.read(run_id):
            job.check_same(run_id, entries)
            known = started_of(entries)
            if (message and message != known.message) or (history and history != known.history):
                raise SetupError(f"run {run_id!r} exists, and was given other files or history")
            return await self.resume(run_id, None)
        models = await self.prepare()
        started = Started(
            job.task,
            self.config.model.name,
            self.config.strategy_name,
            (await models.find()).info,
            self.config._limits.steps or 0,
            metadata=dict(self.config.metadata),
            parent=inputs.parent,
            world=job.world,
            history=history,
            message=message,
        )
        if job.after:
            started = await self._following(started, job.after)
        elif caller := self.caller:
            done = (*caller.conversation.forked_calls, *caller.started.already_done)
            first = caller.conversation_id
            started = replace(started, parent=caller.id, conversation=first, already_done=done)
        return await self._begin(run_id, [Entry(started, time.time())], models)

    async def _following(self, started: Started, after: str) -> Started:
        """It names how far that run has come, since a resume of it must not change this one."""
        if not (entries := await self.journal.read(after)):
            raise SetupError(f"there is no run {after!r} to follow up")
        if closing.is_open(entries):
            entries = await self.close(after, "superseded")
        return replace(
            started,
            after=(after, len(entries)),
            conversation=await self.journal.conversation_of(after),
            history=await closing.report(self.journal, after, entries),
        )

    async def close(self, run_id: str, cause: Cause) -> list[Entry]:
        await recorded(self.journal, run_id)
        async with driving(self.journal, run_id) as writer:
            await closing.close(self.journal, run_id, writer, cause)
            return await self.journal.read(run_id)

    async def resume(
        self, run_id: str, decision: Decision | None, *, about: str | None = None
    ) -> Result:
        entries = await recorded(self.journal, run_id)
        if not (decision or closing.is_open(entries)):
            return await self._typed(result_of(run_id, entries))
        models = await self.prepare()
        before = await conversation.load(self.journal, run_id, entries[0])
        async with (
            self._tools(before.key_for(entries[0])) as tools,
            driving(self.journal, run_id) as writer,
        ):
            entries = await recorded(self.journal, run_id)
            if not (decision or closing.is_open(entries)):  # it ended while this waited for it
                return await self._typed(result_of(run_id, entries))
            log = await self._log(entries, before, writer)
            log.preface = [Entry(Resumed(dict(self.config.metadata)), time.time())]
            if decision:
                approvals.record(decision, log, tools, about)
            execution = await self._execution(run_id, log, before, tools, models)
            result = await execution.run(self.name)
            if result.status == "done":  # a deploy may have removed one that was waiting
                await closing.close_specialists(self.journal, run_id, "cancelled")
            return await self._typed(result)

    async def fork(
        self, source: str, run_id: str, step: int, observation: str | None, thought: str | None
    ) -> Result:
        entries = await recorded(self.journal, source)
        before = await conversation.load(self.journal, source, entries[0])
        origin = await self._log(entries, before, None)
        entries = forked(source, origin, before.history, step, observation, thought)
        inside = chain(*(await runs_inside(self.journal, [source])).values())
        done: tuple[Call, ...] = started_of(entries).already_done + external_calls(inside)
        started = replace(
            started_of(entries),
            metadata=dict(self.config.metadata),
            already_done=done,
            conversation=await self.journal.conversation_of(source),
        )
        entries[0] = replace(entries[0], event=started)
        return await self._begin(run_id, entries, await self.prepare(), thought)

    async def replay(self, run_id: str) -> Result:
        result = result_of(run_id, entries := await recorded(self.journal, run_id))
        if result.status == "unfinished":
            raise SetupError(f"run {run_id!r} has not ended; resume it before replaying it")
        before = await conversation.load(self.journal, run_id, entries[0])
        log = await self._log(entries, before, None)
        models = self._models(started_of(entries).model_info)
        async with self._tools(before.key_for(entries[0])) as tools:
            await (await self._execution(run_id, log, before, tools, models)).replay(result)
        return await self._typed(result)

    async def prepare(self) -> RunModels:
        """All that can be wrong with the models is found here, before anything is written."""
        models = self._models()
        for model in (None, *self.config._other_models):
            await models.find(model)
        return models

    def _models(self, recorded: ModelInfo | None = None) -> RunModels:
        models = self.config.model, *self.config.fallbacks
        own = [self.clients.of(model, self.config.protocol) for model in models]
        budget = Budget(self.config._limits, enclosing_budget())
        return RunModels(self.clients, own, budget, recorded)

    async def _begin(
        self, run_id: str, entries: list[Entry], models: RunModels, thought: str | None = None
    ) -> Result:
        before = await conversation.load(self.journal, run_id, entries[0])
        async with (
            self._tools(before.key_for(entries[0])) as tools,
            driving(self.journal, run_id) as writer,
        ):
            if await self.journal.read(run_id):
                raise SetupError(f"run {run_id!r} already exists")
            log = await self._log(entries, before, writer)
            await writer(*entries)
            if self.listener:
                self.listener(entries[0].event)
            execution = await self._execution(run_id, log, before, tools, models)
            return await self._typed(await execution.run(self.name, thought))

    @asynccontextmanager
    async def _tools(self, key: str) -> AsyncIterator[tuple[Tool, ...]]:
        """The agent's own, and those of its toolsets, which are open for as long as the run is."""
        ready = [one for one in self.config.tools if isinstance(one, Tool)]
        async with AsyncExitStack() as stack:
            for toolset in (one for one in self.config.tools if not isinstance(one, Tool)):
                ready += await stack.enter_async_context(toolset.open_tools(key))
            yield gather_tools(ready)

    async def _log(self, entries: list[Entry], before: Conversation, writer: Writer | None) -> Log:
        return await conversation.open_log(self.journal, entries, before, writer, self.listener)

    async def _execution(
        self,
        run_id: str,
        log: Log,
        before: Conversation,
        tools: tuple[Tool, ...],
        models: RunModels,
    ) -> Execution:
        config, started = self.config, started_of(log.entries)
        budget = Budget(config._limits, enclosing_budget())
        budget.usage, budget.steps = spent(log.entries)
        has_source = started.after or started.parent or started.forked_from
        if caller := self.caller:  # these calls are in no run's journal
            given = (*caller.conversation.imported_calls, *imported_calls(caller.started))
            before = replace(before, imported_calls=given)
        scope = RunScope(
            run_id,
            started,
            await self.journal.conversation_of(run_id) if has_source else run_id,
            before,
            self.journal,
            log,
            budget,
            config.guards.retries,
            config.tool_timeout,
            None if config.guards._may_hide_replies else self.on_delta,
            ConcurrencyLimit(config.max_concurrency),
            self.deps,
            self.stream,
            Contents(
                log,
                (*before.contents, *given_in(started)),
                self.caller.contents if self.caller else None,
                is_recorded=config.guards.provenance != "off",
            ),
        )
        return Execution(config, self.shape, scope, tools, models)

    async def _typed(self, result: Result) -> Result:
        if self.shape is None or result.status != "done":
            return result
        try:
            return replace(result, output=await threads.call(self.shape.read, result.answer or ""))
        except ValueError:
            raise SetupError(f"run {result.id!r} was answered with another type") from None
