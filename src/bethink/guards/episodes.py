"""Ending the work when its episode ends."""

from dataclasses import replace

from bethink.context import Guard, NextStep, RunContext
from bethink.core.state import State


class EpisodeEnd(Guard):
    """The last thing seen is the answer: the model has nothing to add to the reward."""

    name = "episode"

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        state = state if _is_over(state) else await call_next(state)
        if not _is_over(state):
            return state
        seen = (r.observation for r in reversed(state.receipts) if r.effect == "world")
        last = next((one.text for one in seen if not one.error), "The episode is over.")
        return replace(state, answer=last)


def _is_over(state: State) -> bool:
    return bool(state.episode and state.episode.ended and not state.held)
