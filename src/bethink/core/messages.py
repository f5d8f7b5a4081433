"""What is said in a conversation, in a form that belongs to no provider."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Json = Any


def digest(*values: Json) -> str:
    """A short fingerprint of JSON values that does not depend on the order of keys."""
    text = json.dumps(values, sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def new_id() -> str:
    return os.urandom(6).hex()


def encodable(text: str) -> str:
    """Replace lone surrogates, which Python allows and no file, database or server does."""
    return text if text.isascii() else text.encode(errors="replace").decode()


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


@dataclass(frozen=True)
class RawCall:
    """A native call as the server sent it: nothing about it has been checked."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Message:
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

    @cached_property
    def digest(self) -> str:
        calls = [(call.id, call.name, call.arguments) for call in self.calls]
        return digest(self.role, self.text, calls, self.call_id, self.native, self.cut)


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
            history = History(message, history, digest(history.digest, message.digest))
        return history

    def without_last(self, count: int) -> tuple["History", list[Message]]:
        """The history before its last messages, and those."""
        history, messages = self, list[Message]()
        while len(messages) < count and history.last and history.parent is not None:
            messages.append(history.last)
            history = history.parent
        return history, messages[::-1]

    def __reversed__(self) -> Iterator[Message]:
        link = self
        while link.last is not None and link.parent is not None:
            yield link.last
            link = link.parent

    def __iter__(self) -> Iterator[Message]:
        return reversed(list(reversed(self)))

    def __bool__(self) -> bool:
        return self.last is not None
