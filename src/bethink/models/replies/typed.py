"""Extracting an answer that was requested as JSON."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from bethink.core.errors import ReplyError
from bethink.core.messages import Json, Message
from bethink.models.replies import syntax
from bethink.models.replies.reader import Reading
from bethink.models.replies.values import read_whole

_FENCED = re.compile(r"```(?:json)?[ ]*\n(.*?)\n?```", re.S)
_OPENING = re.compile(r"^[{\[]", re.M)


def as_json(reading: Reading, reply: Message, schema: Json) -> Reading:
    """JSON may look like a call, or wrap an answer. The schema's keys identify an answer."""
    if reply.calls or reply.cut or reading.end:
        return reading
    fenced, start = _FENCED.search(reply.text), _OPENING.search(reply.text)
    found = [
        reply.text,
        fenced and fenced[1],
        start and reply.text[start.start() :],
        reading.answer,
    ]
    is_call = any(not call.problem for call in reading.calls)
    is_explicit = any(m.lastgroup in ("action", "tag") for m in syntax.MARK.finditer(reply.text))
    for text in filter(None, found):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            if not is_call or (not is_explicit and _matches_keys(value, schema)):
                return replace(reading, calls=(), answer=text.strip())
    if reading.answer and reading.answer.startswith(("{", "[")):
        with suppress(ReplyError):  # loosely written
            return replace(reading, answer=json.dumps(read_whole(reading.answer)))
    return reading


def _matches_keys(value: Json, schema: Json) -> bool:
    """Whether its keys are those of any object in the schema, so unions need no resolving."""
    if isinstance(value, list):
        return all(_matches_keys(item, schema) for item in value)
    if isinstance(schema, list):
        return any(_matches_keys(value, inner) for inner in schema)
    if not isinstance(value, dict) or not isinstance(schema, dict):
        return False
    members = schema.get("properties")
    if value and isinstance(members, dict) and value.keys() <= members.keys():
        return True
    return _matches_keys(value, list(schema.values()))
