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


def as_json(reading: Reading, reply: Message) -> Reading:
    """JSON that is no call of a tool is the answer, though it may look like a call or wrap one."""
    if reply.calls or reply.cut or any(not call.problem for call in reading.calls):
        return reading
    given = reply.text if _parses(reply.text) or reading.answer is None else reading.answer
    fenced = _FENCED.search(given)
    for text in (given.strip(), fenced[1].strip() if fenced else ""):
        if _parses(text):
            return replace(reading, calls=(), answer=text)
        if reading.answer is not None and text.startswith(("{", "[")):
            with suppress(ReplyError):
                return replace(reading, answer=json.dumps(read_whole(text), ensure_ascii=False))
    return reading


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
