"""The embedded model."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.messages import Json, Message
from bethink.core.model import Completion, ModelInfo, Price, Prompt, Usage
from bethink.core.threads import in_thread
from bethink.models import chat, notation, wire
from bethink.models.local.batching import Batcher
from bethink.models.local.engine import BATCH, Engine, engine_for
from bethink.models.local.files import find_gguf
from bethink.models.local.grammar import grammar, plain_grammar
from bethink.models.local.llama import load_llama

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
WINDOW = 4096

_SAMPLING_TEMPERATURE = 0.7
_NEXT_TURN = ["\nObservation:", "\nQuestion:", "\n\n"]
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")


class LocalModel:
    """What `"local"` and `"local:SOURCE"` stand for. `window` is in tokens."""

    def __init__(self, source: str = DEFAULT, *, window: int = WINDOW) -> None:
        self.name = "local" if source == DEFAULT else f"local:{source}"
        self._source, self._window = source, window
        self._engine: Engine | None = None
        self._batcher = Batcher(self._generate)

    async def prepare(self) -> ModelInfo:
        engine = await self._loaded()
        native = engine.has_tools and not engine.taught_on
        return ModelInfo(native, True, engine.window, Price(0, 0), taught_on=engine.taught_on)

    async def complete(self, prompt: Prompt) -> Completion:
        """One reply is the likeliest; several are sampled, a batch at a time."""
        prompt = replace(prompt, messages=tuple(map(defused, prompt.messages)))
        if prompt.text_format and _first_tokens_differ(labels := prompt.text_format.labels):
            return await self._score_labels(_body(prompt), labels)
        if prompt.varied and prompt.samples == 1 and not prompt.on_delta:
            return await self._batcher.sample(prompt)
        return await self._generate(prompt)

    async def label_probabilities(self, text: str, labels: Sequence[str]) -> dict[str, float]:
        """How likely each label is to come straight after `text`, from one forward pass.

        Labels are told apart by their first token, so they should begin differently.
        """
        return (await self._score_labels({"prompt": text.rstrip(" ")}, labels)).odds

    async def _score_labels(self, body: dict[str, Json], labels: Sequence[str]) -> Completion:
        one_pass = {"max_tokens": 1, "temperature": 0, "n_probs": 200, "grammar": ""}
        [response] = await (await self._loaded()).send(body | one_pass)
        likeliest = response["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        # A label that is not listed is at most as likely as the last token that is.
        mass = dict.fromkeys(labels, math.exp(likeliest[-1]["logprob"]))
        for token in likeliest:
            start = token["token"].strip().lower()
            owners = [label for label in labels if start and label.lower().startswith(start)]
            for label in owners:
                mass[label] += math.exp(token["logprob"]) / len(owners)
        odds = {label: value / sum(mass.values()) for label, value in mass.items()}
        reply = Message("assistant", max(odds, key=odds.__getitem__))
        return Completion((reply,), chat.read_usage(response), odds=odds)

    async def _generate(self, prompt: Prompt) -> Completion:
        body = _body(prompt) | {
            "temperature": _SAMPLING_TEMPERATURE if prompt.varied or prompt.samples > 1 else 0,
            "max_tokens": min(prompt.max_tokens or self._window, self._window // 4),
        }
        replies: list[Message] = []
        is_code = prompt.text_format and prompt.text_format.code
        usage, should_abort = Usage(), is_repeating if is_code else None
        while len(replies) < prompt.samples:
            batch = {**body, "n": min(BATCH, prompt.samples - len(replies))}
            responses = await (await self._loaded()).send(batch, prompt.on_delta, should_abort)
            replies += (_reply(response, prompt, "prompt" in body) for response in responses)
            usage += _batch_usage(responses)
        return Completion(tuple(replies), usage)

    async def _loaded(self) -> Engine:
        if self._engine is None:
            if self._window < 256:
                raise SetupError(f"the window must be 256 tokens or more, not {self._window}")
            load_llama()
            path = await in_thread(find_gguf, self._source)
            self._engine = await in_thread(engine_for, path, self._window)
        return self._engine


def _body(prompt: Prompt) -> dict[str, Json]:
    """Raw text where possible: in a chat, a small model pads its answer."""
    if not prompt.text_format:
        if not prompt.constraint:
            return chat.request_body(prompt)
        text = notation.transcript(prompt.messages)
        return {"prompt": text, "grammar": grammar(prompt.constraint), "stop": _NEXT_TURN}
    transcript = prompt.constraint and f"{notation.transcript(prompt.messages)}Answer:"
    if opening := transcript or notation.table(prompt.messages):
        # Other labels' first tokens begin with a space, but a digit's does not.
        space = " " * any(label.isdecimal() for label in prompt.text_format.labels)
        return {"prompt": opening + space, "stop": ["\n"]}
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    return chat.request_body(prompt) | no_thinking | {"grammar": plain_grammar(prompt.text_format)}


def is_repeating(code: str) -> bool:
    """A small model may write one function again and again, for minutes."""
    lines = Counter(line.strip() for line in code.split("\n")[:-1])
    return any(count > 3 and len(line) > 25 for line, count in lines.items())


def _first_tokens_differ(labels: Sequence[str]) -> bool:
    """Judged by their first characters. A number's first token is its first digit."""
    starts = {label[: 1 if label[0].isdecimal() else 2].lower() for label in labels}
    return len(starts) == len(labels) > 0


def _reply(response: Json, prompt: Prompt, is_raw_text: bool) -> Message:
    if not is_raw_text:
        return chat.read_completion(response, prompt).replies[0]
    [choice] = response["choices"]
    text = choice["text"] if "text" in choice else choice["message"].get("content", "")
    return Message("assistant", text.strip(), cut=choice["finish_reason"] == "length")


def _batch_usage(responses: list[Json]) -> Usage:
    """The samples of a batch share one reading of the prompt."""
    usages = [chat.read_usage(response) for response in responses]
    return replace(usages[0], output_tokens=sum(usage.output_tokens for usage in usages))


def defused(message: Message) -> Message:
    """llama.cpp would take `<|im_end|>` in a document for the end of a turn."""
    message = wire.without_images(wire.files_as_text(message) if message.files else message)
    return replace(message, text=_CONTROL_TOKEN.sub(lambda found: found[0] + " ", message.text))
