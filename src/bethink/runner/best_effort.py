"""The best answer that can be given when a run has to stop."""

from contextlib import suppress
from dataclasses import replace

from bethink.context import RunContext
from bethink.core.errors import ContextOverflowError
from bethink.core.model import ReplyConstraint
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.text import ends

SCOPE = "wrap-up"

_PROMPT = "No more tools can be used. Give your best answer now, from what you have found."


async def best_effort(stop: StopRun, state: State, ctx: RunContext) -> str | None:
    given = state.answer or state.rejected
    if given or stop.status not in ("stuck", "budget"):
        return given
    has_material = (state.receipts or state.thoughts) and not state.episode
    if stop.wrap_up and has_material and (answer := await _ask(state, ctx)):
        return answer
    found = (r.observation.text for r in reversed(state.receipts) if not r.observation.error)
    thought = "" if state.episode else state.thought
    return thought or ends(next(found, ""), 1000) or None


async def _ask(state: State, ctx: RunContext) -> str | None:
    """In a scope of its own, so that a resume with more budget goes on as if it was not asked."""
    request = replace(ctx.request(state.note(_PROMPT)), constraint=ReplyConstraint(thought=False))
    with suppress(StopRun, ContextOverflowError):
        completion = await ctx.child(f"{SCOPE}/{request.digest}").complete(request)
        return ctx.adapter(state).parse(request, completion, completion.replies[0]).answer
    return None
