"""Reading a model's reply outside a run."""

from collections.abc import Iterable
from typing import Any

from bethink.models.replies.reader import Reading, read_text
from bethink.tools.define import gather_tools


def parse_reply(text: str, tools: Iterable[Any]) -> Reading:
    """The `calls` that a reply asks for, with checked arguments, or else its `answer`.

    Raises ReplyError where no reading is safe, as for a call that was cut off.
    """
    return read_text(text, gather_tools(tools))
