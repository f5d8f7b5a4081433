"""Undoing the Markdown with which some models write the text protocol."""

import re
from collections.abc import Sequence

from bethink.core.tool import Tool
from bethink.models.replies.arguments import find_tool

_ESCAPED_UNDERSCORE = re.compile(r"(?<!\\)\\(?=_)")
_HEADING = re.compile(
    r"""^\#(?P<heading>\#{0,5}[ ]?(?:\d{1,3}[.)][ ])?(?:\*\*)?
        (?:(?P<thought>thought)|action[ _]?input|(?P<action>action)|observation
          |(?P<answer>(?:final[ _]?)?answer))
        (?:[ ]\d{1,4})?(?:\*\*)?)(?=[ \t]*+$)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CALLED_NAME = re.compile(
    r"""\s*+(?:```\w*+\s*+)?(?:\{\s*+"\w++":\s*+)?[`*"\[]*+([\w.-]++)[`*"\]]*+(?:[(\[,]|[ ]*+$)""",
    re.MULTILINE,
)


def unescape(text: str) -> str:
    """`send\\_email` as `send_email`."""
    return _ESCAPED_UNDERSCORE.sub("", text)


def escaped_position(text: str, position: int) -> int:
    """Where a position in `unescape(text)` is in `text`."""
    for escape in _ESCAPED_UNDERSCORE.finditer(text):
        if escape.start() >= position:
            break
        position += 1
    return position


def headings_as_labels(text: str, tools: Sequence[Tool]) -> str:
    """`## Action` as `# Action:`, which is as long. A report's headings are left alone."""
    headings = []
    for heading in _HEADING.finditer(text):
        headings.append(heading)
        if heading["answer"]:
            break
    if not headings:
        return text
    names = (_CALLED_NAME.match(text, one.end()) for one in headings if one["action"])
    calls_a_tool = any(name and find_tool(name[1], tools) for name in names)
    first, last = headings[0], headings[-1]
    opens_reply = not text[: first.start()].strip()
    answers = opens_reply and last["answer"] and (first["thought"] or "final" in first[0].lower())
    if not (calls_a_tool or answers):
        return text
    return _HEADING.sub(r"\g<heading>:", text, count=len(headings))
