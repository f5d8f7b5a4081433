"""One attempt at a call, journaled so that a crash never repeats it silently.

The intent is on disk before an external call starts, and the outcome after it ends. An intent
with no outcome is in doubt until an idempotency key, a reconcile function or a person settles it.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace

from bethink.core import checks
from bethink.core.errors import NoOutcomeError, SetupError, ToolError
from bethink.core.events import Called, Guarded, Observed, Paused
from bethink.core.messages import Call, Json, digest
from bethink.core.state import State, changes_in
from bethink.core.stop import StopRun
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime import approvals, tracing
from bethink.runtime.budget import Budget, Limits
from bethink.runtime.execution import describe_error, invoke, reconcile
from bethink.runtime.inner_calls import InnerCalls, with_value
from bethink.runtime.lost_replies import is_lost_reply
from bethink.runtime.observations import observation_of
from bethink.runtime.scope import RunScope

log = logging.getLogger("bethink")

_UNCERTAIN = "(It may have taken effect before it failed. Check before trying it again.)"


def context_for(run: RunScope, state: State) -> Context:
    return Context(
        state.task,
        deepcopy(dict(state.world)) if state.world else {},  # each branch must have its own lists
        state.model_info.room,
        key=digest(run.id, run.log.entries[0].at, run.path),
        observations=tuple([receipt.observation for receipt in state.receipts]),
        deps=run.deps,
        started=first.at if (first := run.log.recall(f"{run.path}/try1")) else time.time(),
        _conversation=run.conversation_id,
    )


def _intents(run: RunScope) -> list[Called]:
    intents: list[Called] = []
    while entry := run.log.recall(f"{run.path}/try{len(intents) + 1}"):
        assert isinstance(entry.event, Called)
        intents.append(entry.event)
    return intents


async def settle(run: RunScope, state: State, call: Call, tool: Tool | None) -> Observed | None:
    """The outcome of an interrupted attempt at this call. None if it is safe to make a new one."""
    if not (intents := _intents(run)) or intents[-1].effect != "external":
        return None
    if run.log.recall(f"{run.path}/paused{len(intents)}"):
        return None
    if intents[-1].call.tool != call.tool:
        raise run.divergence(f"{call} is now called where the journal has {intents[-1].call}")
    if intents[-1].nested:  # its own calls are journaled, and it goes on from them
        return None
    call = replace(intents[-1].call, id=call.id)
    if decision := approvals.decision_on(run, f"{run.path}/try{len(intents)}"):
        confirmed = observation_of(decision.text or "A person confirmed that it took effect.")
        return Observed(call, confirmed) if decision.kind == "happened" else None
    # The request may still be on its way, so only "it happened" can be believed.
    found = tool and await reconcile(tool, call, context_for(run, state), run.tool_timeout)
    if not found and not (tool and tool.idempotent):
        raise StopRun("in_doubt", approvals.doubt_about(call).text, cause="interrupted")
    how = "it had taken effect" if found else "it is safe to make again"
    await run.emit_notice("in_doubt", f"{call} was interrupted; {how}")
    return Observed(call, found) if found else None


async def attempt(run: RunScope, state: State, call: Call, tool: Tool) -> Observed:
    run.budget.check_time()
    if run.budget.admit:
        await run.budget.admit("tool")
    if run.log.is_closing:
        raise asyncio.CancelledError
    number, is_external = len(_intents(run)) + 1, tool.effect == "external"
    intent = Called(call, tool.effect, tool._identity(call) if is_external else "", tool._is_nested)
    if is_external and not tool._is_nested and run.contents.is_recorded:
        origins = {name: found.origin for name, found in run.contents.origins(call).items()}
        intent = replace(intent, origins=origins)
    await run.log.write(intent, f"{run.path}/try{number}", durable=is_external)

    session = tool.session() if tool.session else None  # a server may die just after it answers
    inside, started = Budget(Limits(), run.budget), time.monotonic()
    inner = InnerCalls(run.at(run.path, budget=inside), state, tool) if tool.calls else None
    context = (
        replace(context_for(run, state), _call=inner.call) if inner else context_for(run, state)
    )
    try:
        with run.at(run.path, budget=inside).entered():
            observed = Observed(call, await _execute(run, call, tool, context))
        if inner and inner.stop:
            raise inner.stop
    except StopRun:
        await run.log.write(Paused(inside.usage, inside.steps), f"{run.path}/paused{number}")
        raise
    except Exception as error:
        observed = await _failed(run, call, tool, context, error, f"{run.path}/try{number}")
    observed = replace(
        observed,
        seconds=round(time.monotonic() - started, 3),
        usage=inside.usage,
        steps=inside.steps,
        session=tool.session() if tool.session and not session else session,
    )
    if inner:
        return inner.complete(observed)
    if tool.keeps_world or (tool.effect != "read" and not observed.observation.error):
        return _with_changes(observed, state.world, context.world, is_external)
    if tool.effect == "read" and context.world != state.world:
        log.warning("%s changed context.world, which is not kept for a read tool", tool.name)
    return observed


async def _execute(run: RunScope, call: Call, tool: Tool, context: Context) -> Observation:
    about = {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": call.id or context.key}
    with tracing.span("execute_tool", tool.name, {**about, "gen_ai.tool.type": "function"}) as span:
        # Cutting an external call short for the budget's sake would leave it in doubt.
        async with nullcontext() if tool.effect == "external" else run.budget.in_time():
            result = await invoke(tool.function, tool, call, context, run.tool_timeout)
        observation = observation_of(result)
        span |= {"error.type": "tool_error"} if observation.error else {}
    return with_value(observation, result) if run.is_inner else replace(observation, _returned=())


async def _failed(
    run: RunScope, call: Call, tool: Tool, context: Context, error: Exception, path: str
) -> Observed:
    """Only a ToolError says that an external call did nothing."""
    text, is_external = describe_error(error), tool.effect == "external" and not tool.calls
    why = None
    if isinstance(error, NoOutcomeError):
        why, text = str(error), f"{call.tool} {error}. Try another way."
    elif is_external and is_lost_reply(error):
        why = f"lost its reply ({shorten(text, 200)})"
    if why:
        await run.log.write(Guarded("timeout", f"{call.tool} {why}"), f"{path}/timeout")
    failure = replace(observation_of(f"Error: {text}"), error=True)
    if isinstance(error, ToolError) and not why and not tool.calls:
        return Observed(call, failure, outcome="skipped")
    if not is_external:
        return Observed(call, failure, raised=True)
    if found := await reconcile(tool, call, context, run.tool_timeout):
        return Observed(call, found)
    if why:
        reason = f"{call} {why}, and whether it took effect is unknown"
        raise StopRun("in_doubt", reason, cause="lost_reply")
    return Observed(call, replace(failure, text=f"{failure.text}\n{_UNCERTAIN}"), raised=True)


def _with_changes(
    observed: Observed, before: Mapping[str, Json], after: Mapping[str, Json], is_external: bool
) -> Observed:
    """As the journal will give them back, or a run would go differently after a resume."""
    try:
        changes, removed = changes_in(before, after)
        changes = checks.json_object("context.world", changes)
    except SetupError as error:
        if is_external:  # it has taken effect, so it must not read as a failure
            text = f"{observed.observation.text}\n[Its changes to the world are not kept: {error}]"
            return replace(observed, observation=replace(observed.observation, text=text))
        return replace(observed, observation=Observation(f"Error: {error}", error=True))
    return replace(observed, world=changes, removed=removed)
