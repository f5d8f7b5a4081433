"""Making the calls of one reply, in an order that is safe.

A call that changes something runs after all the calls written before it, and before all those
written after it. If a call waits, is denied or fails, those that depend on it are not made.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from bethink.core.events import Committed, Event, Observed
from bethink.core.messages import Call
from bethink.core.state import Receipt, State
from bethink.core.text import shorten
from bethink.core.tool import Effect, Tool
from bethink.runtime.execution import uninterrupted
from bethink.runtime.log import INNER, calls_in
from bethink.runtime.permission import Ruling, call_if_permitted
from bethink.runtime.scope import RunScope, describe

Review = Callable[[Call, int, State], Awaitable[Ruling]]
"""Asks the guards about a call, which has this number in its reply."""


async def act(
    run: RunScope, state: State, calls: Sequence[Call], tools: Sequence[Tool], review: Review
) -> State:
    """In speculative work, all the calls are held if one is external or may need a person."""
    named = {tool.name: tool for tool in tools}
    called = [None if call.problem else named.get(call.tool) for call in calls]
    rulings: dict[int, Ruling] = {}

    async def ruling(number: int, view: State) -> Ruling:
        if number not in rulings:
            rulings[number] = await review(calls[number], number, view)
        return rulings[number]

    if run.speculative and (
        any(tool and tool._is_deferred for tool in called)
        or any([(await ruling(number, state)).concern for number in range(len(calls))])
    ):
        return replace(state, held=tuple(calls))
    if state.held:
        await run.log.mark(Committed(state.held), run.next_path())
    effects: list[Effect] = [tool.effect if tool else "read" for tool in called]
    outcomes: list[asyncio.Future[Observed | BaseException]] = [asyncio.Future() for _ in calls]

    async def make(scope: RunScope, number: int) -> Observed:
        earlier = [n for n in range(number) if _depends(called[number], called[n])]
        before = [(await _result(outcomes[n]), effects[n]) for n in earlier]
        # A failed call on the world changed nothing, so the next one on it may go on.
        failed = (
            one.call
            for n, (one, _) in zip(earlier, before, strict=True)
            if one.observation.error and _is_ordered(called[number], called[n])
        )
        view = _after(state, before) if before else state
        if blocker := next(failed, None):
            first = shorten(str(blocker), 200) if blocker.tool else "an unreadable call"
            why = f"This call was not made, because {first} came before it and did not succeed."
            rulings[number] = Ruling(calls[number], refusal=why)
        return await observe(scope, view, calls[number], named, await ruling(number, view))

    async def lane(numbers: list[int], scope: RunScope) -> None:
        try:
            for number in numbers:
                outcomes[number].set_result(await make(scope, number))
        except BaseException as error:
            for number in (n for n in numbers if not outcomes[n].done()):
                outcomes[number].set_result(error)
            raise

    # Each lane has a path in the journal. The calls on the world share one.
    on_world = [number for number, effect in enumerate(effects) if effect == "world"]
    lanes = [[n] for n in range(len(calls)) if n not in on_world] + [on_world] * bool(on_world)
    path = f"{run.path}/{run.taken + 1}/"
    await run.gather(partial(lane, numbers) for numbers in sorted(lanes))
    observed = [await _result(outcome) for outcome in outcomes]
    if any(tool and tool.calls for tool in called):
        state = _with_inner_effects(state, run, path)
    state = _after(state, list(zip(observed, effects, strict=True)))
    return replace(state, history=state.history.add(*(one.message for one in observed)), held=())


def _is_ordered(later: Tool | None, earlier: Tool | None) -> bool:
    """Reads run at once with other reads, and specialists with other specialists."""
    if later is None or (earlier and _is_specialist(later) and _is_specialist(earlier)):
        return False
    return later._is_deferred or bool(earlier and earlier._is_deferred)


def _is_specialist(tool: Tool) -> bool:
    return tool._is_nested and not tool.calls


def _depends(later: Tool | None, earlier: Tool | None) -> bool:
    sees_change = bool(later and earlier and earlier.effect == "world")
    return sees_change or _is_ordered(later, earlier)


async def _result(outcome: "asyncio.Future[Observed | BaseException]") -> Observed:
    result = outcome.result() if outcome.done() else await asyncio.shield(outcome)
    if isinstance(result, BaseException):
        raise result
    return result


def _after(state: State, outcomes: Sequence[tuple[Observed, Effect]]) -> State:
    world = state.world
    for observed in (one for one, _ in outcomes if one.world or one.removed):
        world = {k: v for k, v in {**world, **observed.world}.items() if k not in observed.removed}
    receipts = (
        Receipt(one.call, one.observation, effect, state.steps, one.outcome)
        for one, effect in outcomes
    )
    return replace(state, world=world, receipts=(*state.receipts, *receipts))


def _with_inner_effects(state: State, run: RunScope, path: str) -> State:
    """The external calls that tools made beneath this path are part of the state's work too."""
    beneath = (entry for entry in run.log.entries if entry.path.startswith(path))
    inner = calls_in([entry for entry in beneath if INNER in entry.path.removeprefix(path)])
    made = (one for one in inner if one.effect == "external" or one.outcome == "repeat")
    added = (replace(receipt, step=state.steps) for receipt in made)
    return replace(state, receipts=(*state.receipts, *added))


async def observe(
    run: RunScope, state: State, call: Call, tools: dict[str, Tool], ruling: Ruling
) -> Observed:
    """The recorded outcome of the call that the model asked for, or a new one."""

    async def perform(scope: RunScope) -> Observed:
        observed = await call_if_permitted(scope, state, ruling, tools)
        origin = "outside" if tool and tool.outside else tool._origin if tool else "nowhere"
        return observed if origin == observed.origin else replace(observed, origin=origin)

    def difference(recorded: Event | None) -> str:
        return f"{call} is now called where the journal has {describe(recorded)}"

    tool = tools.get(call.tool)
    is_external = tool is not None and tool.effect == "external"
    outcome = run.once(call.key, perform, difference, durable=is_external)
    if tool is None or not is_external or tool._is_nested:
        return await outcome
    # Cancelling a call that is under way would leave it in doubt, so it finishes and is recorded.
    task = asyncio.create_task(outcome)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        run.log.is_closing = True
        await uninterrupted(task)
        raise
