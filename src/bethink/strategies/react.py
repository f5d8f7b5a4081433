"""ReAct: a thought, an action and its raw observation, until there is an answer."""

from dataclasses import replace

from bethink.core.model import Request
from bethink.core.state import State, Step
from bethink.runtime.scope import current
from bethink.runtime.tool_calls import act
from bethink.strategies import leading, primer
from bethink.strategies.turn import StrategyConfig, think


def react(kit: StrategyConfig) -> Step:
    async def turn(state: State) -> State:
        if state.held:
            return await act(state, state.held, kit.tools)
        request = request_for(state, kit)
        if state.model_info.needs_guidance:
            state, request = leading.lead(state, request, current().draw)
        state, reading = await think(state, request)
        return await act(state, reading.calls, kit.tools) if reading.calls else state

    return kit.guard(turn)


def act_only(kit: StrategyConfig) -> Step:
    return react(replace(kit, thoughts=False))


def request_for(state: State, kit: StrategyConfig) -> Request:
    if state.model_info.fine_tuned:
        return Request(state.history, kit.tools, kit.thoughts, schema=kit.schema)
    recalled = (one for one in state.examples if kit.tools or not one.moves)
    examples = primer.with_thoughts((*(kit.examples or ()), *recalled), kit.thoughts is not False)
    request = Request(state.history, kit.tools, kit.thoughts, examples, schema=kit.schema)
    if kit.examples is None:
        return replace(
            request, primer=primer.fitting(kit.tools, kit.thoughts, state.model_info.needs_guidance)
        )
    return request
