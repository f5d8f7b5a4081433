"""The ways in which a model writes its tool calls as JSON, and reading them from a reply."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from bethink.core.messages import Json, Message, RawCall
from bethink.core.tool import Tool
from bethink.models import wire

_DECODER = json.JSONDecoder(strict=False)
_PYTHON_TAG = "<|python_tag|>"


@dataclass(frozen=True)
class CallFormat:
    openings: tuple[str, ...]
    """What may come before the tool's name. The first is the usual one."""
    arguments_key: str
    start_tag: str = ""
    end_tag: str = ""

    def write(self, name: str, arguments: str) -> str:
        return f"{self.openings[0]}{json.dumps(name)}{self.middle}{arguments}{self.ending}"

    @property
    def middle(self) -> str:
        return f', "{self.arguments_key}": '

    @property
    def ending(self) -> str:
        return f"}}\n{self.end_tag}".strip()

    @property
    def untagged_openings(self) -> tuple[str, ...]:
        """A model that has tags sometimes leaves them out."""
        return tuple(start.removeprefix(self.start_tag).lstrip() for start in self.openings)

    def triggers(self, tools: Sequence[Tool]) -> tuple[str, ...]:
        """A line that starts with one of these is a call. Without a tag, the name must tell."""
        named = (f'{start}"{tool.wire_name}"' for start in self.untagged_openings for tool in tools)
        return *filter(None, [self.start_tag]), *named

    def read(
        self,
        reply: Message,
        tools: Sequence[Tool],
        earlier: Sequence[Message],
        *,
        must_call: bool = False,
    ) -> Message:
        """Move the calls that end the reply out of its text. Any other call is only quoted.

        So is one in a block of code, and one that follows text and was already made, unless
        the reply had to be a call. The calls of examples were not made.
        """
        text, triggers = reply.text, self.triggers(tools)
        for start in accumulate((len(line) + 1 for line in text.split("\n")), initial=0):
            before = text[:start].strip()
            if not text.startswith(triggers, start) or _is_in_code(before):
                continue
            if self.start_tag and before.endswith(self.start_tag):  # the inside of a quoted call
                continue
            calls = wire.raw_calls(self._calls_in(text[start:]), earlier)
            made = {_key(call) for one in earlier if not one.hint for call in one.calls}
            if calls and (must_call or not before or not made.issuperset(map(_key, calls))):
                return Message("assistant", before, calls, cut=reply.cut, reasoning=reply.reasoning)
        return reply

    def before_calls(self, text: str, tools: Sequence[Tool]) -> str:
        """The part of an unfinished reply that cannot turn out to be a call."""
        triggers, lines = self.triggers(tools), text.split("\n")
        for number, line in enumerate(lines):
            is_open = number == len(lines) - 1 and any(one.startswith(line) for one in triggers)
            if is_open or line.startswith(triggers):
                return "\n".join(lines[:number]).rstrip()
        return text.rstrip()

    def _calls_in(self, text: str) -> list[tuple[None, str, Json]]:
        """Empty, unless the text is nothing but calls."""
        calls = []
        while text:
            text = text.removeprefix(self.start_tag).removeprefix(_PYTHON_TAG).lstrip()
            try:
                end = _DECODER.raw_decode(text)[1]
            except (ValueError, RecursionError):
                return []
            match wire.parse(text[:end].encode()):  # which keeps every digit of a number
                case {"name": str(name), self.arguments_key: dict(arguments)}:
                    calls.append((None, name, arguments))
                case _:
                    return []
            text = text[end:].lstrip().removeprefix(self.end_tag).lstrip("; \n")
        return calls


TAGGED = CallFormat(('<tool_call>\n{"name": ',), "arguments", "<tool_call>", "</tool_call>")
"""Of Hermes, Qwen and SmolLM3."""
BARE = CallFormat(
    ('{"name": ', '{"type": "function", "name": ', _PYTHON_TAG + '{"name": '), "parameters"
)
"""Of Llama 3."""


def _is_in_code(before: str) -> bool:
    return any(before.count(fence) % 2 for fence in ("```", "~~~"))


def _key(call: RawCall) -> str:
    return json.dumps([call.name, wire.parse(call.arguments.encode())], sort_keys=True)
