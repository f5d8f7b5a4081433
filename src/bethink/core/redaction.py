"""Removing credentials from text."""

import re

_PARAMETER = re.compile(r"(?i)((?:key|token|secret|password)=)[^&\s]+")


def redact(text: str) -> str:
    return _PARAMETER.sub(r"\1[redacted]", text)
