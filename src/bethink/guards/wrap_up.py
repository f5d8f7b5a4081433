"""The best answer that can be given when a run has to stop."""

from contextlib import suppress
from dataclasses import replace

from bethink.core.errors import ContextOverflowError
from bethink.core.model import ReplyConstraint
from bethink.core.state import State
from bethink.core.text import ends
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies.react import request_for
from bethink.strategies.turn import StrategyConfig, read

PATH = "/wrap-up"

_LAST_CALL = "No more tools can be used. Give your best answer now, from what you have found."


async def best_effort(halt: StopRun, state: State, kit: StrategyConfig) -> str | None:
    given = state.answer or state.rejected
    if given or halt.status not in ("stuck", "budget"):
        return given
    has_material = (state.receipts or state.thoughts) and not state.episode
    if halt.may_wrap_up and has_material and (answer := await _last_word(state, kit)):
        return answer
    found = (r.observation.text for r in reversed(state.receipts) if not r.observation.error)
    thought = "" if state.episode else state.thought
    return thought or ends(next(found, ""), 1000) or None


async def _last_word(state: State, kit: StrategyConfig) -> str | None:
    """Off to the side, so that a resume with more budget goes on as if it had not been asked."""
    request = replace(
        request_for(state.note(_LAST_CALL), kit), constraint=ReplyConstraint(thought=False)
    )
    with suppress(StopRun, ContextOverflowError), current().within(f"{PATH}/{request.digest}"):
        replied = await ask(request, step=False)
        return read(request, replied, replied.replies[0]).answer
    return None
