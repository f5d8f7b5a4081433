"""Taking up what a fork or a resume changed: the model, or the thought that a step starts from."""

from dataclasses import replace

from bethink.core.messages import Message
from bethink.core.state import State, Step
from bethink.models.notation import GO_ON
from bethink.runtime.scope import current


def steered(turn: Step) -> Step:
    """Each branch takes a change up at its first turn that the journal did not hold by then."""

    async def step(state: State) -> State:
        run = current()
        changes = [] if state.held else run.log.steerings_before(f"{run.path}/{run.taken + 1}")
        for change in changes[state.steered :]:
            state = replace(state, model_info=change.model_info, steered=state.steered + 1)
            if change.thought:
                state = state.add(Message("assistant", f"Thought: {change.thought}"))
                state = replace(state, thought=change.thought).hint(GO_ON)
        return await turn(state)

    return step
