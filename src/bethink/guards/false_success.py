"""Sending back, once, an answer that claims an action which failed or was never tried."""

from bethink.context import Guard, NextStep, RunContext
from bethink.core.errors import ContextOverflowError
from bethink.core.state import Slot, State
from bethink.core.stop import StopRun, preserve_state
from bethink.judges.actions import unsupported

_SENT_BACK = Slot("false success sent back", False, inherit=True)
_ADVICE = (
    "If the user wants it, and it is still to be done and has not been refused, make the call. "
    "Otherwise answer again, and say plainly what was and was not done, and by whom."
)


class FalseSuccess(Guard):
    """It asks the model itself, so that the answer can stand if that fails.

    It is therefore the innermost guard: the others see the second reply as the step's.
    """

    name = "false_success"

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        state = await call_next(state)
        if state.answer is None or state.held or state.get(_SENT_BACK) or ctx.expects_code:
            return state
        if not (claims := unsupported(state, ctx.tools, ctx.earlier_content)):
            return state
        feedback = f"Your answer was not sent: {'; '.join(map(str, claims[:5]))}. {_ADVICE}"
        await ctx.notify(self.name, feedback)
        state = state.set(_SENT_BACK, True)
        withdrawn = state.note(feedback).replace(answer=None, rejected=state.answer)
        try:
            again, reading = await ctx.generate(withdrawn)
        except (StopRun, ContextOverflowError):  # an outage or a limit
            return state
        with preserve_state(withdrawn):
            return await ctx.execute(again, reading.calls)
