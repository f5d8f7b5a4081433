"""Carrying out a plan's items, each in a conversation of its own.

Items that run at once cannot see one another, so their external calls are held. These are then
made with each item knowing what the others have done, and never two alike at once.
"""

import re
from asyncio import Semaphore
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bethink.context import RunContext, Strategy
from bethink.core.events import Planned
from bethink.core.messages import Call
from bethink.core.state import ELSEWHERE, State, changes_in
from bethink.core.stop import StopRun
from bethink.core.text import ends
from bethink.core.tool import Tool
from bethink.strategies import subtasks
from bethink.strategies.plan import outline
from bethink.strategies.plan.outline import PLAN, Item, PlanState
from bethink.tools.annotations import takes_context

_MAX_STEPS = 10  # steps for one item
_ROOM, _LINE = 12_000, 100  # characters
_CANNOT = re.compile(r"^\W*CANNOT\b\W*|\bCANNOT\W*:")
_INSTRUCTION = (
    "Do that part and no other, and answer with what you found or did. If it cannot be done, or "
    'what you find makes the plan wrong, answer "CANNOT:" and the reason.'
)


async def advance(state: State, inner: str | Strategy, ctx: RunContext) -> State:
    """Make the calls that are held, or else take every ready item as far as it can go."""
    items = list(state.get(PLAN).items)
    held = {place: i.work.held for place, i in enumerate(items) if i.work and i.work.held}
    places = [*held][:1] if state.held else _distinct(held) or _ready(items)
    if state.episode or any(map(_may_change_world, ctx.tools)):
        places = places[:1]  # two changes to one value, or two plays of an episode, do not merge
    begun = (items[place].work or _begin(state, items, place, ctx) for place in places)
    starts = [subtasks.inherit_receipts(start, state) for start in begun]
    at_once = Semaphore(1 if ctx.adapter(state).is_embedded else len(places))

    async def work(start: State, branch: RunContext) -> tuple[State, StopRun | None]:
        go = branch.step if held else partial(branch.until_answered, last=_MAX_STEPS)
        async with at_once:
            return await subtasks.attempt(go(inner, start), start)

    inside = ctx.child(speculative=not held, stream=False)
    attempts = await inside.parallel(partial(work, start) for start in starts)
    for place, start, (end, stop) in zip(places, starts, attempts, strict=True):
        state = _merge(state, start, end)
        items[place] = _after(items[place], end, stop)
    plan = replace(state.get(PLAN), items=tuple(items))
    waiting = (item.work.held for item in items if item.work and item.work.held and ctx.speculative)
    state = replace(state.set(PLAN, plan), steps=state.steps + 1, held=next(waiting, ()))
    for _, stop in attempts:
        if stop and not stop.is_dead_end:
            stop.state = reported(replace(state, held=()), plan, ctx)
            raise stop
    if any(items[place].outcome is not None for place in places):
        await ctx.emit(Planned(outline.written(plan)))
    return state


def reported(state: State, plan: PlanState, ctx: RunContext) -> State:
    findings = _findings(plan.items, range(len(plan.items)), state, ctx)
    closing = ctx.adapter(state).final_question(state.task)
    note = f"The task was split into parts, with these outcomes:\n{findings}\n{closing}"
    return state.note(note).set(PLAN, replace(plan, reported=True))


def _ready(items: Sequence[Item]) -> list[int]:
    ended = {place for place, item in enumerate(items) if item.outcome is not None}
    return [p for p, item in enumerate(items) if p not in ended and ended >= set(item.needs)]


def _may_change_world(tool: Tool) -> bool:
    """Built-in tools keep only cursors and variables there, which merge."""
    if tool.calls:
        return any(map(_may_change_world, tool.calls))
    is_built_in = str(getattr(tool.function, "__module__", "")).startswith("bethink.")
    return tool.effect != "read" and not is_built_in and takes_context(tool.function)


def _distinct(held: dict[int, tuple[Call, ...]]) -> list[int]:
    """Of two items that hold the same call, the second waits to see what the first did."""
    places, keys = [], set[str]()
    for place, calls in held.items():
        if keys.isdisjoint(theirs := [call.key for call in calls]):
            places.append(place)
            keys.update(theirs)
    return places


def _begin(state: State, items: Sequence[Item], place: int, ctx: RunContext) -> State:
    item, through_task = items[place], state.history.through_task()
    since = list(state.history)[len(list(through_task)) :]
    part, known = outline.filled_in(item, items), _findings(items, item.needs, state, ctx)
    briefing = [
        f"The whole task: {state.task}",
        *(message.text for message in since if message.role == "note"),
        f"Other parts, with their outcomes:\n{known}" * bool(known),
        f"Your part: {part}",
        _INSTRUCTION,
    ]
    task = ctx.adapter(state).subtask(part, "\n\n".join(filter(None, briefing)))
    inherited = {slot: value for slot, value in state.slots.items() if slot.inherit}
    start = State(task, through_task, state.world, (), state.model_info, lessons=state.lessons)
    return replace(start, history=through_task.with_task(state.task, task), slots=inherited)


def _findings(items: Sequence[Item], needed: Sequence[int], state: State, ctx: RunContext) -> str:
    """Those that are needed share a quarter of the window, and the rest have a line each."""
    room = ctx.adapter(state).max_observation or state.model_info.window or _ROOM
    share = max(room // max(len(needed), 1), _LINE)
    return "\n".join(
        f"{place + 1}. {outline.filled_in(item, items)} → "
        + ends(item.outcome, share if place in needed else _LINE)
        for place, item in enumerate(items)
        if item.outcome is not None
    )


def _merge(whole: State, start: State, end: State) -> State:
    changes, removed = changes_in(start.world, end.world)
    world = {key: value for key, value in {**whole.world, **changes}.items() if key not in removed}
    whole = replace(subtasks.merge_receipts(whole, start, end), world=world)
    for slot, value in end.slots.items():
        if slot.inherit and value != start.get(slot):
            whole = replace(whole.set(slot, value), model_info=end.model_info)
    return whole


def _after(item: Item, end: State, stop: StopRun | None) -> Item:
    def failure(why: str) -> Item:
        return replace(item, work=None, outcome=why, failed=True)

    if stop:
        return failure(stop.reason) if stop.is_dead_end else item
    if end.answer is None:
        is_late = end.steps >= _MAX_STEPS and not end.held
        return (
            failure(f"it had no outcome in {_MAX_STEPS} steps")
            if is_late
            else replace(item, work=end)
        )
    if _CANNOT.search(end.answer):
        return failure(_CANNOT.sub("", end.answer).strip())
    last = end.receipts[-1] if end.receipts else None
    if last and last.step != ELSEWHERE and last.observation.error and not last.call.problem:
        return failure(f"{end.answer} (its last call failed: {last.brief(300)})")
    return replace(item, work=None, outcome=end.answer)
