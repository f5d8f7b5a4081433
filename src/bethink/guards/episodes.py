"""Beginning an episode before the first step, and ending the work when it ends."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.core.episode import KEY
from bethink.core.events import Opened
from bethink.core.messages import Message
from bethink.core.state import State, Step
from bethink.core.threads import in_thread
from bethink.core.tool import Tool
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun

_OPENING = "/opening"


async def opened(state: State, tools: Sequence[Tool]) -> State:
    """What is first seen becomes part of the task, which trials, judges and compaction all keep."""
    world = {key: value for key, value in state.world.items() if key.split("/")[0] != KEY}
    begin = next((tool._opening for tool in tools if tool._opening), None)
    if begin is None:
        return replace(state, world=world) if state.episode else state
    log = current().log
    if (entry := log.recall(_OPENING)) and isinstance(entry.event, Opened):
        opening = entry.event
    else:
        try:
            opening = Opened(*await in_thread(begin))
        except Exception as error:
            raise StopRun("failed", f"cannot reset the environment: {error!r}") from error
        await log.mark(opening, _OPENING)
    task = with_opening(state.task, opening.observation.text)
    history = state.history.without_last(1)[0].add(
        Message("user", task, images=opening.observation.images)
    )
    return replace(state, task=task, history=history, world=world | opening.world)


def with_opening(task: str, seen: str) -> str:
    return f"{task}\nObservation: {seen}"


def ending(turn: Step) -> Step:
    """The last thing seen is the answer: the model has nothing to add to the reward."""

    def is_over(state: State) -> bool:
        return bool(state.episode and state.episode.ended and not state.held)

    async def step(state: State) -> State:
        state = state if is_over(state) else await turn(state)
        if not is_over(state):
            return state
        seen = (r.observation for r in reversed(state.receipts) if r.effect == "world")
        last = next((one.text for one in seen if not one.error), "The episode is over.")
        return replace(state, answer=last)

    return step
