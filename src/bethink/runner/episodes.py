"""Beginning an episode in an environment, before the first step."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.core.episode import KEY, with_opening
from bethink.core.events import Opened
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.threads import in_thread
from bethink.core.tool import Tool
from bethink.runtime.execution import describe_error
from bethink.runtime.log import Log

_PATH = "/opening"


async def begin(log: Log, state: State, tools: Sequence[Tool]) -> State:
    """What is first seen becomes part of the task, which trials, judges and compaction all keep."""
    world = {key: value for key, value in state.world.items() if key.split("/")[0] != KEY}
    reset = next((tool._opening for tool in tools if tool._opening), None)
    if reset is None:
        return replace(state, world=world) if state.episode else state
    if (entry := log.recall(_PATH)) and isinstance(entry.event, Opened):
        opening = entry.event
    else:
        try:
            opening = Opened(*await in_thread(reset))
        except Exception as error:
            reason = f"cannot reset the environment: {describe_error(error)}"
            raise StopRun("failed", reason, cause="environment_error") from error
        await log.mark(opening, _PATH)
    task = with_opening(state.task, opening.observation.text)
    history, [asked] = state.history.with_task(state.task, task).without_last(1)
    history = history.add(replace(asked, images=asked.images + opening.observation.images))
    return replace(state, task=task, history=history, world=world | opening.world)
