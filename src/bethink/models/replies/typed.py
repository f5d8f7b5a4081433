"""An answer that was asked for as JSON."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from bethink.core.errors import ReplyError
from bethink.core.messages import Message
from bethink.models.replies.reader import Reading
from bethink.models.replies.values import read_whole

_FENCED = re.compile(r"```(?:json)?[ ]*\n(.*?)\n?```", re.S)
_OPENING = re.compile(r"^[{\[]", re.M)


def as_json(reading: Reading, reply: Message) -> Reading:
    """JSON that is no call of a tool is the answer, though it may look like a call or wrap one."""
    if reply.calls or reply.cut or reading.end or any(not c.problem for c in reading.calls):
        return reading
    start = _OPENING.search(reply.text)
    fenced = _FENCED.search(reply.text)
    found = [
        reply.text,
        fenced and fenced[1],
        start and reply.text[start.start() :],
        reading.answer,
    ]
    if text := next((text for text in found if text and _parses(text)), None):
        return replace(reading, calls=(), answer=text.strip())
    if reading.answer and reading.answer.startswith(("{", "[")):
        with suppress(ReplyError):  # loosely written
            return replace(reading, answer=json.dumps(read_whole(reading.answer)))
    return reading


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
