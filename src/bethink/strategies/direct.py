"""Answering with no tools: at once, or by a vote among several chains of thought."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from bethink.context import RunContext
from bethink.core.model import Request, TextFormat
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.text import normal_answer
from bethink.strategies.react import React


class DirectAnswer:
    """With no examples to set a pattern, the task is put as it is, and the reply is the answer."""

    name, uses_tools = "io", False

    async def step(self, state: State, ctx: RunContext) -> State:
        if ctx.examples != () or ctx.schema or not ctx.adapter(state).takes_bare_task:
            return await React(thoughts=False, uses_tools=False).step(state, ctx)
        request = Request(state.history, text_format=TextFormat(code=ctx.expects_code))
        [reply] = (await ctx.complete(request, step=True)).replies
        state = replace(state.add(reply), steps=state.steps + 1, rejected=None)
        if reply.cut or not reply.text.strip():
            reason, state = (
                "the reply was empty, or cut off before its end",
                replace(state, thought=reply.text),
            )
            raise StopRun("stuck", reason, cause="empty_reply", state=state)
        return replace(state, answer=reply.text.strip())


@dataclass(frozen=True)
class SelfConsistency:
    """If less than `quorum` of the samples agree, its step adds nothing to the history."""

    quorum: float = 0

    name, uses_tools = "cot-sc", False

    async def step(self, state: State, ctx: RunContext) -> State:
        ctx = ctx.replace(tools=(), thoughts=True)
        samples = await ctx.sample(state, ctx.samples)
        ballots = [_ballot(sample.reading.answer or "") for sample in samples]
        [(winner, votes)] = Counter(filter(None, ballots)).most_common(1) or [("", 0)]
        await ctx.notify("vote", f"{votes} of {len(samples)} samples agree")
        if votes < self.quorum * len(samples):
            return replace(state, steps=state.steps + 1)
        chosen = samples[ballots.index(winner)]
        return await ctx.execute(await ctx.accept(state, chosen), chosen.reading.calls)


def _ballot(answer: str) -> str:
    """Punctuation makes no difference, but for a number's sign and point."""
    numbers = re.findall(r"(?<!\w)-?\d+(?:\.\d+)?", answer.replace(",", ""))
    return " ".join([normal_answer(answer) or answer, *numbers])
