"""Classifying a server's errors. Servers share no error codes, so their messages are matched."""

import json
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from bethink.core.errors import (
    ContextOverflowError,
    ModelError,
    RateLimitError,
    RefusedError,
    ToolsRefusedError,
    UnavailableError,
)
from bethink.core.http import retry_after
from bethink.core.messages import Json, encodable
from bethink.core.text import shorten
from bethink.models import wire

_OVERFLOW = re.compile(
    r"context.(?:length|window|size)|(?:exceeds?|no room).{0,30}context|reduce the length"
    r"|\b(?:prompt|input)(?: token| tokens| length| text)*(?: is)? too (?:long|large)"
    r"|\b(?:prompt|input)[^.\"]{0,40}(?:exceed|longer than)[^.\"]{0,40}(?:token|length|limit of)"
    r"|maximum prompt length|range of input length|model token limit|token limit exceeded"
    r"|exceeds the maximum number of tokens|too many (?:input )?tokens|prompt\s*超长"
    r"|`inputs` (?:tokens \+|must have less)|max_tokens must be at least 1, got -",
    re.I,
)
_WINDOW = re.compile(
    r"(?:(?:context|maximum (?:prompt|model|allowed(?: input)?)) (?:length|size|window)"
    r" (?:is only |is |of |\()|\"n_ctx\": |tokens > |tokens allowed \(?|\+ \d+ > "
    r"|limit(?::| of| is) |should be \[1, |must be <= |max size: )"
    r"(\d[\d,]{2,}+)(?!k| ?(?:bytes|[KM]B))|(\d+) maximum context",
    re.I,
)
# One request that is larger than a whole minute's allowance: waiting cannot help.
_OVER_RATE = re.compile(r"request too large.*?tokens.*?limit:? (\d+), requested", re.I)
_NO_TOOLS = re.compile(
    r"enable-auto-tool-choice|--jinja"
    r"|(?:not support|unsupported|unrecognized|unknown (?:field|param)|no endpoints)"
    r".{0,60}\b(?:tools?|function.call\w*)\b"
    r"|\b(?:tools?|tool_choice|function.call\w*)\b.{0,60}"
    r"(?:not (?:supported|permitted|allowed|enabled)|unsupported)",
    re.I,
)
_REPLY_LIMIT = re.compile(
    r"max_\w*tokens.{0,80}?(?:(?:at most |less than or equal to `?|(?:is|be) \[1, )(\d+)"
    r"|> (\d+), which is the max)"
)
_NO_CREDIT = re.compile(
    r"insufficient.(?:quota|balance|credit)|exceeded_current_quota|PerDay|-per-day|limit: 0\b", re.I
)
_WAIT = re.compile(
    r"(?:\"retryDelay\": \"|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?(?:ms|[hms]))+)", re.I
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_TRANSIENT = re.compile(r"overloaded|api_error|server_error|timeout")


class EmptyResponseError(UnavailableError):
    """A 200 with nothing in it: an outage or, at some servers, a prompt that is too long."""


class RejectedCallError(UnavailableError):
    """The server rejected the model's own tool call. `generation` is what the model wrote."""

    def __init__(self, message: str, generation: str) -> None:
        super().__init__(message, 0)
        self.generation = generation


def failure(status: int, body: Json, headers: Mapping[str, str] | None = None) -> ModelError:
    error, headers = _innermost(body), headers or {}
    message = f"the server answered {status}: {shorten(encodable(_cause(error)), 300)}"
    if isinstance(error, dict) and error.get("code") == "tool_use_failed":
        return RejectedCallError(message, str(error.get("failed_generation") or ""))
    details = (body if isinstance(body, str) else json.dumps(body, ensure_ascii=False))[:5000]
    if over := _OVER_RATE.search(details):
        return ContextOverflowError(message, int(over[1]) or None)
    if status == 400 and reply_limit(details):
        return RefusedError(message, details)
    if status != 429 and (status == 413 or _OVERFLOW.search(details)):
        found = _WINDOW.search(details)
        window = int((found[1] or found[2]).replace(",", "")) if found else None
        return ContextOverflowError(message, window)
    if status != 429 and _NO_TOOLS.search(details):
        return ToolsRefusedError(message, details)
    if status in (401, 402, 403) or _NO_CREDIT.search(details):
        return ModelError(message)
    is_transient = status in (408, 409, 429) or (status >= 500 and "image input" not in details)
    if not is_transient or headers.get("x-should-retry") == "false":
        return RefusedError(message, details)
    wait, kind = retry_after(headers), RateLimitError if status == 429 else UnavailableError
    return kind(message, _wait_in(details) if wait is None else wait)


def _innermost(body: Json) -> Json:
    body = body[0] if isinstance(body, list) and body else body
    return body.get("error") or body if isinstance(body, dict) else body


def _cause(error: Json) -> str:
    match error:
        case {"message": message, "metadata": {"raw": raw}}:  # OpenRouter's upstream error
            upstream = wire.parse(encodable(raw).encode()) if isinstance(raw, str) else raw
            return f"{message}: {_cause(_innermost(upstream))}"
        case {"message": message}:
            return str(message)
    return error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)


def _wait_in(details: str) -> float | None:
    """From words such as "try again in 1m2.5s"."""
    if not (found := _WAIT.search(details)):
        return None
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", found[1].lower())
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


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
    status = error.get("code") if isinstance(error, dict) else None
    if not (isinstance(status, int) and 400 <= status < 600):
        is_final = "invalid_" in (text := str(error)) and not _TRANSIENT.search(text)
        status = 429 if re.search(r"rate.limit", text, re.I) else 400 if is_final else 500
    return failure(status, {"error": error})


def unreachable(url: str, error: Exception) -> UnavailableError:
    message = f"cannot reach {urlsplit(url).netloc}: {str(error) or type(error).__name__}"
    return UnavailableError(re.sub(r"[^\s/]+@", "", message))  # a URL may hold a password


def malformed(body: Json) -> UnavailableError:
    return UnavailableError(f"the server's reply is not a completion: {shorten(str(body), 200)}")


def empty() -> EmptyResponseError:
    return EmptyResponseError("the server's reply was empty")


def incomplete() -> UnavailableError:
    return UnavailableError("the server's reply broke off before its end")


def withheld(why: str) -> ModelError:
    return ModelError(f"the server withheld the reply ({why})")
