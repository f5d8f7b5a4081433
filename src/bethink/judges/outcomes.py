"""Reading from a result whether its call worked. Many tools return an error in place of raising."""

import json
import re

from bethink.core.messages import Json
from bethink.core.tool import Observation

_MISS = re.compile(
    r"(?:\bnot|n['’]t) f(?:ind|ound)|\b(?:no (?:more )?(?:result|match|such)"
    r"|(?<!see )nothing|result is empty)",
    re.I,
)
_FAILURE = re.compile(
    r"""\A[^\w{]*(?:\w*error|exception|sorry(?=\ ?[,.!]|\ (?:I|we|but|th\w+)\b|$)
        |unable|cannot|can't|could\ ?n[o']t|invalid|insufficient)\b
    | \A[^\w{]*(?:[\w#]+\ ){0,4}(?:failed(?!\ [a-z]{3,}s\b)|failure|denied|declined|rejected
        |refused|forbidden|unavailable|timed\ out|not\ (?:allowed|permitted|eligible))\b
        (?<!\b0\ failed)(?!:\ ?0)
    | \AHTTP\ [45]\d\d\b
    | \A[45]\d\d\ (?:bad|unauthorized|payment\ required|not|method|request|conflict|gone
        |unprocessable|too|internal|service|gateway|client|server)\b
    | \A\{[^{\[]*?"(?:errors?"\s*:\s*(?!null|false|0|""|\[\]|\{\}|\s)|(?:ok|success)"\s*:\s*false
        |(?:status|result)"\s*:\s*"(?:error|failed|failure|declined|denied|rejected)
        |status_?code"\s*:\s*[45]\d\d\b)""",
    re.I | re.X,
)
_ROWS = ("rows", "results", "items", "data", "matches")
_BESIDE_ROWS = {"columns", "note", "count", "total"}
_MAX_EMPTY = 2000  # characters


def is_miss(observation: Observation) -> bool:
    """The call failed, or begins by saying that it found nothing."""
    return observation.error or bool(_MISS.search(observation.text, 0, 60))


def has_failed(observation: Observation) -> bool:
    return observation.error or bool(_FAILURE.search(observation.text[:300]))


def is_empty(observation: Observation) -> bool:
    """The call worked, and its result has no value, or has no rows."""
    text = observation.text.strip()
    try:
        return not text or (len(text) <= _MAX_EMPTY and _has_no_value(json.loads(text)))
    except (ValueError, RecursionError):
        return text == "None"


def _has_no_value(value: Json) -> bool:
    if isinstance(value, dict):
        rest = {key: item for key, item in value.items() if key not in _BESIDE_ROWS}
        return not value or (
            bool(rest) and all(k in _ROWS and _has_no_value(rest[k]) for k in rest)
        )
    return all(map(_has_no_value, value)) if isinstance(value, list) else value is None
