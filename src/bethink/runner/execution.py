"""One pass of a strategy over a run's journal, from its first state to its end."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

from bethink import guards, strategies
from bethink.context import RunContext
from bethink.core import threads
from bethink.core.errors import ContextOverflowError, DivergenceError
from bethink.core.events import (
    Claim,
    Decision,
    Ended,
    Guarded,
    Judged,
    Observed,
    Recorded,
    Replied,
    Started,
    Steered,
)
from bethink.core.messages import Call, encodable
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.tool import Tool
from bethink.guards import tool_search
from bethink.guards.routines import Routines
from bethink.judges import Judge, actions, by_rule, callbacks, grounding
from bethink.judges.critic import critic
from bethink.judges.shape import Shape
from bethink.runner import best_effort, episodes, memory, recovery
from bethink.runner.config import AgentConfig
from bethink.runner.models import RunModels
from bethink.runtime import tracing, transcript
from bethink.runtime.attempts import context_for
from bethink.runtime.execution import describe_error
from bethink.runtime.permission import validated
from bethink.runtime.result import Result, renumbered, result_of, unresolved
from bethink.runtime.scope import RunScope, describe
from bethink.strategies import subtasks
from bethink.tools.define import gather_tools

_INSTRUCTIONS = "/instructions"


class Execution:
    def __init__(
        self,
        config: AgentConfig,
        shape: Shape | None,
        scope: RunScope,
        tools: tuple[Tool, ...],
        models: RunModels,
    ) -> None:
        self._config, self._scope, self._log, self._models = config, scope, scope.log, models
        self._settings = config.guards
        if not strategies.uses_tools(config.strategy):  # the model is offered no way to act
            self._settings = replace(config.guards, false_success="off")
        chain = guards.assemble(self._settings, tools, _judges(config, shape))
        chain += [Routines()] if config.memory else []
        self._ctx = RunContext(
            scope,
            strategies.resolve,
            models.find,
            gather_tools([tools, *(guard.tools(tools) for guard in chain)]),
            tuple(chain),
            thoughts=True if config.thoughts == "dense" else None,
            examples=None if config.examples is None else tuple(config.examples),
            samples=config.samples,
            schema=shape and shape.schema,
        )
        scope.execute = self._execute

    async def _execute(
        self, scope: RunScope, state: State, call: Call, tools: tuple[Tool, ...]
    ) -> State:
        # A person must not be asked to approve a call that cannot be made.
        is_deferred = any(tool.name == call.tool and tool._is_deferred for tool in tools)
        call = validated(call, tools) if is_deferred else call
        return await self._ctx.replace(_scope=scope, tools=tools).execute(state, [call])

    async def run(self, agent_name: str, thought: str | None = None) -> Result:
        scope, log, config = self._scope, self._log, self._config
        await self._record_model(thought)
        about = tracing.of_model(config.model.name, scope.id)
        about |= {"gen_ai.agent.name": agent_name} if agent_name else {}
        with tracing.span("invoke_agent", agent_name, about) as span, scope.entered():
            state, stop = await self._resume()
            ended = await self._ending(state, stop)
            if config.memory and not config.freeze_memory:
                await memory.remember(config, scope, self._ctx, state, stop, ended.claims)
            span["bethink.run.status"] = ended.status
            span |= {} if ended.status in ("done", "waiting") else {"error.type": ended.status}
        last = log.entries[-1].event
        is_unchanged = isinstance(last, Ended) and replace(last, history=ended.history) == ended
        if not is_unchanged or any(isinstance(entry.event, Decision) for entry in log.preface):
            await log.write(ended, durable=True)
        return result_of(scope.id, log.entries)

    async def replay(self, result: Result) -> None:
        """Raises DivergenceError unless the code does just what the journal says that it did."""
        with self._scope.entered():
            state, stop = await self._work(None)
        for entry in self._log.entries:
            is_effect = isinstance(entry.event, Replied | Observed | Judged | Recorded)
            is_missed = (
                not self._log.was_reached(entry.path) and best_effort.SCOPE not in entry.path
            )
            if is_effect and is_missed:
                how = f"it now ends where the journal has {describe(entry.event)}"
                raise self._scope.divergence(how)
        was = result.answer if result.status == "done" else result.status
        if (now := stop.status if stop else state.answer) != was and not self._log.was_cut_short:
            raise self._scope.divergence(
                f"it ended with {was!r:.200} and now ends with {now!r:.200}"
            )

    async def _resume(self) -> tuple[State, StopRun | None]:
        """Follow the journal as far as it goes, and go on. A new run has only its start there."""
        log, recorded = self._log, list(self._log.entries)
        restart = recovery.last_restart(recorded)
        # Another strategy's replies mean something else, even where they are at the same paths.
        log.is_strict = (
            restart is None and self._scope.started.strategy != self._config.strategy_name
        )
        with suppress(DivergenceError):
            state, stop = await self._work(restart)
            if not recovery.has_missed_work(log, recorded, stop):
                return state, stop
        log.is_strict = False
        state = self._scope.conversation.first_state(self._scope.started, None)
        try:
            state = await self._first_state(len(log.entries))
            await recovery.restart(self._scope, self._ctx, state)
        except StopRun as error:
            return state, error
        return await self._work(recovery.last_restart(log.entries))

    async def _first_state(self, restart: int | None) -> State:
        """After a restart, it has the calls in the entries before that index."""
        scope, config, tools = self._scope, self._config, self._ctx.tools
        parts = dict.fromkeys([await self._instructions(), *(tool.instructions for tool in tools)])
        instructions = encodable("\n\n".join(filter(None, parts)))
        scope.contents.begin(instructions, tools)
        state = scope.conversation.first_state(scope.started, instructions)
        state = await episodes.begin(self._log, state, tools)
        state = await memory.recall(config, scope, state, tools)
        if restart is None:
            return state
        state = transcript.replayed_onto(
            state, self._log.entries[:restart], config.guards.observation
        )
        # A plan's items do not see the transcript, but they do see notes.
        is_composite = getattr(strategies.resolve(config.strategy), "composite", False)
        return state.note(made) if is_composite and (made := subtasks.effects(state)) else state

    async def _instructions(self) -> str:
        scope, given = self._scope, self._config.instructions
        if isinstance(given, str):
            return given
        if self._log.replaying and (entry := self._log.recall(_INSTRUCTIONS)):
            return str(cast(Recorded, entry.event).value)
        context = context_for(scope, scope.conversation.first_state(scope.started, None))
        try:
            text = await threads.call(given, context)
            if not isinstance(text, str):
                raise TypeError(f"it must return text, not {text!r:.80}")
        except Exception as error:
            reason = f"the instructions function failed: {describe_error(error)}"
            raise StopRun("failed", reason, cause="callback_error") from error
        await self._log.mark(Recorded("instructions", encodable(text)), _INSTRUCTIONS)
        return text

    async def _work(self, restart: int | None) -> tuple[State, StopRun | None]:
        scope, state, stop = self._scope, None, None
        if restart is not None:
            self._ctx = self._ctx.replace(_scope=scope.at(self._log.entries[restart].path))
        try:
            state = await self._first_state(restart)
            state = await self._ctx.until_answered(strategies.resolve(self._config.strategy), state)
        except StopRun as error:
            state, stop = error.state or state, error
        except ContextOverflowError as error:  # only with compaction turned off
            stop = StopRun("failed", str(error), cause="context_overflow")
        state = state or scope.conversation.first_state(scope.started, None)
        if state.held and state.history.last and state.history.last.role == "assistant":
            # No server takes a history in which a call has no result.
            state = replace(state, history=state.history.without_last(1)[0], held=())
        return state, stop

    async def _ending(self, state: State, stop: StopRun | None) -> Ended:
        ctx, entries = self._ctx, self._log.entries
        ended = Ended("done", state.answer)
        if stop:
            answer = await best_effort.best_effort(stop, state, ctx)
            where = unresolved(state, entries)
            ended = Ended(stop.status, answer, stop.reason, where, cause=stop.cause)
        if ended.answer and ctx.tools:
            receipts = renumbered(state.receipts, entries)
            claims = await self._claims(replace(state, answer=ended.answer, receipts=receipts))
            ended = replace(ended, claims=claims)
        return replace(
            ended,
            history=self._log.link(state.history),
            world=dict(state.world),
            tools=tuple(tool.definition for tool in self._offered(state)),
            answer_schema=ctx.schema,
        )

    def _offered(self, state: State) -> tuple[Tool, ...]:
        tools = self._ctx.tools if strategies.uses_tools(self._config.strategy) else ()
        own = tuple(tool for tool in tools if not tool._finds_tools)
        is_searched = own != tools and tool_search.has_begun(state.history, self._log.entries)
        return tools if is_searched else own

    async def _claims(self, state: State) -> tuple[Claim, ...]:
        ctx, settings, found = self._ctx, self._settings, dict[str, tuple[Claim, ...]]()
        if settings.grounding != "off":
            found["grounding"] = grounding.claims(state, ctx.earlier_content)
        if settings.false_success != "off":
            found["false_success"] = actions.unsupported(state, ctx.tools, ctx.earlier_content)
        for guard, claims in found.items():
            if complaint := grounding.complaint(claims):
                await ctx.notify(guard, complaint)
        return tuple(claim for claims in found.values() for claim in claims)

    async def _record_model(self, thought: str | None) -> None:
        """The journal must say where the model changed, since the guards depend on its limits."""
        name, info = self._config.model.name, (await self._models.find()).info
        events = (entry.event for entry in reversed(self._log.entries))
        last = next(event for event in events if isinstance(event, Started | Steered))
        for number, why in enumerate(self._models.unavailable):
            await self._log.mark(Guarded("fallback", why), f"/unavailable{number}")
        if thought or (last.model, last.model_info) != (name, info):
            await self._log.write(Steered(name, info, thought))


def _judges(config: AgentConfig, shape: Shape | None) -> dict[str, Judge]:
    judges = {"check": callbacks.check(config.check)} if config.check else {}
    if shape:
        judges["output"] = by_rule(shape.rate)
    if given := config.critic:
        judges["critic"] = callbacks.critic(given) if callable(given) else critic(given)
    return judges
