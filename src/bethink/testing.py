"""Testing an agent with no model: a script of replies, or a recorded run."""

import json
from collections.abc import Callable, Iterable, Sequence

from bethink.agent import Agent
from bethink.core.errors import ModelError
from bethink.core.messages import Call, Message, RawCall
from bethink.core.model import Completion, ModelInfo, Price, Prompt, Usage
from bethink.core.text import estimate_tokens
from bethink.journal import Location
from bethink.runtime.result import Result
from bethink.store import Store

__all__ = ["ScriptedModel", "assert_replays"]

Reply = str | Call | Sequence[Call] | BaseException


class ScriptedModel:
    """Gives the replies of a script, in order. It tests mechanics, and says nothing of accuracy.

    A reply is text, a `Call` or a list of them, or an exception to raise, such as a `ModelError`
    for an outage. The script may also be a function from the messages sent to the reply. `prompts`
    holds the messages of each request.
    """

    name = "scripted"
    prompts: list[tuple[Message, ...]]

    def __init__(
        self,
        script: Iterable[Reply] | Callable[[Sequence[Message]], Reply],
        *,
        window: int | None = None,
        price: Price | None = None,
    ) -> None:
        self.prompts = []
        self._model_info = ModelInfo(native=True, window=window, price=price)
        self._script = script if callable(script) else iter(script)

    async def prepare(self) -> ModelInfo:
        return self._model_info

    async def complete(self, prompt: Prompt) -> Completion:
        self.prompts.append(prompt.messages)
        script = self._script
        reply = script(prompt.messages) if callable(script) else next(script, None)
        if reply is None:
            raise ModelError(f"the script has no reply for request {len(self.prompts)}")
        if isinstance(reply, BaseException):
            raise reply
        message = _message(reply, prompt)
        read = sum(estimate_tokens(sent.text) for sent in prompt.messages)
        return Completion((message,), Usage(read, estimate_tokens(str(reply))))


def _message(reply: str | Call | Sequence[Call], prompt: Prompt) -> Message:
    if isinstance(reply, str):
        return Message("assistant", reply)
    calls = [reply] if isinstance(reply, Call) else reply
    if not prompt.tools:
        return Message("assistant", "\n".join(f"Action: {call}" for call in calls))
    ids = (f"call-{len(prompt.messages)}-{number}" for number in range(len(calls)))
    raw = (RawCall(id, c.tool, json.dumps(c.args)) for id, c in zip(ids, calls, strict=True))
    return Message("assistant", "", tuple(raw))


def assert_replays(agent: Agent, store: Location) -> list[Result]:
    """Replay every run in a store with today's agent. Raises DivergenceError where one differs.

    The runs of its specialists are passed over.
    """
    agent = agent.replace(store=store)
    if not (runs := Store(agent.config.store).runs()):
        raise AssertionError(f"there is no run to replay in {agent.config.store}")
    return [agent.replay(run.id) for run in reversed(runs) if not run.parent]
