"""The embedded model."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.messages import Json, Message
from bethink.core.model import Completion, Price, Prompt, Traits, Usage
from bethink.core.threads import in_thread
from bethink.models import chat, notation, wire
from bethink.models.local.engine import BATCH, Engine, engine_for
from bethink.models.local.files import find_gguf
from bethink.models.local.grammar import grammar
from bethink.models.local.llama import load_llama

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_SAMPLING_TEMPERATURE = 0.7
_NEXT_TURN = ["\nObservation:", "\nQuestion:", "\n\n"]
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")


class LocalModel:
    """What `"local"` and `"local:SOURCE"` stand for. `window` is in tokens."""

    def __init__(self, source: str = DEFAULT, *, window: int = 4096) -> None:
        self.name = "local" if source == DEFAULT else f"local:{source}"
        self._source, self._window = source, window
        self._engine: Engine | None = None

    async def prepare(self) -> Traits:
        engine = await self._loaded()
        return Traits(engine.has_tools, grammar=True, window=engine.window, price=Price(0, 0))

    async def complete(self, prompt: Prompt) -> Completion:
        """One reply is the likeliest; several are sampled, a batch at a time."""
        prompt = replace(prompt, messages=tuple(map(_defused, prompt.messages)))
        body = {
            "temperature": 0 if prompt.samples == 1 else _SAMPLING_TEMPERATURE,
            "max_tokens": min(prompt.max_tokens or self._window, self._window // 4),
        }
        replies: list[Message] = []
        usage = Usage()
        while len(replies) < prompt.samples:
            batch = {**body, "n": min(BATCH, prompt.samples - len(replies))}
            part = await (self._continue if prompt.form else self._chat)(prompt, batch)
            replies += part.replies
            usage += part.usage
        return Completion(tuple(replies), usage)

    async def label_probabilities(self, text: str, labels: Sequence[str]) -> dict[str, float]:
        """How likely each label is to come straight after `text`, from one forward pass.

        Labels are told apart by their first token, so they should begin differently.
        """
        body = {"prompt": text.rstrip(" "), "max_tokens": 1, "temperature": 0, "n_probs": 1000}
        [response] = await (await self._loaded()).send(body)
        likeliest = response["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        # A label that is not listed is at most as likely as the last token that is.
        mass = dict.fromkeys(labels, math.exp(likeliest[-1]["logprob"]))
        for token in likeliest:
            start = token["token"].strip().lower()
            owners = [label for label in labels if start and label.lower().startswith(start)]
            for label in owners:
                mass[label] += math.exp(token["logprob"]) / len(owners)
        return {label: value / sum(mass.values()) for label, value in mass.items()}

    async def _continue(self, prompt: Prompt, body: dict[str, Json]) -> Completion:
        """As running text and not as a chat, in which a small model talks around the answer."""
        assert prompt.form is not None
        text = notation.transcript(prompt.messages)
        extra = {"prompt": text, "grammar": grammar(prompt.form), "stop": _NEXT_TURN}
        responses = await (await self._loaded()).send(body | extra, prompt.hear)
        replies = tuple(
            Message("assistant", _written(choice).strip(), cut=choice["finish_reason"] == "length")
            for response in responses
            for choice in response["choices"]
        )
        return Completion(replies, _batch_usage(responses))

    async def _chat(self, prompt: Prompt, body: dict[str, Json]) -> Completion:
        responses = await (await self._loaded()).send(body | chat.request_body(prompt), prompt.hear)
        replies = (r for one in responses for r in chat.read_completion(one, prompt).replies)
        return Completion(tuple(replies), _batch_usage(responses))

    async def _loaded(self) -> Engine:
        if self._engine is None:
            if self._window < 256:
                raise SetupError(
                    f"a window of {self._window} tokens is too small; give 256 or more"
                )
            load_llama()
            self._engine = await in_thread(
                lambda: engine_for(find_gguf(self._source), self._window)
            )
        return self._engine


def _written(choice: Json) -> str:
    return str(choice["text"] if "text" in choice else choice["message"].get("content", ""))


def _batch_usage(responses: list[Json]) -> Usage:
    """The samples of a batch share one reading of the prompt."""
    usages = [chat.read_usage(response) for response in responses]
    return replace(usages[0], output_tokens=sum(usage.output_tokens for usage in usages))


def _defused(message: Message) -> Message:
    """llama.cpp would take `<|im_end|>` in a document for the end of a turn."""
    message = wire.without_images(message)
    return replace(message, text=_CONTROL_TOKEN.sub(lambda found: found[0] + " ", message.text))
