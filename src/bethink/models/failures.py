"""Classifying a server's errors. Servers share no error codes, so their messages are matched."""

import json
import re
from urllib.parse import urlsplit

from bethink.core.errors import (
    ContextOverflowError,
    ModelError,
    RefusedError,
    ToolsRefusedError,
    UnavailableError,
)
from bethink.core.messages import Json, encodable
from bethink.core.text import shorten

_OVERFLOW = re.compile(
    r"context.length|exceeds?.{0,30}context|context.(?:window|size)|prompt is too long"
    r"|exceeds the maximum number of tokens|reduce the length",
    re.I,
)
_WINDOW = re.compile(
    r"(?:maximum context length is |\"n_ctx\": |tokens > |tokens allowed \(?|\+ \d+ > )(\d+)"
)
_NO_TOOLS = re.compile(
    r"enable-auto-tool-choice|--jinja"
    r"|(?:not support|unsupported|unrecognized|unknown (?:field|param)|no endpoints)"
    r".{0,60}\b(?:tools?|function.call\w*)\b"
    r"|\b(?:tools?|tool_choice|function.call\w*)\b.{0,60}"
    r"(?:not (?:supported|permitted|allowed|enabled)|unsupported)",
    re.I,
)
_REPLY_LIMIT = re.compile(
    r"max_\w*tokens.{0,80}?(?:(?:at most|less than or equal to) `?(\d+)|> (\d+), which is the max)"
)
_NO_CREDIT = re.compile(r"insufficient_quota|PerDay")
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d+(?:\.\d+)?)s"')
_TRANSIENT = re.compile(r"overloaded|rate.limit|api_error|server_error|timeout")


def from_status(status: int, body: Json, retry_after: float | None = None) -> ModelError:
    details = (body if isinstance(body, str) else json.dumps(body))[:5000]
    error = body.get("error", body) if isinstance(body, dict) else body
    cause = error.get("message", details) if isinstance(error, dict) else error
    message = f"the server answered {status}: {shorten(encodable(str(cause)), 300)}"
    if status == 400 and reply_limit(details):
        return RefusedError(message, details)
    if status != 429 and (status == 413 or _OVERFLOW.search(details)):
        window = _WINDOW.search(details)
        return ContextOverflowError(message, int(window[1]) if window else None)
    if status != 429 and _NO_TOOLS.search(details):
        return ToolsRefusedError(message, details)
    if _NO_CREDIT.search(details):
        return ModelError(message)
    if status in (408, 409, 429) or (status >= 500 and "image input" not in details):
        delay = _RETRY_DELAY.search(details)
        return UnavailableError(message, float(delay[1]) if delay else retry_after)
    return ModelError(message) if status in (401, 402, 403) else RefusedError(message, details)


def reply_limit(details: str) -> int | None:
    """The longest reply that the server says it allows."""
    return int(found[1] or found[2]) if (found := _REPLY_LIMIT.search(details)) else None


def checked(body: Json) -> Json:
    """A 200 may carry an error, in its body or in any event of its stream."""
    if isinstance(body, dict) and body.get("error"):
        raise from_body(body["error"])
    return body


def from_body(error: Json) -> ModelError:
    """For an error that has no HTTP status of its own."""
    code = error.get("code") if isinstance(error, dict) else None
    if not isinstance(code, int):
        is_final = "invalid_" in str(error) and not _TRANSIENT.search(str(error))
        code = 400 if is_final else 500
    return from_status(code, {"error": error})


def unreachable(url: str, error: Exception) -> UnavailableError:
    message = f"cannot reach {urlsplit(url).netloc}: {str(error) or type(error).__name__}"
    return UnavailableError(re.sub(r"[^\s/]+@", "", message))  # a URL may hold a password


def malformed(body: Json) -> UnavailableError:
    return UnavailableError(f"the server's reply is not a completion: {shorten(str(body), 200)}")


def incomplete() -> UnavailableError:
    return UnavailableError("the server's reply broke off before its end")


def withheld(why: str) -> ModelError:
    return ModelError(f"the server withheld the reply ({why})")
