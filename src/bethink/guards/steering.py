"""Taking up what a fork or a resume changed: the model, or the thought that a step starts from."""

from dataclasses import replace

from bethink.core.events import Steered
from bethink.core.messages import Message
from bethink.core.state import State, Step
from bethink.runtime.run import current


def path_after(steps: int) -> str:
    return f"/steered{steps}"


def steered(turn: Step) -> Step:
    async def step(state: State) -> State:
        entry = current().log.recall(path_after(state.steps))
        if entry and isinstance(change := entry.event, Steered):
            state = replace(state, traits=change.traits)
            if change.thought:
                state = state.add(Message("assistant", f"Thought: {change.thought}"))
                state = replace(state, thought=change.thought).note("Go on from that thought.")
        return await turn(state)

    return step
