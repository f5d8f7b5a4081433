"""What a follow-up question starts from."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.core.errors import SetupError, StoreError
from bethink.core.events import Ended, Entry, Overflowed, Replied, Started, Steered
from bethink.core.journal import Journal
from bethink.core.messages import History, Json, Message
from bethink.core.state import State
from bethink.runtime.log import Log


async def end_of(journal: Journal, run_id: str) -> tuple[str, int]:
    """A run, and how far it has come: it may yet be resumed, and its follow-up must not change."""
    entries = await journal.read(run_id)
    if not entries:
        raise SetupError(f"there is no run {run_id!r} to follow up")
    last = entries[-1].event
    if not isinstance(last, Ended) or last.status in ("waiting", "in_doubt"):
        raise SetupError(f"run {run_id!r} has not ended; resume it before following it up")
    return run_id, len(entries)


async def id_of(journal: Journal, run_id: str) -> str:
    """The id of the first run of this run's conversation."""
    started = (await journal.read(run_id))[0].event
    assert isinstance(started, Started)
    if started.after and not started.conversation:
        return await id_of(journal, started.after[0])
    return started.conversation or run_id


async def entries_before(journal: Journal, started: Started) -> list[Entry]:
    earlier: list[Entry] = []
    while started.after:
        run_id, count = started.after
        entries = (await journal.read(run_id))[:count]
        if len(entries) < count or not isinstance(entries[0].event, Started):
            raise StoreError(f"run {run_id!r}, which this one continues, is gone")
        started, earlier = entries[0].event, entries + earlier
    return earlier


def first_state(started: Started, instructions: str, log: Log, earlier: Sequence[Entry]) -> State:
    history = History().add(Message("system", instructions)) if instructions else History()
    world: dict[str, Json] = {}
    tokens, model_info, model = 0, started.model_info, ""
    for entry in earlier:
        match entry.event:
            case Started() | Steered():
                model = entry.event.model
            case Overflowed(window=int(window)) if model == started.model:
                model_info = replace(model_info, window=window)
            case Replied(step=True, usage=usage):
                tokens = usage.total_tokens
            case Ended(history=link, world=left) if link:
                history, world = log.history(link), left
    state = State(
        started.task, history, world | started.world, model_info=model_info, tokens=tokens
    )
    return state.add(Message("user", started.task))
