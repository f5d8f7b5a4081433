"""Answering with no tools: at once, after a chain of thought, or by a vote among several."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

from bethink.core.events import Replied
from bethink.core.messages import Message
from bethink.core.model import ReplyConstraint, Request, TextFormat
from bethink.core.state import State, Step
from bethink.core.text import normal_answer
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun, preserve_state
from bethink.runtime.tool_calls import act
from bethink.strategies.react import react, request_for
from bethink.strategies.turn import StrategyConfig, read, take


def io(kit: StrategyConfig) -> Step:
    """With no examples to set a pattern, the task is put as it is, and the reply is the answer."""

    async def turn(state: State) -> State:
        [reply] = (await ask(Request(state.history, text_format=TextFormat(code=kit.code)))).replies
        state = replace(state.add(reply), steps=state.steps + 1, rejected=None)
        if reply.cut or not reply.text.strip():
            with preserve_state(replace(state, thought=reply.text)):
                raise StopRun("stuck", "the reply was empty, or cut off before its end")
        return replace(state, answer=reply.text.strip())

    bare, labelled = kit.guard(turn), react(replace(kit, tools=(), thoughts=False))
    is_bare = kit.examples == () and not kit.schema
    return lambda state: (bare if is_bare and not state.model_info.fine_tuned else labelled)(state)


def cot(kit: StrategyConfig) -> Step:
    return react(replace(kit, tools=(), thoughts=True))


def cot_sc(kit: StrategyConfig) -> Step:
    return kit.guard(vote(kit, quorum=0))


def vote(kit: StrategyConfig, *, quorum: float) -> Step:
    """One step. If under `quorum` of the samples agree, nothing is added to the history."""
    kit = replace(kit, tools=(), thoughts=True)

    async def turn(state: State) -> State:
        request = replace(request_for(state, kit), constraint=ReplyConstraint(thought=True))
        samples = await _sample(request, kit.samples, batched=state.model_info.grammar)
        answers = [read(request, *sample).answer for sample in samples]
        ballots = [_ballot(answer) if answer else "" for answer in answers]
        [(winner, votes)] = Counter(filter(None, ballots)).most_common(1) or [("", 0)]
        await current().emit_notice("vote", f"{votes} of {len(samples)} samples agree")
        if votes < quorum * len(samples):
            return replace(state, steps=state.steps + 1)
        state, reading = await take(state, request, *samples[ballots.index(winner)])
        return await act(state, reading.calls, ()) if reading.calls else state

    return turn


def _ballot(answer: str) -> str:
    """Punctuation makes no difference, but for a number's sign and point."""
    numbers = re.findall(r"(?<!\w)-?\d+(?:\.\d+)?", answer.replace(",", ""))
    return " ".join([normal_answer(answer) or answer, *numbers])


async def _sample(request: Request, count: int, *, batched: bool) -> list[tuple[Replied, Message]]:
    """Many servers refuse `n`, so each sample is a request. The first warms the prompt cache."""
    batches = [await ask(replace(request, samples=count if batched else 1))]
    if not batched and count > 1:
        batches += await current().gather([partial(ask, request, step=False)] * (count - 1))
    return [(replied, reply) for replied in batches for reply in replied.replies]
