"""Calling tools, so that a side effect is never silently repeated.

The intent is on disk before an external call starts, and the outcome after it ends. An intent
with no outcome is in doubt until a key, a reconcile function or a person settles it.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial

from bethink.core import checks
from bethink.core.errors import NoOutcomeError, SetupError
from bethink.core.events import Called, Committed, Event, Guarded, Observed, Paused, Question
from bethink.core.messages import Call, Json, digest
from bethink.core.state import ELSEWHERE, Receipt, State
from bethink.core.tool import Context, Effect, Observation, Tool
from bethink.runtime import approvals, tracing
from bethink.runtime.budget import Budget, Limits
from bethink.runtime.execution import execute, reconcile
from bethink.runtime.observations import observation_of
from bethink.runtime.scope import RunScope, current, describe
from bethink.runtime.stop import StopRun

log = logging.getLogger("bethink")


async def act(state: State, calls: Sequence[Call], tools: Sequence[Tool]) -> State:
    """Make the calls at once, but for those on the world, which take turns in the order given.

    Where the work may be thrown away, and one of them is external or needs approval, all are held.
    """
    named, run = {tool.name: tool for tool in tools}, current()
    asked = (named[call.tool] for call in calls if not call.problem)
    if run.holding and any(tool._is_deferred for tool in asked):
        return replace(state, held=tuple(calls))
    if state.held:
        await run.log.mark(Committed(state.held), run.next_path())
    effects: list[Effect] = ["read" if call.problem else named[call.tool].effect for call in calls]
    on_world = [number for number, effect in enumerate(effects) if effect == "world"]
    lanes = [[n] for n in range(len(calls)) if n not in on_world] + [on_world] * bool(on_world)
    world, seen = dict(state.world), {}

    async def lane(numbers: list[int]) -> None:
        for number in numbers:
            view = replace(state, world=world) if number in on_world else state
            call = calls[number]
            seen[number] = await _observe(view, call, named.get(call.tool), calls[:number])
            world.update(seen[number].world)
            for key in seen[number].removed:
                world.pop(key, None)

    await run.gather(partial(lane, numbers) for numbers in sorted(lanes))
    observed = [seen[number] for number in range(len(calls))]
    receipts = (
        Receipt(one.call, one.observation, effect, state.steps)
        for one, effect in zip(observed, effects, strict=True)
    )
    history, kept = state.history.add(*(one.message for one in observed)), state.receipts
    return replace(state, history=history, world=world, receipts=(*kept, *receipts), held=())


async def _observe(state: State, call: Call, tool: Tool | None, beside: Sequence[Call]) -> Observed:
    """`beside` are the calls that come before it in the same reply."""

    async def perform(run: RunScope) -> Observed:
        if call.problem or tool is None:
            await run.emit_notice("reply", call.problem)
            return Observed(call, Observation(f"Error: {call.problem}", error=True))
        made = (receipt.call for receipt in state.receipts if not receipt.observation.error)
        before = [
            *run.started.already_done,
            *([*made, *beside] if tool.once else _elsewhere(state)),
        ]
        repeats = any(tool.asks_the_same(call, other) for other in before)
        return await _with_leave(run, state, call, tool, repeats)

    def difference(recorded: Event | None) -> str:
        return f"{call} is now called where the journal has {describe(recorded)}"

    is_external = tool is not None and tool.effect == "external"
    return await current().once(call.key, perform, difference, durable=is_external)


def _elsewhere(state: State) -> tuple[Call, ...]:
    """What another part of the run did, the model may not know of, so it cannot mean to repeat."""
    theirs = (r for r in state.receipts if r.step == ELSEWHERE and r.effect == "external")
    return tuple(receipt.call for receipt in theirs if not receipt.observation.error)


async def _with_leave(
    run: RunScope, state: State, call: Call, tool: Tool, repeats: bool
) -> Observed:
    # Once asked, a question stands, even if the tool has since lost its mark.
    if not (tool.approval or repeats or run.log.recall(f"{run.path}/question")):
        return await _attempt(run, state, call, tool)
    why = "was made before, and needs approval to be made again" if repeats else "needs approval"
    decision = await approvals.decide(run, Question("approval", f"{call} {why}", call))
    if decision.kind == "deny":
        text = f"A person denied this call, so it was not made. {decision.text}".strip()
        return Observed(call, Observation(text, error=True))
    edited = replace(call, args={**call.args, **(decision.args or {})})
    observed = await _attempt(run, state, edited, tool)
    remarks = [
        f"(A person changed the call to {edited}.)" if edited != call else "",
        f"(The person who approved it says: {decision.text})" if decision.text else "",
    ]
    text = "\n".join(filter(None, [*remarks, observed.observation.text]))
    return replace(observed, observation=replace(observed.observation, text=text))


async def _attempt(run: RunScope, state: State, call: Call, tool: Tool) -> Observed:
    world = deepcopy(dict(state.world))  # or a list changed in place would change on every branch
    context = Context(
        state.task,
        world,
        state.model_info.room,
        key=digest(run.id, run.log.entries[0].at, run.path),
        observations=tuple(receipt.observation for receipt in state.receipts),
    )
    is_external, tries = tool.effect == "external", 0
    while run.log.recall(f"{run.path}/try{tries + 1}"):
        tries += 1
    was_cut = tries and not run.log.recall(f"{run.path}/paused{tries}")
    if was_cut and is_external and (settled := await _settle(run, call, tool, context, tries)):
        return Observed(call, settled)

    run.budget.check_time()
    if run.budget.admit:
        await run.budget.admit("tool")
    attempt = f"{run.path}/try{tries + 1}"
    await run.log.write(Called(call, tool.effect), attempt, durable=is_external)
    inside, started = Budget(Limits(), run.budget), time.monotonic()
    try:
        with run.within(run.path, budget=inside, done_elsewhere=_elsewhere(state)):
            observation = await _execute(run, call, tool, context)
    except StopRun:
        await run.log.write(Paused(inside.usage, inside.steps), f"{run.path}/paused{tries + 1}")
        raise
    except NoOutcomeError as error:
        await run.log.write(Guarded("timeout", f"{call.tool} {error}"), f"{attempt}/timeout")
        observation = await _after_timeout(run, call, tool, context, str(error))
    seconds = round(time.monotonic() - started, 3)
    observed = Observed(call, observation, {}, seconds, inside.usage, inside.steps)
    if tool.effect == "world":
        return observed if observation.error else _with_changes(observed, state.world, world)
    if world != state.world:
        log.warning('%s changed context.world, which is kept only with effect="world"', tool.name)
    return observed


def _with_changes(
    observed: Observed, before: Mapping[str, Json], after: Mapping[str, Json]
) -> Observed:
    """As the journal will give them back, or a run would go otherwise after a resume."""
    try:
        changes, removed = changes_in(before, after)
        changes = checks.json_object("context.world", changes)
    except SetupError as error:
        return replace(observed, observation=Observation(f"Error: {error}", error=True))
    return replace(observed, world=changes, removed=removed)


def changes_in(
    before: Mapping[str, Json], after: Mapping[str, Json]
) -> tuple[dict[str, Json], tuple[str, ...]]:
    """What was set in the world, and the keys that were removed."""
    changes = {k: v for k, v in after.items() if k not in before or before[k] != v}
    return changes, tuple(key for key in before if key not in after)


async def _execute(run: RunScope, call: Call, tool: Tool, context: Context) -> Observation:
    about = {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": call.id or context.key}
    with tracing.span("execute_tool", tool.name, {**about, "gen_ai.tool.type": "function"}) as span:
        # Cutting an external call short for the budget's sake would leave it in doubt.
        async with nullcontext() if tool.effect == "external" else run.budget.in_time():
            observation = await execute(tool, call, context, run.tool_timeout)
        span |= {"error.type": "tool_error"} if observation.error else {}
    return observation


async def _after_timeout(
    run: RunScope, call: Call, tool: Tool, context: Context, why: str
) -> Observation:
    if tool.effect != "external":
        return Observation(f"Error: {call.tool} {why}. Try another way.", error=True)
    # It may still be under way, so only "it happened" can be believed, and not "it did not".
    if found := (await reconcile(tool, call, context, run.tool_timeout))[1]:
        return found
    raise StopRun("in_doubt", f"{call} {why}, and whether it took effect is unknown")


async def _settle(
    run: RunScope, call: Call, tool: Tool, context: Context, tries: int
) -> Observation | None:
    """What came of the last try, or None if it is safe to try again."""
    if decision := approvals.decision_on(run, f"{run.path}/try{tries}"):
        confirmed = observation_of(decision.text or "A person confirmed that it took effect.")
        return confirmed if decision.kind == "happened" else None
    known, found = await reconcile(tool, call, context, run.tool_timeout)
    may_yet_happen = not known or run.log.recall(f"{run.path}/try{tries}/timeout")
    if not found and may_yet_happen and not tool.idempotent:
        raise StopRun("in_doubt", approvals.doubt_about(call).text)
    how = "it had taken effect" if found else "it is safe to make again"
    await run.emit_notice("in_doubt", f"{call} was interrupted; {how}")
    return found
