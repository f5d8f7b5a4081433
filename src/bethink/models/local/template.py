"""A conversation as the text that a model was trained on, by its own chat template.

Templates differ in what they can express. Each is tried once on a made-up conversation, and what it
drops or refuses is then written into the messages that it does render.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from jinja2 import TemplateError
from jinja2.exceptions import SecurityError

from bethink.core.errors import ModelError, SetupError
from bethink.core.messages import Json, Message, RawCall
from bethink.core.model import Prompt
from bethink.core.tool import Tool
from bethink.models import chat, wire
from bethink.models.local import sandbox
from bethink.models.local.call_format import BARE, TAGGED, CallFormat
from bethink.models.local.control_tokens import END_THINK, THINK, escape_markup

_TOOLS = """You can call these tools:
<tools>
{tools}
</tools>
To call one, write the following, once for each call, and stop. To answer, write plain text.
{example}"""
_USER = Message("user", "probe-user")
_CALL = RawCall("probe0001", "probe_call", '{"key": 1}')
_RESULT = Message("tool", "probe-result", call_id=_CALL.id)
_DECLARED = {
    "type": "function",
    "function": {
        "name": "probe_tool",
        "description": "A tool.",
        "parameters": {"type": "object", "properties": {}, "required": []},
    },
}


class ChatTemplate:
    def __init__(self, source: str, eos_token: str = "") -> None:
        self._source, self._eos_token = source, eos_token
        self.can_think = THINK in source or END_THINK in source
        try:
            self._render([_USER], [_DECLARED])
            self._takes_system = "probe-system" in self._probe(
                Message("system", "probe-system"), _USER
            )
            self._takes_tools = "probe_tool" in self._probe(_USER)
            one = self._probe(_USER, Message("assistant", "", (_CALL,)), _RESULT)
            two = self._probe(_USER, Message("assistant", "", (_CALL, _CALL)), _RESULT, _RESULT)
        except TemplateError as error:
            raise SetupError(f"the model's chat template cannot be used: {error}") from error
        self._takes_calls = _CALL.name in one
        self._takes_parallel_calls = two.count(_CALL.name) > one.count(_CALL.name)
        self.call_format = _format_in(one) if self._takes_calls else TAGGED
        """None if the template writes calls in some other way."""

    def render(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, think: bool = False
    ) -> str:
        """The prompt for the next reply. With `think`, it ends inside the reasoning."""
        listing = chat.request_body(Prompt((), tuple(tools))).get("tools", [])
        declared = json.loads(escape_markup(json.dumps(listing, ensure_ascii=False)))
        for one in declared:
            one["function"]["parameters"] = _compact(one["function"]["parameters"])
        turns = [*map(_escaped, messages)]
        if declared and not self._takes_tools:
            turns = _with_tools(turns, declared)
        if not self._takes_calls:
            turns = [*_calls_as_text(turns)]
        elif not self._takes_parallel_calls:
            turns = [*_one_call_a_turn(turns)]
        if not self._takes_system:
            turns = [replace(m, role="user") if m.role == "system" else m for m in turns]
        try:
            text = self._render(_alternating(turns), declared, think)
        except TemplateError as error:
            raise ModelError(f"the model's chat template failed: {error}") from error
        is_open = text.rstrip().endswith(THINK)  # some templates open it whatever they are told
        if think:
            return f"{text.rstrip() if is_open else text + THINK}\n"
        return f"{text.rstrip()}\n\n{END_THINK}\n\n" if is_open else text

    def _probe(self, *messages: Message) -> str:
        """Empty if the template refuses the conversation."""
        try:
            return self._render(messages, [_DECLARED])
        except SecurityError:
            raise
        except TemplateError:
            return ""

    def _render(self, messages: Sequence[Message], tools: list[Json], think: bool = False) -> str:
        return sandbox.render(
            self._source,
            messages=[*map(_as_json, messages)],
            tools=tools or None,
            add_generation_prompt=True,
            enable_thinking=think,
            bos_token="",  # llama.cpp adds it
            eos_token=self._eos_token,
        )


def _format_in(rendered: str) -> CallFormat | None:
    for known in (TAGGED, BARE):
        written = known.write(_CALL.name, _CALL.arguments)
        if "".join(written.split()) in "".join(rendered.split()):
            return known
    return None


def _compact(schema: Json) -> Json:
    """In the order that models are trained on, and without what only the grammar needs."""
    first = {key: schema[key] for key in ("type", "properties") if key in schema}
    return {key: value for key, value in (first | schema).items() if value is not False}


def _as_json(message: Message) -> Json:
    turn: Json = {"role": message.role, "content": message.text}
    if message.reasoning:
        turn["reasoning_content"] = message.reasoning
    if message.call_id:
        turn["tool_call_id"] = message.call_id
    for call in message.calls:
        function = {"name": call.name, "arguments": wire.arguments(call)}
        made = {"id": call.id, "type": "function", "function": function}
        turn.setdefault("tool_calls", []).append(made)
    return turn


def _escaped(message: Message) -> Message:
    """The model's own text may quote a call. A result must not pass for one, or end early."""
    calls = tuple(replace(call, arguments=escape_markup(call.arguments)) for call in message.calls)
    text = escape_markup(message.text) if message.role in ("user", "tool") else message.text
    return replace(message, text=text, calls=calls)


def _with_tools(messages: list[Message], declared: list[Json]) -> list[Message]:
    listing = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in declared)
    text = _TOOLS.format(tools=listing, example=TAGGED.write("NAME", '{"KEY": VALUE}'))
    if messages[0].role == "system":
        return [Message("system", f"{messages[0].text}\n\n{text}"), *messages[1:]]
    return [Message("system", text), *messages]


def _calls_as_text(messages: list[Message]) -> Iterator[Message]:
    names: dict[str | None, str] = {}
    for message in messages:
        if message.role == "tool":
            result = f"{names.get(message.call_id, 'The tool')} returned: {message.text}"
            yield Message("user", f"<tool_response>\n{result}\n</tool_response>")
            continue
        names |= {call.id: call.name for call in message.calls}
        written = (TAGGED.write(call.name, call.arguments) for call in message.calls)
        yield replace(message, text="\n".join(filter(None, [message.text, *written])), calls=())


def _one_call_a_turn(messages: list[Message]) -> Iterator[Message]:
    """Each of several calls is put just before its result."""
    waiting: dict[str, Message] = {}
    for message in messages:
        if len(message.calls) > 1:
            waiting = {call.id: Message("assistant", "", (call,)) for call in message.calls}
            continue
        if message.call_id in waiting:
            yield waiting.pop(message.call_id)
        yield message


def _alternating(messages: list[Message]) -> list[Message]:
    """Many templates insist that user and assistant take turns."""
    merged: list[Message] = []
    for message in messages:
        last = merged[-1] if merged else None
        if last and last.role == message.role != "tool" and not last.calls:
            merged[-1] = replace(message, text=f"{last.text}\n\n{message.text}")
        else:
            merged.append(message)
    return merged
