"""What is said in a conversation, in a form that belongs to no provider."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

Json = Any

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S
)
ROUTINE_ID = "routine_"
"""Begins the id of a call that a routine made."""

_in_order = json.JSONEncoder(sort_keys=True).encode
_LARGEST_IMAGE = 3_750_000  # bytes; in base64 it is the most that every provider takes


def digest(*values: Json) -> str:
    """A short fingerprint of JSON values that does not depend on the order of keys."""
    return hashlib.blake2b(_in_order(values).encode(), digest_size=12).hexdigest()


def new_id() -> str:
    return os.urandom(6).hex()


def plain_value(value: Any) -> Any:
    """Python's own, for one of numpy's or the like."""
    return value.tolist() if hasattr(value, "tolist") else value


def encodable(text: str) -> str:
    """Replace lone surrogates, which Python allows and no file, database or server does."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def storable(value: Json) -> Json:
    """As plain JSON, all of it encodable. Raises what `json.dumps` does."""
    return json.loads(encodable(json.dumps(value, ensure_ascii=False)))


def is_image(content: bytes) -> bool:
    return bool(_SIGNATURES.match(content))


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Call:
    """A tool and its arguments. Only a native call has an `id`."""

    tool: str
    args: dict[str, Json]
    id: str = field(default="", compare=False)
    problem: str = ""
    """Why it cannot be run. A reply that could not be read at all is a call of no tool."""

    def __str__(self) -> str:
        args = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in self.args.items())
        return f"{self.tool}({', '.join(args)})"

    @cached_property
    def key(self) -> str:
        """Equal for calls that ask for the same thing."""
        return digest(self.tool, self.args)

    @property
    def by_routine(self) -> bool:
        """A routine in the agent's memory made it, and the model did not."""
        return self.id.startswith(ROUTINE_ID)

    @cached_property
    def loose_key(self) -> str:
        """Equal for calls that differ only in spacing or case."""
        written = _in_order([self.tool, self.args]).casefold()
        return "".join(written.replace("\\n", "").replace("\\t", "").split())


@dataclass(frozen=True)
class RawCall:
    """A native call as the server sent it: nothing about it has been checked."""

    id: str
    name: str
    arguments: str

    @cached_property
    def is_well_formed(self) -> bool:
        """A server would take it back, in a history."""
        try:
            is_object = isinstance(json.loads(self.arguments), dict)
        except (ValueError, RecursionError):
            return False
        return is_object and re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII) is not None


@dataclass(frozen=True)
class Image:
    """An image in a message or an observation."""

    media_type: str
    data: str = field(repr=False)
    """In base64."""

    @classmethod
    def of(cls, content: bytes) -> "Image":
        """From the bytes of a PNG, JPEG, GIF or WebP file. Raises ValueError for anything else."""
        if not (kind := _SIGNATURES.match(content)):
            raise ValueError("it is not a PNG, JPEG, GIF or WebP image")
        if len(content) > _LARGEST_IMAGE:
            raise ValueError(f"the image is larger than {_LARGEST_IMAGE:,} bytes")
        return cls(f"image/{kind.lastgroup}", base64.b64encode(content).decode())

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class File:
    """A document attached to a message."""

    name: str
    media_type: str
    data: str = field(repr=False)
    """In base64."""
    text: str = field(default="", repr=False)
    """Its extracted text, for a model that cannot read the file itself."""


@dataclass(frozen=True)
class Message:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant", "tool", "note"]
    """A note is from bethink to the model, such as a nudge. It is sent as the user's."""
    text: str
    calls: tuple[RawCall, ...] = ()
    call_id: str = ""
    """Of a tool's message: the native call that it answers, if it was one."""
    native: dict[str, Json] = field(default_factory=dict)
    """By provider, the opaque parts of a reply, such as reasoning, that go back unchanged."""
    cut: bool = False
    """The reply stopped before the model had finished it."""
    reasoning: str = ""
    """What can be read of it, where the server keeps it apart from the text."""
    images: tuple[Image, ...] = ()
    error: bool = False
    """Of a tool's message: the call failed."""
    hint: bool = False
    """Of a note: it is help, which a model that is taught from the run should do without."""
    files: tuple[File, ...] = ()

    @cached_property
    def digest(self) -> str:
        calls = [(call.id, call.name, call.arguments) for call in self.calls]
        attached = [image.data for image in self.images] + [file.data for file in self.files]
        return digest(self.role, self.text, calls, self.call_id, self.native, self.cut, *attached)


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """A chain of messages, linked to the parent so that a branch costs nothing."""

    last: Message | None = None
    parent: "History | None" = None
    digest: str = ""
    """Stands for the whole chain."""

    def add(self, *messages: Message) -> "History":
        history = self
        for message in messages:
            # This is `digest` of the two, which are hexadecimal, without the cost of an encoder.
            both = f'["{history.digest}", "{message.digest}"]'.encode()
            history = History(message, history, hashlib.blake2b(both, digest_size=12).hexdigest())
        return history

    def map(self, change: Callable[[Message], Message]) -> "History":
        """With each message changed."""
        return History().add(*map(change, self))

    def without_last(self, count: int) -> tuple["History", list[Message]]:
        """The history before its last messages, and those."""
        history, messages = self, list[Message]()
        while len(messages) < count and history.last and history.parent is not None:
            messages.append(history.last)
            history = history.parent
        return history, messages[::-1]

    def since(self, earlier: "History") -> tuple["History", list[Message]]:
        """An earlier history that this one extends, or else an empty one, and the rest."""
        history, messages = self, list[Message]()
        while history.digest != earlier.digest and history.last and history.parent is not None:
            messages.append(history.last)
            history = history.parent
        return history, messages[::-1]

    def through_task(self) -> "History":
        """Without what has been said since the user last spoke."""
        link = self
        while link.last and link.last.role != "user" and link.parent is not None:
            link = link.parent
        return link

    def with_task(self, old: str, new: str) -> "History":
        """With the task in its last message changed. What is attached to the message stays."""
        before, [message] = self.without_last(1)
        return before.add(replace(message, text=new + message.text.removeprefix(old)))

    def __reversed__(self) -> Iterator[Message]:
        link = self
        while link.last is not None and link.parent is not None:
            yield link.last
            link = link.parent

    def __iter__(self) -> Iterator[Message]:
        return reversed(list(reversed(self)))

    def __bool__(self) -> bool:
        return self.last is not None
