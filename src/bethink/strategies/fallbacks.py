"""The ReAct paper's two ways to combine what a model knows with what it can look up."""

from dataclasses import replace

from bethink.context import RunContext
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.strategies.direct import SelfConsistency

_MAX_REACT_STEPS = 7  # as in the paper


class ReactThenVote:
    name, composite = "react-then-cot-sc", True

    async def step(self, state: State, ctx: RunContext) -> State:
        if state.held or state.steps < min(_MAX_REACT_STEPS, ctx.max_steps - 1):
            try:
                return await ctx.step("react", state)
            except StopRun as stop:
                if not stop.is_dead_end or stop.state is None:
                    raise
                state = stop.state
        await ctx.notify("fallback", "ReAct found no answer, so the model's own is voted on")
        state = replace(state, history=state.history.through_task(), tokens=0)
        return await ctx.until_answered("cot-sc", state)


class VoteThenReact:
    name, composite = "cot-sc-then-react", True

    async def step(self, state: State, ctx: RunContext) -> State:
        if state.steps > bool(state.thoughts):  # a tree of thoughts before it took a step
            return await ctx.step("react", state)
        state = await ctx.step(SelfConsistency(quorum=0.5), state)
        if state.answer is None:
            await ctx.notify("fallback", "the vote settled nothing, so the tools are used")
        return state
