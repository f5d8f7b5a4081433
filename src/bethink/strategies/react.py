"""ReAct (Yao et al., 2022): a thought, an action and its observation, until there is an answer."""

from dataclasses import dataclass

from bethink.context import RunContext
from bethink.core.state import State


@dataclass(frozen=True)
class React:
    """Without thoughts it is "act", and without tools it is a chain of thought, "cot"."""

    name: str = "react"
    thoughts: bool | None = None
    uses_tools: bool = True

    async def step(self, state: State, ctx: RunContext) -> State:
        if self.thoughts is not None:
            ctx = ctx.replace(thoughts=self.thoughts, tools=ctx.tools if self.uses_tools else ())
        state, reading = await ctx.generate(state)
        return await ctx.execute(state, reading.calls)
