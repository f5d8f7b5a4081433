"""Changes to a Chat Completions request that only some servers need, each cued by its error."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from bethink.core.messages import Json, digest
from bethink.models import wire

Body = dict[str, Json]


@dataclass(frozen=True)
class Workaround:
    error: str
    """A pattern for the error that calls for it."""
    apply: Callable[[Body], Body]
    notice: str

    def cures(self, details: str, body: Body) -> bool:
        return bool(re.search(self.error, details, re.I)) and self.apply(body) != body


def _each_message(change: Callable[[Json], Json], body: Body) -> Body:
    return body | {"messages": [change(message) for message in body["messages"]]}


def _reply_after_results(body: Body) -> Body:
    messages = body["messages"][:1]
    for before, message in pairwise(body["messages"]):
        if (before["role"], message["role"]) == ("tool", "user"):
            messages.append({"role": "assistant", "content": "I have the results."})
        messages.append(message)
    return body | {"messages": messages}


def _short_ids(message: Json) -> Json:
    def short(call_id: str) -> str:
        return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else digest(call_id)[:9]

    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
    answers = message.get("tool_call_id")
    return message | {"tool_call_id": short(answers)} if answers else message


def _with_reasoning(message: Json) -> Json:
    is_missing = message["role"] == "assistant" and not message.get("reasoning_content")
    return message | {"reasoning_content": "(none)"} if is_missing else message


def _without_reasoning(message: Json) -> Json:
    return {key: value for key, value in message.items() if not key.startswith("reasoning")}


def _with_signature(message: Json) -> Json:
    if not (calls := message.get("tool_calls")) or "extra_content" in calls[0]:
        return message
    signed = calls[0] | {"extra_content": {"google": {"thought_signature": wire.UNSIGNED}}}
    return message | {"tool_calls": [signed, *calls[1:]]}


WORKAROUNDS = (
    Workaround(  # Mistral
        r"role\W+user\W+after role\W+tool",
        _reply_after_results,
        "an assistant message now separates tool results from a user message",
    ),
    Workaround(  # Mistral, and OpenAI for another server's long ids
        r"tool.?call.{0,12}\bid\b.{0,200}(?:a-z|length|too long|characters)"
        r"|tool_call_id.{0,80}too long",
        partial(_each_message, _short_ids),
        "call ids are now nine letters or digits",
    ),
    Workaround(  # DeepSeek and Kimi
        r"reasoning_content.{0,60}(?:passed back|missing|required)|missing\W+reasoning_content",
        partial(_each_message, _with_reasoning),
        "replies with no reasoning now get a placeholder",
    ),
    Workaround(  # Mistral and Groq
        r"messages.{0,80}\breasoning(?:_content|_details)?\b.{0,60}(?:unsupported|not permitted)",
        partial(_each_message, _without_reasoning),
        "reasoning is no longer sent back",
    ),
    Workaround(  # Gemini's compatible API
        r"missing a\W+thought_signature",
        partial(_each_message, _with_signature),
        "another model's calls now get a placeholder signature",
    ),
    Workaround(  # OpenAI's newer models
        r"tools with reasoning_effort",
        lambda body: {"reasoning_effort": "none"} | body if "tools" in body else body,
        'reasoning is now off when tools are offered; api="responses" allows both',
    ),
)
