"""Long-term memory, around a whole run: recalled before it begins, and added to as it ends."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace

from bethink import strategies
from bethink.adapters.examples import RECALLED
from bethink.context import RunContext
from bethink.core.events import Claim, Learned, Recalled, Tried, worlds_in
from bethink.core.journal import memories_of
from bethink.core.memory import (
    EVERY_WORLD,
    UNKNOWN_WORLD,
    Remembered,
    as_example,
    learnt_in,
    world_key,
)
from bethink.core.messages import Json
from bethink.core.model import Move
from bethink.core.state import ELSEWHERE, State
from bethink.core.stop import StopRun
from bethink.core.text import ends, estimate_tokens, shorten
from bethink.core.tool import Tool
from bethink.guards.routines import ROUTINES
from bethink.guards.routines.rules import parse
from bethink.runner import best_effort, routines
from bethink.runner.config import AgentConfig
from bethink.runtime.log import started_of
from bethink.runtime.result import renumbered, result_of
from bethink.runtime.scope import RunScope
from bethink.strategies.lessons import reflect

_RECALL = "/recall"
_MAX = {"note": 50, "lesson": 3, "example": 4}
_CANDIDATES = 30
_MAX_TEXT, _OBSERVATION = 2000, 200  # characters that are kept
_MAX_MOVES = 40

Credit = Callable[[bool], Awaitable[None]]

log = logging.getLogger("bethink")
_deferred: ContextVar[list[Credit] | None] = ContextVar("deferred_credit", default=None)


async def recall(config: AgentConfig, run: RunScope, state: State, tools: Sequence[Tool]) -> State:
    """A run keeps what it began with, whatever the memory holds when it is resumed."""
    if (
        (name := config.memory)
        and not run.log.replaying
        and not any(entry.digest for entry in run.log.entries)
    ):
        memories, world = memories_of(run.journal), world_key(state.world)
        found = await memories.find(name, run.started.task, _CANDIDATES, world)
        if config.freeze_memory and not found and name not in await memories.names():
            log.warning("there is no memory %r to recall from", name)
        usable = [entry for entry in found if _fits(entry, tools)]
        usable += _untold(await memories.entries(name, "note"), world, state)
        rules = [entry for entry in await memories.entries(name, "routine") if entry.in_use]
        chosen = (*_within(config.memory_tokens, usable), *rules)
        await run.log.mark(Recalled(name, chosen), _RECALL)
    run.contents.add_notes(recalled := _recalled(run))
    entries = recalled.entries
    examples = tuple(as_example(entry) for entry in reversed(entries) if entry.kind == "example")
    parsed = (parse(entry.text) for entry in entries if entry.kind == "routine")
    state = state.set(RECALLED, examples).set(ROUTINES, tuple(filter(None, parsed)))
    return state.learn(entry.text for entry in entries if entry.kind in ("note", "lesson"))


async def remember(
    config: AgentConfig,
    run: RunScope,
    ctx: RunContext,
    state: State,
    stop: StopRun | None,
    claims: Sequence[Claim],
) -> None:
    """Only a failure of the work itself counts against an entry, and no outage or limit does."""
    if stop and stop.at_fault:
        with suppress(StopRun):
            aside = ctx.child(f"{best_effort.SCOPE}/lesson/{state.history.digest}")
            await reflect(state, stop.reason, aside, strategies.reflector_of(config.strategy))
    name = config.memory or ""
    result = result_of(run.id, run.log.entries)
    trials = [event for event in result.trace if isinstance(event, Tried)]
    lessons = [event.text for event in result.trace if isinstance(event, Learned)]
    task, memories = ends(run.started.task, _MAX_TEXT), memories_of(run.journal)
    entries = []
    if lessons:
        world = learnt_in([*await _earlier_worlds(run), *_worlds(run, state)])
        entries = [Remembered(text, task, run=run.id, world=world) for text in lessons]
        await memories.add(name, entries)

    earned = [replace(entries[-1], helped=1)] if entries and not stop else []
    if not stop and all(claim.steps for claim in claims):
        earned += _example(run, state, {step.number: step.thought for step in result.steps})
    recalled = _recalled(run)
    shown = (entry for entry in recalled.entries if entry.kind in ("lesson", "example"))
    used = [entry for entry in shown if trials or not stop or stop.at_fault]
    helped = trials[0].passed if trials else not stop

    async def credit(is_right: bool) -> None:
        if is_right and earned:
            await memories.add(name, earned)
        if used:
            await memories.credit(recalled.memory, run.id, used, helped and is_right)
        if is_right and not stop:
            await routines.learn(name, run, ctx.tools)

    if (deferred := _deferred.get()) is None:
        await credit(True)
    else:
        deferred.append(credit)


@contextmanager
def deferring_credit() -> Iterator[list[Credit]]:
    """For runs that will be graded. They keep no example and give no credit until then.

    Call each function in the list with whether the answer was right.
    """
    deferred: list[Credit] = []
    token = _deferred.set(deferred)
    try:
        yield deferred
    finally:
        _deferred.reset(token)


def _recalled(run: RunScope) -> Recalled:
    entry = run.log.recall(_RECALL)
    return entry.event if entry and isinstance(entry.event, Recalled) else Recalled("", ())


def _fits(entry: Remembered, tools: Sequence[Tool]) -> bool:
    return {move.call.tool for move in entry.moves} <= {tool.name for tool in tools}


def _untold(notes: Sequence[Remembered], world: str, state: State) -> Iterator[Remembered]:
    """The notes for this world, but for those that an earlier turn was told."""
    told = [message.text for message in state.history if message.hint] if notes else []
    for note in notes:
        if note.world in (world, EVERY_WORLD) and not any(note.text in text for text in told):
            yield note


def _within(tokens: int, found: Sequence[Remembered]) -> Iterator[Remembered]:
    """Notes and lessons come first, since they say the most in the fewest words."""
    for kind, places in _MAX.items():
        for entry in (entry for entry in found if entry.kind == kind):
            moves = (f"{move.thought} {move.call} {move.observation}" for move in entry.moves)
            parts = [entry.text, *([entry.task, *moves] if kind == "example" else [])]
            if places and (cost := sum(estimate_tokens(part) + 5 for part in parts)) <= tokens:
                tokens, places = tokens - cost, places - 1
                yield entry


def _example(run: RunScope, state: State, thoughts: dict[int, str]) -> list[Remembered]:
    """A follow-up gives none, since its task means little alone. Nor does a very long run."""
    own = [r for r in state.receipts if state.summaries or r.step != ELSEWHERE]
    moves = tuple(
        Move(
            shorten(thoughts.pop(r.step, ""), _OBSERVATION),
            r.call,
            shorten(r.observation.text, _OBSERVATION),
        )
        for r in renumbered(own, run.log.entries)
        if not r.observation.error
    )
    is_short = (
        len(moves) <= _MAX_MOVES and max(len(state.task), len(state.answer or "")) <= _MAX_TEXT
    )
    world = learnt_in(_worlds(run, state))
    if run.started.after or not is_short or not state.answer or world == UNKNOWN_WORLD:
        return []
    return [Remembered(state.answer, state.task, "example", moves, run.id, world=world)]


def _worlds(run: RunScope, state: State) -> list[Mapping[str, Json]]:
    return [*worlds_in(entry.event for entry in run.log.entries), state.world]


async def _earlier_worlds(run: RunScope) -> list[Mapping[str, Json]]:
    """A follow-up's lesson may quote any turn of its conversation."""
    worlds, after = list[Mapping[str, Json]](), run.started.after
    while after:
        entries = (await run.journal.read(after[0]))[: after[1]]
        worlds += worlds_in(entry.event for entry in entries)
        after = started_of(entries).after
    return worlds
