"""The ReAct paper's two ways to combine what a model knows with what it can look up."""

from dataclasses import replace

from bethink.core.state import State, Step
from bethink.runtime.halt import Halt
from bethink.runtime.run import current
from bethink.strategies.direct import cot_sc, vote
from bethink.strategies.react import react
from bethink.strategies.turn import Kit, until_answered

_PATIENCE = 7  # steps, as in the paper


def react_then_cot_sc(kit: Kit) -> Step:
    # From the limit that the run began with, so that a resume with more steps takes the same path.
    first = react(kit, steps=lambda: min(_PATIENCE, current().started.max_steps - 1))

    async def strategy(start: State) -> State:
        try:
            state = await first(start)
        except Halt as halt:
            if halt.status != "stuck" or halt.state is None:
                raise
            state = halt.state
        if state.answer is not None:
            return state
        await current().tell("fallback", "ReAct found no answer, so the model's own is voted on")
        return await cot_sc(kit)(replace(state, history=start.history, tokens=start.tokens))

    return strategy


def cot_sc_then_react(kit: Kit) -> Step:
    first = until_answered(kit.guard(vote(kit, quorum=0.5)), steps=lambda: 1)

    async def strategy(state: State) -> State:
        state = await first(state)
        if state.answer is None:
            await current().tell("fallback", "the vote settled nothing, so the tools are used")
        return await react(kit)(state)

    return strategy
