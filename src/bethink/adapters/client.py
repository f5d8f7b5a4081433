"""Finding out whether a model takes native tool calls, and putting requests to it accordingly."""

from dataclasses import dataclass, replace
from typing import Literal

from bethink.adapters import adapter_for
from bethink.core.errors import ToolsRefusedError
from bethink.core.model import Completion, Model, ModelInfo, Prompt, Request
from bethink.runtime.scope import BoundModel, Notify, Send

ProtocolName = Literal["auto", "native", "text"]


@dataclass
class ModelClient:
    """A model, and what all its runs have learned about the protocol that it speaks."""

    model: Model
    protocol: ProtocolName = "auto"
    learned: Literal["native", "text"] | None = None

    async def bind(self, info: ModelInfo | None = None) -> BoundModel:
        """With `info` the model is not prepared, which a replay has no need of."""
        if info is None:
            info = await self.model.prepare()
            if self.protocol != "auto":
                info = replace(info, native=self.protocol == "native")
        return BoundModel(self.model, info, self._put)

    async def _put(
        self, request: Request, info: ModelInfo, send: Send, notify: Notify
    ) -> Completion:
        if (
            request.text_format
            or not request.tools
            or info.native is False
            or self.learned == "text"
        ):
            return await send(adapter_for(info).render(request))
        unsure = info.native is None
        prompt, wasted = adapter_for(info).render_native(request), Completion(())
        try:
            completion = replace(await send(prompt), native=True)
        except ToolsRefusedError:
            if not unsure:
                raise
            fault = "refuses"
        else:
            if any(reply.calls for reply in completion.replies):
                self.learned = "native"
            if not unsure or self.learned == "native" or not _dropped(prompt, completion):
                return completion
            fault, wasted = "drops", completion
        self.learned = "text"
        await notify(
            "protocol", f"the server {fault} native tools, so they are now offered in text"
        )
        if any("Action:" in reply.text for reply in wasted.replies):
            return wasted  # it followed the fallback instruction
        completion = await send(adapter_for(info).render(request))
        return replace(completion, usage=completion.usage + wasted.usage)


def _dropped(prompt: Prompt, completion: Completion) -> bool:
    """Whether the server counted the tokens of the messages, and too few more for the tools."""
    if any(message.calls for message in prompt.messages):
        return False
    messages = sum(len(message.text) / 4 + 4 for message in prompt.messages)
    tools = sum(10 + len(f"{t.name} {t.description} {t.parameters}") / 4 for t in prompt.tools)
    counted = completion.usage.input_tokens / completion.usage.model_calls
    # Beside long messages, the tools are lost in the error of this estimate.
    return tools > messages / 5 and 0.7 * messages < counted < messages + tools / 3
