"""ReAct: a thought, an action and its raw observation, until there is an answer."""

from dataclasses import replace

from bethink.core.model import Request
from bethink.core.state import State, Step
from bethink.runtime.calling import act
from bethink.runtime.run import current
from bethink.strategies import leading, primer
from bethink.strategies.turn import Kit, think


def react(kit: Kit) -> Step:
    async def turn(state: State) -> State:
        if state.held:
            return await act(state, state.held, kit.tools)
        request = request_for(state, kit)
        if state.traits.guided:
            state, request = leading.lead(state, request, current().draw)
        state, reading = await think(state, request)
        return await act(state, reading.calls, kit.tools) if reading.calls else state

    return kit.guard(turn)


def act_only(kit: Kit) -> Step:
    return react(replace(kit, thoughts=False))


def request_for(state: State, kit: Kit) -> Request:
    if state.traits.taught:
        return Request(state.history, kit.tools, kit.thoughts, schema=kit.schema)
    recalled = (one for one in state.examples if kit.tools or not one.moves)
    examples = primer.with_thoughts((*(kit.examples or ()), *recalled), kit.thoughts is not False)
    request = Request(state.history, kit.tools, kit.thoughts, examples, schema=kit.schema)
    if kit.examples is None:
        return replace(request, primer=primer.fitting(kit.tools, kit.thoughts, state.traits.guided))
    return request
