"""What a service is told to say, and what it heard, in terms that belong to no provider."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal


class Reply:
    """Text, then calls. `cut` stops it at the token limit, within the last call if there is one.

    `breaks` is what a stream does in place of its ending: the connection "drops", the body just
    "ends", it carries an "error", or it "hangs" until the service is closed.
    """

    def __init__(self, *said, thought="", cut=False, breaks=None):
        self.text = "".join(one for one in said if isinstance(one, str))
        self.calls = [one for one in said if not isinstance(one, str)]
        self.thought, self.cut, self.breaks = thought, cut, breaks

    def arguments(self, call):
        text = dumps(call.args)
        return text[:-2] if self.cut and call is self.calls[-1] else text


@dataclass(frozen=True)
class Fault:
    kind: Literal["busy", "quota", "empty"]
    wait: float = 0


@dataclass
class Said:
    """One message of a request. Each result of a call is a message of its own."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list = field(default_factory=list)
    """Each an id, a name and arguments."""
    answers: str | None = None
    error: bool = False
    images: list = field(default_factory=list)
    """In bytes."""
    pdfs: list = field(default_factory=list)
    reasoning: list = field(default_factory=list)
    """What must come back as it was sent, in the service's own form."""

    @property
    def gist(self):
        """What a reply is known by when it comes back, since not every service has ids."""
        return json.dumps(
            [self.text, [call[1:] for call in self.calls]], sort_keys=True, default=str
        )


@dataclass
class Request:
    body: dict
    system: str
    tools: dict
    """Each one's schema, by name."""
    said: list[Said]
    items: list
    """The conversation as it was on the wire."""
    streamed: bool

    @property
    def results(self):
        return [one for one in self.said if one.role == "tool"]

    @property
    def images(self):
        return [image for one in self.said for image in one.images]

    @property
    def text(self):
        return "\n".join([self.system, *(one.text for one in self.said)])

    @property
    def tokens(self):
        return len(f"{self.text}{self.tools}{[one.calls for one in self.said]}") // 4

    def extends(self, earlier):
        same_start = (self.system, str(self.tools)) == (earlier.system, str(earlier.tools))
        return same_start and self.items[: len(earlier.items)] == earlier.items


@dataclass(frozen=True)
class Bill:
    input: int
    """With the cached and the written."""
    cached: int
    written: int
    output: int = 30
    """With the reasoning."""
    reasoning: int = 20


class Refused(Exception):
    """The request is one that no client should have sent."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def dumps(value):
    """A Decimal is written as a number, with all of its digits."""
    return re.sub(r'"<([-+.\dE]+)>number"', r"\1", json.dumps(value, default="<{}>number".format))


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]
