"""Carrying out a plan's items, each in a conversation of its own.

Items that run at once cannot see one another, so their external calls are held. These are then
made with each item knowing what the others have done, and never two alike at once.
"""

import re
from asyncio import Semaphore
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from bethink.core.events import Planned
from bethink.core.messages import Call, Message
from bethink.core.state import ELSEWHERE, Item, PlanState, State, Step, changes_in
from bethink.core.text import ends
from bethink.core.tool import Tool
from bethink.models import notation
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies import parts
from bethink.strategies.plan import outline
from bethink.strategies.turn import until_answered

_PATIENCE = 10  # steps for one item
_ROOM, _LINE = 12_000, 100  # characters
_CANNOT = re.compile(r"^\W*CANNOT\b\W*|\bCANNOT\W*:")
_DUTY = (
    "Do that part and no other, and answer with what you found or did. If it cannot be done, or "
    'what you find makes the plan wrong, answer "CANNOT:" and the reason.'
)


async def carry_on(state: State, turn: Step, tools: Sequence[Tool]) -> State:
    """Make the calls that are held, or else take every ready item as far as it can go."""
    assert state.plan
    run, items = current(), list(state.plan.items)
    held = {place: i.work.held for place, i in enumerate(items) if i.work and i.work.held}
    places = [*held][:1] if state.held else _unlike(held, tools) or _ready(items)
    places = places[:1] if state.episode else places  # two plays of one episode cannot be merged
    starts = [
        parts.inherit_receipts(items[p].work or _begun(state, items, p), state) for p in places
    ]
    work = turn if held else until_answered(turn, last=_PATIENCE)
    # The embedded model would read each conversation again whenever it turned from another.
    at_once = Semaphore(1 if state.model_info.grammar else len(places))
    with run.within(run.next_path(), holding=run.holding or not held, on_delta=None) as scope:
        attempts = await scope.gather(partial(_attempt, work, start, at_once) for start in starts)

    for place, start, (end, halt) in zip(places, starts, attempts, strict=True):
        state = _absorbed(state, start, end)
        items[place] = _after(items[place], end, halt)
    assert state.plan
    plan = replace(state.plan, items=tuple(items))
    waiting = (item.work.held for item in items if item.work and item.work.held and run.holding)
    state = replace(state, plan=plan, steps=state.steps + 1, held=next(waiting, ()))
    for _, halt in attempts:
        if halt and not halt.is_dead_end:
            halt.state = reported(replace(state, held=()), plan)
            raise halt
    if any(items[place].outcome is not None for place in places):
        await run.mark(Planned(outline.written(plan)))
    return state


def reported(state: State, plan: PlanState) -> State:
    findings = _findings(plan.items, range(len(plan.items)), state)
    closing = (
        notation.reminder(state.task) if state.model_info.needs_guidance else "Now answer the task."
    )
    state = state.note(
        f"The task was split into parts, with these outcomes:\n{findings}\n{closing}"
    )
    return replace(state, plan=replace(plan, reported=True))


def _ready(items: Sequence[Item]) -> list[int]:
    ended = {place for place, item in enumerate(items) if item.outcome is not None}
    return [p for p, item in enumerate(items) if p not in ended and ended >= set(item.needs)]


def _unlike(held: dict[int, tuple[Call, ...]], tools: Sequence[Tool]) -> list[int]:
    named = {tool.name: tool for tool in tools}
    places, calls = [], list[Call]()
    for place, theirs in held.items():
        pairs = product((call for call in theirs if call.tool in named), calls)
        if not any(named[one.tool]._is_same(one, other) for one, other in pairs):
            places.append(place)
            calls += theirs
    return places


def _begun(state: State, items: Sequence[Item], place: int) -> State:
    """A small model is given its item alone: it would answer the whole task if it saw that."""
    item, through_task = items[place], state.history.through_task()
    task = outline.filled_in(item, items)
    if not state.model_info.needs_guidance:
        since = list(state.history)[len(list(through_task)) :]
        known = _findings(items, item.needs, state)
        brief = [
            f"The whole task: {state.task}",
            *(message.text for message in since if message.role == "note"),
            f"Other parts, with their outcomes:\n{known}" * bool(known),
            f"Your part: {task}",
            _DUTY,
        ]
        task = "\n\n".join(filter(None, brief))
    history = through_task.without_last(1)[0].add(Message("user", task))
    return State(
        task,
        history,
        state.world,
        model_info=state.model_info,
        steered=state.steered,
        lessons=state.lessons,
    )


def _findings(items: Sequence[Item], needed: Sequence[int], state: State) -> str:
    """Those that are needed share a quarter of the window, and the rest have a line each."""
    room = (
        2 * state.model_info.room
        if state.model_info.needs_guidance
        else state.model_info.window or _ROOM
    )
    share = max(room // max(len(needed), 1), _LINE)
    return "\n".join(
        f"{place + 1}. {outline.filled_in(item, items)} → "
        + ends(item.outcome, share if place in needed else _LINE)
        for place, item in enumerate(items)
        if item.outcome is not None
    )


def _absorbed(whole: State, start: State, end: State) -> State:
    changes, removed = changes_in(start.world, end.world)
    world = {key: value for key, value in {**whole.world, **changes}.items() if key not in removed}
    whole = replace(parts.merge_receipts(whole, start, end), world=world)
    is_steered = end.steered > whole.steered
    return replace(whole, steered=end.steered, model_info=end.model_info) if is_steered else whole


async def _attempt(work: Step, start: State, at_once: Semaphore) -> tuple[State, StopRun | None]:
    async with at_once:
        return await parts.attempt(work, start)


def _after(item: Item, end: State, halt: StopRun | None) -> Item:
    def broken(why: str) -> Item:
        return replace(item, work=None, outcome=why, broke=True)

    if halt:
        return broken(halt.reason) if halt.is_dead_end else item
    if end.answer is None:
        is_late = end.steps >= _PATIENCE and not end.held
        return (
            broken(f"it had no outcome in {_PATIENCE} steps")
            if is_late
            else replace(item, work=end)
        )
    if _CANNOT.search(end.answer):
        return broken(_CANNOT.sub("", end.answer).strip())
    last = end.receipts[-1] if end.receipts else None
    if last and last.step != ELSEWHERE and last.observation.error and not last.call.problem:
        return broken(f"{end.answer} (its last call failed: {last.brief(300)})")
    return replace(item, work=None, outcome=end.answer)
