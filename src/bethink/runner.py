"""Driving a strategy against the journal: starting a run, resuming, forking and replaying it."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from bethink.core.errors import ContextOverflowError, SetupError
from bethink.core.events import (
    Decision,
    Ended,
    Entry,
    Judged,
    Observed,
    Replied,
    Resumed,
    Started,
    Steered,
)
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Call, Json
from bethink.core.model import DeltaCallback, Model, ModelInfo
from bethink.core.state import State, Step
from bethink.core.tool import Toolset
from bethink.guards import Guards, episodes, guarded, remembering, tools_of, wrap_up
from bethink.judges import by_rule, grounding, own
from bethink.judges.critic import critic
from bethink.judges.reward import rewarded
from bethink.judges.shape import Shape
from bethink.models.protocols import ModelClient
from bethink.runtime import approvals, conversation, tracing
from bethink.runtime.budget import Budget, Limits
from bethink.runtime.concurrency import ConcurrencyLimit
from bethink.runtime.conversation import Conversation, entries_before
from bethink.runtime.fork import external_calls, forked
from bethink.runtime.job import Job
from bethink.runtime.log import Listener, Log, started_of
from bethink.runtime.result import Result, renumbered, result_of, spent, unresolved
from bethink.runtime.scope import BoundModel, RunScope, current, describe, enclosing_budget
from bethink.runtime.stop import StopRun
from bethink.store import recorded, runs_inside
from bethink.strategies import Strategy, acts, name_of, parts, reflector_of, turn_of
from bethink.strategies.turn import StrategyConfig, until_answered
from bethink.tools.define import gather_tools


@dataclass(frozen=True)
class Runner:
    journal: Journal
    voice: ModelClient
    others: tuple[tuple[str | Model, ModelClient], ...]
    """The models of the critic and the strategy, each as it was named."""
    strategy: Strategy
    kit: StrategyConfig
    toolsets: tuple[Toolset, ...]
    instructions: str
    limits: Limits
    concurrency: int
    tool_timeout: float | None
    guards: Guards
    check: own.Check | None
    critic: own.Rule | str | Model | None
    metadata: dict[str, Json]
    listener: Listener | None
    shape: Shape | None
    memory: remembering.MemoryConfig | None
    on_delta: DeltaCallback | None = None
    name: str = ""
    parent: str | None = None
    """The run that has this agent for a tool, by that name."""
    conversation_id: str = ""
    """That run's."""
    already_done: tuple[Call, ...] = ()

    async def start(self, run_id: str, job: Job) -> Result:
        """An id that is already there is resumed, so a job that is retried does its work once."""
        if entries := await self.journal.read(run_id):
            job.check_same(run_id, entries)
            return await self.resume(run_id, None)
        follows = await conversation.end_of(self.journal, job.after) if job.after else None
        speakers = await self._speakers()
        started = Started(
            job.task,
            self.voice.model.name,
            name_of(self.strategy),
            speakers[0].model_info,
            self.limits.steps or 0,
            after=follows,
            metadata=self.metadata,
            parent=self.parent,
            already_done=self.already_done,
            world=job.world,
            conversation=await self.journal.conversation_of(job.after)
            if job.after
            else self.conversation_id,
        )
        return await self._begin(run_id, [Entry(started, time.time())], speakers)

    async def resume(
        self, run_id: str, decision: Decision | None, *, about: str | None = None
    ) -> Result:
        result = result_of(run_id, entries := await recorded(self.journal, run_id))
        if result.status == "done" and not decision:
            return self._typed(result)
        speakers = await self._speakers()
        before = await conversation.load(self.journal, run_id, entries[0])
        async with self._equipped(before.key) as runner, self.journal.drive(run_id) as writer:
            log = await self._log(await recorded(self.journal, run_id), before, writer)
            log.preface = [Entry(Resumed(self.metadata), time.time())]
            if decision:
                approvals.record(decision, log, runner.kit.tools, about)
            return await runner._drive(run_id, log, before, speakers)

    async def fork(
        self, source: str, run_id: str, step: int, observation: str | None, thought: str | None
    ) -> Result:
        entries = await recorded(self.journal, source)
        before = await conversation.load(self.journal, source, entries[0])
        origin = await self._log(entries, before, None)
        entries = forked(source, origin, before.history, step, observation, thought)
        inside = (await runs_inside(self.journal, [source])).values()
        started = replace(
            started_of(entries),
            metadata=self.metadata,
            already_done=started_of(entries).already_done + external_calls(chain(*inside)),
            conversation=await self.journal.conversation_of(source),
        )
        entries[0] = replace(entries[0], event=started)
        return await self._begin(run_id, entries, await self._speakers(), thought)

    async def replay(self, run_id: str) -> Result:
        result = result_of(run_id, entries := await recorded(self.journal, run_id))
        if result.status == "unfinished":
            raise SetupError(f"run {run_id!r} has not ended; resume it before replaying it")
        before = await conversation.load(self.journal, run_id, entries[0])
        log = await self._log(entries, before, None)
        speakers = [voice.silent(started_of(entries).model_info) for voice in self._voices]
        async with self._equipped(before.key) as runner:
            with (await self._run(run_id, log, before, speakers)).within("") as run:
                state = before.first_state(run.started, runner._instructions)
                state, halt = await _attempt(runner._strategy(speakers), state)
        for entry in entries:
            is_effect = isinstance(entry.event, Replied | Observed | Judged)
            if is_effect and entry.path not in log.recalled and wrap_up.PATH not in entry.path:
                raise run.divergence(f"it now ends where the journal has {describe(entry.event)}")
        was = result.answer if result.status == "done" else result.status
        if (now := halt.status if halt else state.answer) != was:
            raise run.divergence(f"it ended with {was!r:.200} and now ends with {now!r:.200}")
        return self._typed(result)

    def _typed(self, result: Result) -> Result:
        if self.shape is None or result.status != "done":
            return result
        try:
            return replace(result, output=self.shape.read(result.answer or ""))
        except ValueError:
            raise SetupError(f"run {result.id!r} was answered with another type") from None

    @property
    def description(self) -> str:
        return f"{self.voice.model.name} with {name_of(self.strategy)}"

    @property
    def _voices(self) -> list[ModelClient]:
        return [self.voice, *(voice for _, voice in self.others)]

    async def _speakers(self) -> list[BoundModel]:
        """All that can be wrong with the set-up is found here, before anything is written."""
        speakers = [await voice.speaker() for voice in self._voices]
        for one in speakers:
            Budget(self.limits, enclosing_budget()).check_price(
                one.model.name, one.model_info.price
            )
        return speakers

    @asynccontextmanager
    async def _equipped(self, conversation: str) -> AsyncIterator["Runner"]:
        """With all of its tools: the user's, those of its toolsets, and the guards' own."""
        async with AsyncExitStack() as held:
            opened = [
                await held.enter_async_context(one.open_tools(conversation))
                for one in self.toolsets
            ]
            tools = gather_tools([self.kit.tools, opened])
            tools = gather_tools([tools, tools_of(self.guards, tools)])
            yield replace(self, kit=replace(self.kit, tools=tools))

    async def _begin(
        self,
        run_id: str,
        entries: list[Entry],
        speakers: list[BoundModel],
        thought: str | None = None,
    ) -> Result:
        before = await conversation.load(self.journal, run_id, entries[0])
        async with self._equipped(before.key) as runner, self.journal.drive(run_id) as writer:
            if await self.journal.read(run_id):
                raise SetupError(f"run {run_id!r} already exists")
            log = await self._log(entries, before, writer)
            await writer(*entries)
            if self.listener:
                self.listener(entries[0].event)
            return await runner._drive(run_id, log, before, speakers, thought)

    async def _log(self, entries: list[Entry], before: Conversation, writer: Writer | None) -> Log:
        started = started_of(entries)
        earlier = () if started.conversation else await entries_before(self.journal, started)
        log = Log(entries, earlier, writer, self.listener, base=before.history)
        if last := before.last_reply:
            log.prompt_tokens.setdefault(before.history.digest, last.usage.total_tokens)
        return log

    @property
    def _instructions(self) -> str:
        parts = [self.instructions, *(tool.instructions for tool in self.kit.tools)]
        return "\n\n".join(filter(None, dict.fromkeys(parts)))

    async def _drive(
        self,
        run_id: str,
        log: Log,
        before: Conversation,
        speakers: list[BoundModel],
        thought: str | None = None,
    ) -> Result:
        state = before.first_state(started_of(log.entries), self._instructions)
        await _steer(log, speakers[0].model.name, speakers[0].model_info, thought)
        about = tracing.of_model(speakers[0].model.name, run_id)
        about |= {"gen_ai.agent.name": self.name} if self.name else {}
        with (
            tracing.span("invoke_agent", self.name, about) as span,
            (await self._run(run_id, log, before, speakers)).within(""),
        ):
            state, halt = await _attempt(self._strategy(speakers), state)
            ended = await self._ending(state, halt)
            if self.memory and not self.memory.is_frozen:
                reflector = self._speaker_for(speakers, reflector_of(self.strategy))
                await remembering.remember(self.memory, state, halt, ended.claims, reflector)
            span["bethink.run.status"] = ended.status
            span |= {} if ended.status in ("done", "waiting") else {"error.type": ended.status}
        last = log.entries[-1].event
        is_as_before = isinstance(last, Ended) and replace(last, history=ended.history) == ended
        if not is_as_before or any(isinstance(entry.event, Decision) for entry in log.preface):
            await log.write(ended, durable=True)
        return self._typed(result_of(run_id, log.entries))

    async def _run(
        self, run_id: str, log: Log, before: Conversation, speakers: list[BoundModel]
    ) -> RunScope:
        budget = Budget(self.limits, enclosing_budget())
        budget.usage, budget.steps = spent(log.entries)
        settings = (
            self.guards.retries,
            self.tool_timeout,
            self.on_delta,
            ConcurrencyLimit(self.concurrency),
        )
        started = started_of(log.entries)
        about = (
            run_id,
            started,
            started.conversation or await self.journal.conversation_of(run_id),
            before,
        )
        return RunScope(*about, self.journal, log, budget, speakers[0], *settings)

    def _speaker_for(self, speakers: list[BoundModel], model: object) -> BoundModel | None:
        named = zip(self.others, speakers[1:], strict=True)
        return next((speaker for (name, _), speaker in named if name is model), None)

    def _strategy(self, speakers: list[BoundModel]) -> Step:
        judges = {"check": own.check(self.check)} if self.check else {}
        if self.shape:
            judges["output"] = by_rule(self.shape.rate)
        if any(tool._opening for tool in self.kit.tools):
            judges["reward"] = by_rule(rewarded)
        if callable(self.critic):
            judges["critic"] = own.rule(self.critic)
        elif speaker := self._speaker_for(speakers, self.critic):
            judges["critic"] = critic(speaker)
        kit = replace(
            self.kit,
            judges=judges,
            guarding=partial(guarded, guards=self.guards, tools=self.kit.tools),
            speaker_for=partial(self._speaker_for, speakers),
        )
        work = until_answered(turn_of(self.strategy, kit))

        async def strategy(state: State) -> State:
            state = await episodes.opened(state, kit.tools)
            return await work(await remembering.recall(state, self.memory, kit.tools))

        return strategy

    async def _ending(self, state: State, halt: StopRun | None) -> Ended:
        run = current()
        ended = Ended("done", state.answer)
        if halt:
            answer = await wrap_up.best_effort(halt, state, self.kit)
            ended = Ended(halt.status, answer, halt.reason, unresolved(state, run.log.entries))
        if ended.answer and self.kit.tools and self.guards.grounding != "off":
            receipts = renumbered(state.receipts, run.log.entries)
            as_reported = replace(state, answer=ended.answer, receipts=receipts)
            ended = replace(ended, claims=grounding.claims(as_reported))
            if complaint := grounding.complaint(ended.claims):
                await run.emit_notice("grounding", complaint)
        return replace(
            ended,
            history=run.log.link(state.history),
            world=dict(state.world),
            tools=tuple(tool.definition for tool in self.kit.tools if acts(self.strategy)),
            answer_schema=self.kit.schema,
        )


async def _attempt(strategy: Step, state: State) -> tuple[State, StopRun | None]:
    try:
        state, halt = await parts.attempt(strategy, state)
    except ContextOverflowError as error:  # only with compaction turned off
        return state, StopRun("failed", str(error))
    if state.held and state.history.last and state.history.last.role == "assistant":
        # No server takes a history in which a call has no result.
        state = replace(state, history=state.history.without_last(1)[0], held=())
    return state, halt


async def _steer(log: Log, model: str, model_info: ModelInfo, thought: str | None) -> None:
    """The journal must say where the model changed, since the guards depend on its traits."""
    last = next(e.event for e in reversed(log.entries) if isinstance(e.event, Started | Steered))
    if thought or (last.model, last.model_info) != (model, model_info):
        await log.write(Steered(model, model_info, thought))
