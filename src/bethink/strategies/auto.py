"""ReAct that backtracks when there is evidence of trouble, and otherwise costs what ReAct does.

The evidence is what code can see without a model: a loop, a last call that failed or found nothing,
an answer that the check sent back, or one that states what no observation does.
"""

from dataclasses import dataclass, replace

from bethink.context import RunContext
from bethink.core.state import Receipt, Slot, State
from bethink.core.stop import StopRun
from bethink.core.text import ends
from bethink.judges import grounding
from bethink.judges.outcomes import has_failed, is_empty, is_miss
from bethink.strategies import subtasks

_RETRIES = 3
_STEPS = 8  # of a retry
_MAX_TROUBLE = 600  # characters
_ADVICE = (
    "Correct that mistake, and keep what was right. If there is really nothing to find, say so. "
    "The task is still: {task}"
)

_CHECKPOINT: Slot[State | None] = Slot("last good state", None)


@dataclass(frozen=True)
class _Try:
    end: State
    stop: StopRun | None
    trouble: str
    misses: tuple[Receipt, ...]
    """Its last calls, if none of them gave a result."""

    def agrees_with(self, other: "_Try") -> bool:
        """Both found nothing, by different calls that worked."""
        calls = [
            {r.call.key for r in one.misses if not has_failed(r.observation)}
            for one in (self, other)
        ]
        return bool(calls[0] and calls[1] and calls[0] != calls[1])


class Auto:
    name, composite, breadth = "auto", True, 2

    async def step(self, state: State, ctx: RunContext) -> State:
        checkpoint = state.get(_CHECKPOINT) or state
        first = await _step(state.set(_CHECKPOINT, None), checkpoint, ctx)
        if first.stop and not first.stop.is_dead_end:
            raise first.stop
        # Work that was sent back before has had its retries, and goes on as ReAct would.
        if first.trouble and checkpoint.rejected is None:
            return await _retry(first, checkpoint, ctx)
        if first.stop:
            raise first.stop
        return first.end.set(_CHECKPOINT, checkpoint) if first.misses else first.end


async def _retry(first: _Try, checkpoint: State, ctx: RunContext) -> State:
    """The first retry that shows no trouble, or else the first try."""
    failed = [first]
    for number in range(1, _RETRIES + 1):
        await ctx.notify("auto", f"trying again, since {failed[-1].trouble}")
        troubles = dict.fromkeys(f"- {one.trouble}" for one in failed)
        advice = _ADVICE.format(task=ends(checkpoint.task, _MAX_TROUBLE))
        start = checkpoint.hint("\n".join(["An earlier try went wrong:", *troubles, advice]))
        attempt = ctx.attempt * (_RETRIES + 1) + number
        child = ctx.child(speculative=True, attempt=attempt, stream=False)
        one = await _finish(start, child)
        if first.end.receipts and not (one.trouble or one.end.receipts):
            # An answer from no call at all must not displace "I found nothing".
            one = replace(one, trouble=_ungrounded(one.end, ctx))
        if one.stop and not one.stop.is_dead_end:
            one.stop.state = first.end
            raise one.stop
        if not one.trouble:
            return one.end
        if any(map(one.agrees_with, failed)):
            break
        failed.append(one)
    if first.stop:
        raise first.stop
    return first.end


async def _finish(start: State, ctx: RunContext) -> _Try:
    """Up to an answer, or to a call that acts on the real world, which is held."""
    state = checkpoint = start
    for _ in range(_STEPS):
        one = await _step(state, checkpoint, ctx)
        if one.stop or one.trouble or one.end.at_rest:
            return one
        state, checkpoint = one.end, checkpoint if one.misses else one.end
    return replace(one, trouble=f"it had no answer after {_STEPS} steps")


async def _step(state: State, checkpoint: State, ctx: RunContext) -> _Try:
    end, stop = await subtasks.attempt(ctx.step("react", state), state)
    since = end.receipts[len(checkpoint.receipts) :]
    # What was done in the real world, or put to a person, is never gone back on.
    final = {
        tool.name for tool in ctx.tools if tool.effect == "external" or tool.approval or tool.once
    }
    if any(receipt.call.tool in final | {"ask_user"} for receipt in since):
        return _Try(end, stop, "", ())
    seen = [receipt.observation for receipt in since]
    misses = since if all(is_miss(one) or has_failed(one) or is_empty(one) for one in seen) else ()
    return _Try(end, stop, ends(_trouble(end, stop, misses, ctx), _MAX_TROUBLE), misses)


def _trouble(end: State, stop: StopRun | None, misses: tuple[Receipt, ...], ctx: RunContext) -> str:
    if end.rejected is not None and end.history.last:
        return f"the answer {ends(end.rejected, 200)!r} was sent back: {end.history.last.text}"
    if misses and (stop or end.answer is not None):
        return f"it stopped after {misses[-1].brief(_MAX_TROUBLE - 20)}"
    if stop:
        return stop.reason
    return _ungrounded(end, ctx) if end.receipts else ""


def _ungrounded(end: State, ctx: RunContext) -> str:
    claims = grounding.claims(end, ctx.earlier_content) if end.answer is not None else ()
    return ends(grounding.complaint(claims), _MAX_TROUBLE)
