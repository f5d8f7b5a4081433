"""What kind of failure a server reports. They agree on no codes, so it is read from their words."""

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
_CEILING = re.compile(
    r"max_\w*tokens.{0,80}?(?:(?:at most|less than or equal to) `?(\d+)|> (\d+), which is the max)"
)
_NO_CREDIT = re.compile(r"insufficient_quota|PerDay")
_RETRY_DELAY = re.compile(r'"retryDelay": "(\d+(?:\.\d+)?)s"')
_PASSING = re.compile(r"overloaded|rate.limit|api_error|server_error|timeout")


def failure(status: int, body: Json, retry_after: float | None = None) -> ModelError:
    whole = (body if isinstance(body, str) else json.dumps(body))[:5000]
    error = body.get("error", body) if isinstance(body, dict) else body
    said = error.get("message", whole) if isinstance(error, dict) else error
    message = f"the server answered {status}: {shorten(encodable(str(said)), 300)}"
    if status == 400 and ceiling_in(whole):
        return RefusedError(message, whole)
    if status != 429 and (status == 413 or _OVERFLOW.search(whole)):
        window = _WINDOW.search(whole)
        return ContextOverflowError(message, int(window[1]) if window else None)
    if status != 429 and _NO_TOOLS.search(whole):
        return ToolsRefusedError(message, whole)
    if _NO_CREDIT.search(whole):
        return ModelError(message)
    if status in (408, 409, 429) or (status >= 500 and "image input" not in whole):
        delay = _RETRY_DELAY.search(whole)
        return UnavailableError(message, float(delay[1]) if delay else retry_after)
    return ModelError(message) if status in (401, 402, 403) else RefusedError(message, whole)


def ceiling_in(details: str) -> int | None:
    """The longest reply that the server says it allows."""
    return int(found[1] or found[2]) if (found := _CEILING.search(details)) else None


def failure_after_200(error: Json) -> ModelError:
    """One in a body or a stream has no status, unless it names one."""
    code = error.get("code") if isinstance(error, dict) else None
    if not isinstance(code, int):
        is_final = "invalid_" in str(error) and not _PASSING.search(str(error))
        code = 400 if is_final else 500
    return failure(code, {"error": error})


def unreachable(address: str, error: Exception) -> UnavailableError:
    host = urlsplit(address).netloc.rpartition("@")[2]
    return UnavailableError(f"cannot reach {host}: {str(error) or type(error).__name__}")


def no_completion(body: Json) -> UnavailableError:
    return UnavailableError(f"the server's reply is not a completion: {shorten(str(body), 200)}")


def broke_off() -> UnavailableError:
    return UnavailableError("the server's reply broke off before its end")


def withheld(why: str) -> ModelError:
    return ModelError(f"the server withheld the reply ({why})")
