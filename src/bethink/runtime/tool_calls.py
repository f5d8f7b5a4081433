"""Making the calls of one reply, in an order that is safe.

A call that changes something runs after all the calls written before it, and before all those
written after it. If a call waits, is denied or fails, those that depend on it are not made.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bethink.core.events import Committed, Event, Observed
from bethink.core.messages import Call
from bethink.core.state import Receipt, State
from bethink.core.text import shorten
from bethink.core.tool import Effect, Tool
from bethink.runtime.permission import call_if_permitted
from bethink.runtime.scope import RunScope, current, describe


async def act(state: State, calls: Sequence[Call], tools: Sequence[Tool]) -> State:
    """In speculative work, all the calls are held if one is external or may need a person."""
    named, run = {tool.name: tool for tool in tools}, current()
    called = [None if call.problem else named.get(call.tool) for call in calls]
    if run.holding and any(tool and tool._is_deferred for tool in called):
        return replace(state, held=tuple(calls))
    if state.held:
        await run.log.mark(Committed(state.held), run.next_path())
    effects: list[Effect] = [tool.effect if tool else "read" for tool in called]
    outcomes: list[asyncio.Future[Observed | BaseException]] = [asyncio.Future() for _ in calls]

    async def make(number: int) -> Observed:
        earlier = [n for n in range(number) if _depends(called[number], called[n])]
        before = [(await _result(outcomes[n]), effects[n]) for n in earlier]
        # A failed call on the world changed nothing, so the next one on it may go on.
        failed = (
            one.call
            for n, (one, _) in zip(earlier, before, strict=True)
            if one.observation.error and _is_ordered(called[number], called[n])
        )
        view = _after(state, before) if before else state
        return await observe(view, calls[number], named, behind=next(failed, None))

    async def lane(numbers: list[int]) -> None:
        try:
            for number in numbers:
                outcomes[number].set_result(await make(number))
        except BaseException as error:
            for number in (n for n in numbers if not outcomes[n].done()):
                outcomes[number].set_result(error)
            raise

    # Each lane has a path in the journal. The calls on the world share one.
    on_world = [number for number, effect in enumerate(effects) if effect == "world"]
    lanes = [[n] for n in range(len(calls)) if n not in on_world] + [on_world] * bool(on_world)
    await run.gather(partial(lane, numbers) for numbers in sorted(lanes))
    observed = [await _result(outcome) for outcome in outcomes]
    state = _after(state, list(zip(observed, effects, strict=True)))
    return replace(state, history=state.history.add(*(one.message for one in observed)), held=())


def _is_ordered(later: Tool | None, earlier: Tool | None) -> bool:
    """Reads run at once with other reads, and specialists with other specialists."""
    if later is None or (earlier and later._is_nested and earlier._is_nested):
        return False
    return later._is_deferred or bool(earlier and earlier._is_deferred)


def _depends(later: Tool | None, earlier: Tool | None) -> bool:
    sees_change = bool(later and earlier and earlier.effect == "world")
    return sees_change or _is_ordered(later, earlier)


async def _result(outcome: "asyncio.Future[Observed | BaseException]") -> Observed:
    result = outcome.result() if outcome.done() else await asyncio.shield(outcome)
    if isinstance(result, BaseException):
        raise result
    return result


def _after(state: State, outcomes: Sequence[tuple[Observed, Effect]]) -> State:
    world = dict(state.world)
    for observed, _ in outcomes:
        world = {k: v for k, v in (world | observed.world).items() if k not in observed.removed}
    receipts = (
        Receipt(one.call, one.observation, effect, state.steps, one.outcome)
        for one, effect in outcomes
    )
    return replace(state, world=world, receipts=(*state.receipts, *receipts))


async def observe(
    state: State, call: Call, tools: dict[str, Tool], *, behind: Call | None = None
) -> Observed:
    """A call's recorded outcome, or a new one. `behind` is a failed call that it depends on."""
    refusal = ""
    if behind:
        first = shorten(str(behind), 200) if behind.tool else "an unreadable call"
        refusal = f"This call was not made, because {first} came before it and did not succeed."

    async def perform(run: RunScope) -> Observed:
        return await call_if_permitted(run, state, call, tools, refusal)

    def difference(recorded: Event | None) -> str:
        return f"{call} is now called where the journal has {describe(recorded)}"

    tool = tools.get(call.tool)
    is_external = tool is not None and tool.effect == "external"
    return await current().once(call.key, perform, difference, durable=is_external)
