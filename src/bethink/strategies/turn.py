"""What every strategy is made of: a reply that is read, and steps repeated until an answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from bethink.core.events import Replied, Thought
from bethink.core.messages import Json, Message
from bethink.core.model import Example, Model, Request
from bethink.core.state import Judge, State, Step
from bethink.core.text import estimate_tokens
from bethink.core.tool import Tool
from bethink.models.replies import typed
from bethink.models.replies.reader import Reading, read_message
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import BoundModel, current
from bethink.runtime.stop import preserve_state


@dataclass(frozen=True)
class StrategyConfig:
    """What a strategy is built from."""

    tools: tuple[Tool, ...]
    judges: Mapping[str, Judge] = field(default_factory=dict)
    """The user's own: "critic", "check" and "output", and an environment's "reward"."""
    guarding: Callable[[Step, Mapping[str, Judge]], Step] = lambda turn, judges: turn
    speaker_for: Callable[[str | Model | None], BoundModel | None] = lambda model: None
    """A planner's or a judge's. None stands for the agent's own."""
    thoughts: bool | None = None
    examples: tuple[Example, ...] | None = None
    """None for the built-in ones, where the model needs them."""
    samples: int = 5
    schema: Json = None
    """Of an answer that must be JSON."""
    code: bool = False
    """The answer is code, for tests to judge."""

    def guard(self, turn: Step) -> Step:
        """To be put around each turn."""
        return self.guarding(turn, self.judges)

    def aside(self, turn: Step) -> Step:
        """Around a turn that the user's judges are not to see."""
        return self.guarding(turn, {})

    def without(self, *judges: str) -> "StrategyConfig":
        return replace(self, judges={n: one for n, one in self.judges.items() if n not in judges})


def until_answered(turn: Step, *, last: int | None = None) -> Step:
    """It stops short of an answer for held calls, and once the `last` step has been taken."""

    async def loop(state: State) -> State:
        while not state.at_rest and (last is None or state.steps < last):
            with preserve_state(state):
                state = await turn(state)
        return state

    return loop


async def think(state: State, request: Request) -> tuple[State, Reading]:
    """One step's reply. What cannot be read comes back as a call with a problem."""
    replied = await ask(request)
    return await take(state, request, replied, replied.replies[0])


def read(request: Request, replied: Replied, reply: Message) -> Reading:
    reading = read_message(reply, request.tools, prose=replied.native)
    thought = "\n".join(filter(None, [reply.reasoning.strip(), reading.thought]))
    if request.schema:
        reading = typed.as_json(reading, reply, request.schema)
    return replace(reading, thought=thought)


async def take(
    state: State, request: Request, replied: Replied, reply: Message
) -> tuple[State, Reading]:
    reading = read(request, replied, reply)
    if reading.thought:
        await current().mark(Thought(reading.thought))
    if reading.end is not None:  # the model must not meet its own invention later, as a fact
        await current().emit_notice(
            "reply", "the model wrote an observation itself, which was dropped"
        )
        reply = replace(reply, text=reply.text[: reading.end].rstrip())
    history = state.history.add(reply)
    state = replace(
        state,
        history=history,
        steps=state.steps + 1,
        tokens=replied.usage.total_tokens or sum(estimate_tokens(m.text) for m in history),
        thought=reading.thought or state.thought,
        answer=reading.answer,
        rejected=None,
    )
    return state, reading
