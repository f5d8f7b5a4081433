"""The ReAct paper's two ways to combine what a model knows with what it can look up."""

from dataclasses import replace

from bethink.core.state import State, Step
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies.direct import cot_sc, vote
from bethink.strategies.react import react
from bethink.strategies.turn import StrategyConfig, until_answered

_PATIENCE = 7  # steps, as in the paper


def react_then_cot_sc(kit: StrategyConfig) -> Step:
    acting, voting = react(kit), until_answered(cot_sc(kit))

    async def turn(state: State) -> State:
        # By the limit that the run began with, so that a resume with more takes the same path.
        if state.held or state.steps < min(_PATIENCE, current().started.max_steps - 1):
            try:
                return await acting(state)
            except StopRun as halt:
                if not halt.is_dead_end or halt.state is None:
                    raise
                state = halt.state
        await current().emit_notice(
            "fallback", "ReAct found no answer, so the model's own is voted on"
        )
        return await voting(replace(state, history=state.history.through_task(), tokens=0))

    return turn


def cot_sc_then_react(kit: StrategyConfig) -> Step:
    voting, acting = kit.guard(vote(kit, quorum=0.5)), react(kit)

    async def turn(state: State) -> State:
        if state.steps > bool(state.thoughts):  # a tree of thoughts before it took a step
            return await acting(state)
        state = await voting(state)
        if state.answer is None:
            await current().emit_notice(
                "fallback", "the vote settled nothing, so the tools are used"
            )
        return state

    return turn
