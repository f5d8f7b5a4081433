"""The Chat Completions format, which hosted servers and the embedded one both speak."""

import json
import re
from collections.abc import Sequence

from bethink.core.errors import (
    ContextOverflowError,
    ModelError,
    ToolsRefusedError,
    UnavailableError,
)
from bethink.core.messages import Json, Message, RawCall, digest, encodable
from bethink.core.model import Completion, Prompt, Usage
from bethink.core.text import shorten

_FORMAT = "chat"
_SENT_BACK = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_FINISHED = {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", None, ""}

_OVERFLOW = re.compile(
    r"context.length|exceeds?.{0,30}context|context.(?:window|size)|prompt is too long"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.I,
)
_WINDOW = re.compile(r"(?:maximum context length is |\"n_ctx\": )(\d+)")
_NO_TOOLS = re.compile(
    r"enable-auto-tool-choice|--jinja"
    r"|(?:not support|unsupported|unrecognized|unknown (?:field|param)|no endpoints)"
    r".{0,60}\b(?:tools?|function.call\w*)\b"
    r"|\b(?:tools?|tool_choice|function.call\w*)\b.{0,60}"
    r"(?:not (?:supported|permitted|allowed|enabled)|unsupported)",
    re.I,
)


def request_body(prompt: Prompt) -> dict[str, Json]:
    body: dict[str, Json] = {"messages": [_wire(message) for message in prompt.messages]}
    if prompt.tools:
        functions = (
            {"name": t.wire_name, "description": t.description, "parameters": t.parameters}
            for t in prompt.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def _wire(message: Message) -> dict[str, Json]:
    opaque = message.native.get(_FORMAT, {})
    wire = {"role": message.role, "content": message.text, **opaque.get("message", {})}
    if message.calls:
        wire["content"] = message.text or None
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **opaque.get(call.id, {}),
            }
            for call in message.calls
        ]
    if message.call_id:
        wire["tool_call_id"] = message.call_id
    return wire


def read_completion(body: Json, prompt: Prompt) -> Completion:
    """Raises a ModelError for a body that holds no reply, as a 200 may."""
    if isinstance(body, dict) and body.get("error"):
        code = body["error"].get("code") if isinstance(body["error"], dict) else None
        raise failure(code if isinstance(code, int) else 500, body)
    try:
        replies = tuple(_reply(choice, prompt.messages) for choice in body["choices"])
        usage = read_usage(body)
    except (AttributeError, KeyError, TypeError, ValueError):
        replies = ()
    if not replies:
        raise UnavailableError(f"the server's reply is not a completion: {shorten(str(body), 200)}")
    return Completion(replies, usage)


def read_usage(body: Json) -> Usage:
    usage = body.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
    return Usage(*(int(count or 0) for count in counts), model_calls=1)  # type: ignore[misc]


def _reply(choice: Json, earlier: Sequence[Message]) -> Message:
    if choice.get("finish_reason") == "content_filter":
        raise ModelError("the server's content filter withheld the reply")
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    opaque, calls = {"message": _opaque(message)}, []
    taken = {call.id for before in earlier for call in before.calls}
    for call in message.get("tool_calls") or ():
        call_id = encodable(str(call.get("id") or ""))
        while not call_id or call_id in taken:
            call_id = digest(call_id, len(taken))[:9]  # the one shape that every server takes
        taken.add(call_id)
        name, arguments = call["function"].get("name"), call["function"].get("arguments")
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        calls.append(RawCall(call_id, encodable(name or ""), encodable(arguments)))
        opaque[call_id] = _opaque(call)
    opaque = {key: fields for key, fields in opaque.items() if fields}
    return Message(
        "assistant",
        encodable(content),
        tuple(calls),
        native={_FORMAT: opaque} if opaque else {},
        cut=choice.get("finish_reason") not in _FINISHED,
    )


def _opaque(part: Json) -> dict[str, Json]:
    fields = {key: part[key] for key in _SENT_BACK if part.get(key)}
    return json.loads(encodable(json.dumps(fields, ensure_ascii=False))) if fields else {}


def failure(status: int, body: Json, retry_after: float | None = None) -> ModelError:
    """Servers agree on no codes, so the kind of a failure is read from its words."""
    whole = (body if isinstance(body, str) else json.dumps(body))[:5000]
    error = body.get("error", body) if isinstance(body, dict) else body
    said = error.get("message", whole) if isinstance(error, dict) else error
    message = f"the server answered {status}: {shorten(encodable(str(said)), 300)}"
    if status != 429 and (status == 413 or _OVERFLOW.search(whole)):
        window = _WINDOW.search(whole)
        return ContextOverflowError(message, int(window[1]) if window else None)
    if status != 429 and _NO_TOOLS.search(whole):
        return ToolsRefusedError(message)
    if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in whole:
        return UnavailableError(message, retry_after)
    return ModelError(message)
