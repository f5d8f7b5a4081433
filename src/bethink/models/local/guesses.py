"""Finding the arguments that a model made up.

A small model fills a gap with a plausible value and acts on it. Such a value is nowhere in the
conversation, and unlike one that it worked out ("7 pm" as 19), it is written with little certainty.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bethink.core import words
from bethink.core.messages import Json, Message, RawCall
from bethink.core.model import Prompt
from bethink.core.tool import Tool
from bethink.models import wire

_CERTAIN = 0.9  # the probability of all of a value's tokens
_MAX_WORDS = 3  # a longer value is composed, not recalled
_IDENTIFIER = re.compile(r"(^| )(ids?|uuid|sku|email|phone)$| number$")
_COMPOSED = re.compile(
    r"(^| )(action|body|code|command|content|expression|keywords?|message|path|pattern|query"
    r"|question|reason|sql|subject|text)$"
)
_PAGER = "read_more"  # it shows only what another tool has found
_READS = re.compile(r"(^| )(fetch|find|get|list|look|lookup|search) ")


@dataclass(frozen=True)
class Evidence:
    messages: Sequence[Message]
    tools: Sequence[Tool]

    @classmethod
    def of(cls, prompt: Prompt) -> "Evidence":
        """What the examples hold is no evidence."""
        return cls([message for message in prompt.messages if not message.hint], prompt.tools)

    def guessed(self, call: RawCall, tokens: Sequence[Json]) -> list[str]:
        """The names of its required arguments that are guesses. `tokens` have their logprobs."""
        schemas = (tool.parameters for tool in self.tools if tool.wire_name == call.name)
        required = next(schemas, {}).get("required", ())
        return [
            name
            for name, value in wire.arguments(call).items()
            if name in required and self._is_guess(name, value, tokens)
        ]

    def finders(self, call: RawCall) -> tuple[Tool, ...]:
        """The other tools that may tell what a call lacks, and are safe to try."""
        return tuple(
            tool
            for tool in self.tools
            if tool.wire_name != call.name
            and (tool.effect == "read" or _READS.search(_spaced(tool.name)))
            and not tool.approval
            and tool.name != _PAGER
        )

    def is_worth_making(self, lookup: RawCall, call: RawCall, tokens: Sequence[Json]) -> bool:
        """Reading the very thing that `call` changes would only offer its present value to copy."""
        asked, known = ({*map(str, wire.arguments(one).values())} for one in (lookup, call))
        made = {(one.name, one.arguments) for message in self.messages for one in message.calls}
        return not (
            (asked and asked <= known)
            or (lookup.name, lookup.arguments) in made
            or self.guessed(lookup, tokens)
        )

    def _is_guess(self, name: str, value: Json, tokens: Sequence[Json]) -> bool:
        if type(value) not in (str, int, float):
            return False
        text, label = str(value).removeprefix("#"), _spaced(name)
        if _IDENTIFIER.search(label) or re.fullmatch(r"\S+@\S+", text):
            return not text or not re.search(rf"(?<!\w){re.escape(text)}(?!\w)", self._text, re.I)
        return not (
            _COMPOSED.search(label)
            or len(text.split()) > _MAX_WORDS
            or _terms(text) & self._terms
            or self._was_asked(label)
            or _probability(name, value, tokens) >= _CERTAIN
        )

    def _was_asked(self, label: str) -> bool:
        """The user may have left the choice to the model, so a question is put only once."""
        replies = [m.text for m in self.messages if m.role == "assistant" and not m.calls]
        return bool(replies) and "?" in replies[-1] and _terms(label) <= _terms(replies[-1])

    @cached_property
    def _text(self) -> str:
        return "\n".join(m.text for m in self.messages if not m.calls)

    @cached_property
    def _terms(self) -> set[str]:
        return _terms(self._text)


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _terms(text: str) -> set[str]:
    """Without the zeros of 09:00 and 5.0, which tell nothing."""
    return {term.lstrip("0") for term in words.terms(text)} - {""}


def _probability(name: str, value: Json, tokens: Sequence[Json]) -> float:
    """Of the value, where it is first written. 1 if that cannot be found."""
    key, written = f'"{name}": ', json.dumps(value, ensure_ascii=False).removesuffix('"')
    start = "".join(token["token"] for token in tokens).find(key + written)
    if start < 0:
        return 1.0
    start, end, total = start + len(key), 0, 0.0
    for token in tokens:
        begin, end = end, end + len(token["token"])
        if end > start and begin < start + len(written):
            total += token["logprob"]
    return math.exp(total)
