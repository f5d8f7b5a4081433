"""The embedded model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bethink.core.errors import SetupError
from bethink.core.messages import Json, Message
from bethink.core.model import Completion, ModelInfo, Price, Prompt, Usage
from bethink.core.threads import in_thread
from bethink.models import chat, notation, wire
from bethink.models.local.batching import Batcher
from bethink.models.local.control_tokens import escape
from bethink.models.local.engine import BATCH, Engine, engine_for
from bethink.models.local.files import find_gguf
from bethink.models.local.grammar import grammar, plain_grammar
from bethink.models.local.llama import load_llama
from bethink.models.local.native import NativeChat, raw_reply
from bethink.models.local.repetition import repeats_lines

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
WINDOW = 4096

_SAMPLING_TEMPERATURE = 0.7
_NEXT_TURN = ["\nObservation:", "\nQuestion:", "\n\n"]


class LocalModel:
    """What `"local"` and `"local:SOURCE"` stand for. `window` is in tokens.

    `thinking` turns on the reasoning of a model that has it. A number is its most tokens a reply.
    """

    def __init__(
        self, source: str = DEFAULT, *, window: int = WINDOW, thinking: bool | int = False
    ) -> None:
        if not isinstance(thinking, int) or thinking < 0:
            raise SetupError(f"thinking is True, False or a number of tokens, not {thinking!r}")
        self._thinking_budget = window // 4 if thinking is True else min(thinking, window // 2)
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
            return await self._score_labels(self._body(await self._loaded(), prompt), labels)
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
        engine = await self._loaded()
        read = await engine.preload(self._prefix(engine, prompt))
        completion = await self._decode(engine, prompt)
        cached = max(completion.usage.cached_tokens - read, 0)
        return replace(completion, usage=replace(completion.usage, cached_tokens=cached))

    def _prefix(self, engine: Engine, prompt: Prompt) -> str:
        """The instructions, tools and examples that a step's prompt starts with."""
        if prompt.text_format:
            return ""
        opening = [*takewhile(lambda m: m.role == "system" or m.hint, prompt.messages)]
        if native := _native_chat(engine, prompt):
            return native.prefix(opening, prompt.tools, think=bool(self._thinking_budget))
        return notation.transcript(opening) if _raw_body(prompt) else ""

    async def _decode(self, engine: Engine, prompt: Prompt) -> Completion:
        sampling = {
            "temperature": _SAMPLING_TEMPERATURE if prompt.varied or prompt.samples > 1 else 0,
            "max_tokens": min(prompt.max_tokens or self._window, self._window // 4),
        }
        native, budget = _native_chat(engine, prompt), self._thinking_budget
        if native and not prompt.text_format and (budget or prompt.on_delta or prompt.tools):
            each = [await native.complete(prompt, sampling, budget) for _ in range(prompt.samples)]
            total = sum((one.usage for one in each), Usage())
            return Completion(tuple(one.replies[0] for one in each), total)
        body = self._body(engine, prompt) | sampling
        replies: list[Message] = []
        is_code = prompt.text_format and prompt.text_format.code
        usage, should_abort = Usage(), repeats_lines if is_code else None
        while len(replies) < prompt.samples:
            batch = {**body, "n": min(BATCH, prompt.samples - len(replies))}
            responses = await engine.send(batch, prompt.on_delta, should_abort)
            read = native.read if native else _read_raw if "prompt" in body else _read_chat
            replies += (read(response, prompt) for response in responses)
            usage += _batch_usage(responses)
        return Completion(tuple(replies), usage)

    def _body(self, engine: Engine, prompt: Prompt) -> dict[str, Json]:
        if native := _native_chat(engine, prompt):
            return native.body(prompt)
        if raw := _raw_body(prompt):
            return raw
        budget = 0 if prompt.text_format else self._thinking_budget
        body = chat.request_body(prompt)
        body["chat_template_kwargs"] = {"enable_thinking": bool(budget)}
        if budget:
            body["thinking_budget_tokens"] = budget
        if prompt.text_format:
            body["grammar"] = plain_grammar(prompt.text_format)
        return body

    async def _loaded(self) -> Engine:
        if self._engine is None:
            if self._window < 256:
                raise SetupError(f"the window must be 256 tokens or more, not {self._window}")
            load_llama()
            path = await in_thread(find_gguf, self._source)
            self._engine = await in_thread(engine_for, path, self._window)
        return self._engine


def _native_chat(engine: Engine, prompt: Prompt) -> NativeChat | None:
    """None where the prompt is raw text, or is left to llama.cpp's own handling of chats."""
    if _raw_body(prompt) or not (prompt.tools or engine.has_tools):
        return None
    template = engine.template
    if template and template.call_format:
        return NativeChat(engine, template, template.call_format)
    return None


def _raw_body(prompt: Prompt) -> dict[str, Json] | None:
    """Raw text where possible: in a chat, a small model pads its answer."""
    if not prompt.text_format:
        if prompt.tools or not prompt.constraint:
            return None
        text = notation.transcript(prompt.messages)
        return {"prompt": text, "grammar": grammar(prompt.constraint), "stop": _NEXT_TURN}
    transcript = prompt.constraint and f"{notation.transcript(prompt.messages)}Answer:"
    if opening := transcript or notation.table(prompt.messages):
        # Other labels' first tokens begin with a space, but a digit's does not.
        space = " " * any(label.isdecimal() for label in prompt.text_format.labels)
        return {"prompt": opening + space, "stop": ["\n"]}
    return None


def _first_tokens_differ(labels: Sequence[str]) -> bool:
    """Judged by their first characters. A number's first token is its first digit."""
    starts = {label[: 1 if label[0].isdecimal() else 2].lower() for label in labels}
    return len(starts) == len(labels) > 0


def _read_raw(response: Json, _: Prompt) -> Message:
    return raw_reply(response)


def _read_chat(response: Json, prompt: Prompt) -> Message:
    return chat.read_completion(response, prompt).replies[0]


def _batch_usage(responses: list[Json]) -> Usage:
    """The samples of a batch share one reading of the prompt."""
    usages = [chat.read_usage(response) for response in responses]
    return replace(usages[0], output_tokens=sum(usage.output_tokens for usage in usages))


def defused(message: Message) -> Message:
    """As text alone, with no control token in it."""
    message = wire.without_images(wire.files_as_text(message) if message.files else message)
    return replace(message, text=escape(message.text))
