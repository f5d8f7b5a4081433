"""A run's entries in memory: what has happened, found by path, and the histories it stored."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

from bethink.core.events import (
    Called,
    Ended,
    Entry,
    Event,
    Link,
    Observed,
    Replied,
    Started,
    Steered,
)
from bethink.core.journal import Writer
from bethink.core.messages import Call, History, Message, RawCall
from bethink.core.state import ELSEWHERE, Receipt
from bethink.core.tool import Observation

INNER = "+"
"""Added to a call's path, for the calls that its tool makes."""

Listener = Callable[[Event], None]


class Log:
    """With no `writer` it can only be replayed.

    A run's histories extend `base`, where its conversation stood. Those of a run in format 1 may
    refer to any of the conversation's `earlier` entries.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        earlier: Iterable[Entry] = (),
        writer: Writer | None = None,
        listener: Listener | None = None,
        *,
        base: History | None = None,
    ) -> None:
        self.entries: list[Entry] = []
        self.recalled: set[str] = set()
        self.prompt_tokens: dict[str, int] = {}
        """By a history's digest, what a server counted for it."""
        self.preface: list[Entry] = []
        """Written with the next entry, so a resume that does nothing new leaves no trace."""
        self.is_strict = writer is None
        """An outcome is used only for the very request that it answered."""
        self.is_closing = False
        """The run has been cancelled, so no call may start."""
        self._writer, self._listener = writer, listener
        self._by_path: dict[str, Entry] = {}
        self._beneath: dict[str, Entry] = {}
        self._steerings: list[Steered] = []
        self._steerings_at: dict[str, int] = {}
        self._messages: dict[str, Message] = {}
        self._histories = {"": History()}
        while base and base.last:
            self._histories[base.digest], self._messages[base.last.digest] = base, base.last
            base = base.parent
        for entry in earlier:
            self.learn(entry.event)
        for entry in entries:
            self._keep(entry)

    @property
    def replaying(self) -> bool:
        return self._writer is None

    @property
    def was_cut_short(self) -> bool:
        """The run was ended from outside, wherever it stood."""
        last = self.entries[-1].event
        return isinstance(last, Ended) and last.cause in ("cancelled", "superseded")

    def recall(self, path: str) -> Entry | None:
        self.recalled.add(path)
        return self._by_path.get(path)

    def was_reached(self, path: str) -> bool:
        """A call's outcome stands for the calls that its tool made, too."""
        return path.partition(INNER)[0] in self.recalled

    def find_conflict(self, path: str) -> Entry | None:
        """An effect above or beneath this path: code that has changed shape has shifted it."""
        above = (self._by_path.get(scope) for scope in _scopes_of(path))
        return self._beneath.get(path) or next((e for e in above if e and e.digest), None)

    def steerings_before(self, path: str) -> list[Steered]:
        """Those made before the first effect at or beneath this path."""
        return self._steerings[: self._steerings_at.get(path)]

    async def write(
        self, event: Event, path: str = "", request: str = "", *, durable: bool = False
    ) -> None:
        if self._writer is None:
            return
        entries, self.preface = [*self.preface, Entry(event, time.time(), path, request)], []
        await self._writer(*entries, durable=durable)
        for entry in entries:
            self._keep(entry)
            if self._listener:
                self._listener(entry.event)

    async def mark(self, event: Event, path: str) -> None:
        """Write it unless it is there already, as it is when a resume passes this way again."""
        if (entry := self.recall(path)) is None or entry.event != event:
            await self.write(event, path)

    def stage(self, event: Event, path: str) -> None:
        """It is found from now on, but written only with the next entry."""
        self._by_path[path] = entry = Entry(event, time.time(), path)
        self.preface.append(entry)

    def copy(self, entry: Entry, origin: "Log") -> None:
        """Its prompt may be stored as an addition to one that is not copied."""
        if isinstance(event := entry.event, Replied):
            prompt, added = (
                origin.history(event.prompt),
                event.added and origin.message(event.added),
            )
            event = replace(event, prompt=self.link(prompt), added=added and self.reference(added))
            entry = replace(entry, event=event)
        self._keep(entry)

    def link(self, history: History) -> Link:
        added: list[Message | str] = []
        while history.digest not in self._histories and history.last and history.parent is not None:
            message, history = history.last, history.parent
            added.append(self.reference(message))
        return Link(history.digest, tuple(reversed(added)))

    def reference(self, message: Message) -> Message | str:
        """Its digest, if it is stored already."""
        return message.digest if message.digest in self._messages else message

    def message(self, reference: Message | str) -> Message:
        return self._messages[reference] if isinstance(reference, str) else reference

    def history(self, link: Link) -> History:
        history = self._histories[link.parent]
        for added in link.added:
            message = self.message(added)
            self._messages[message.digest] = message
            history = history.add(message)
            self._histories[history.digest] = history
        return history

    def _keep(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._by_path[entry.path] = entry
        if entry.digest:
            scopes = _scopes_of(entry.path)
            self._beneath.update(dict.fromkeys(scopes, entry))
            for scope in (*scopes, entry.path):
                self._steerings_at.setdefault(scope, len(self._steerings))
        elif isinstance(entry.event, Steered):
            self._steerings.append(entry.event)
        self.learn(entry.event)

    def learn(self, event: Event) -> None:
        """Index the messages and histories that it holds."""
        match event:
            case Replied():
                self.prompt_tokens[self.history(event.prompt).digest] = event.usage.input_tokens
                self._messages.update((reply.digest, reply) for reply in event.replies)
                if isinstance(event.added, Message):
                    self._messages[event.added.digest] = event.added
            case Started():
                given = (*event.history, *filter(None, [event.message]))
                self._messages.update((message.digest, message) for message in given)
            case Observed():
                self._messages[event.message.digest] = event.message
            case Ended(history=Link() as link):
                self.history(link)


def started_of(entries: Sequence[Entry]) -> Started:
    assert isinstance(entries[0].event, Started)
    return entries[0].event


def calls_in(entries: Sequence[Entry]) -> list[Receipt]:
    """Each call that has an outcome, in the order in which they ended."""
    intents = (entry for entry in entries if isinstance(entry.event, Called))
    effects = {e.path.rpartition("/")[0]: cast(Called, e.event).effect for e in intents}
    return [
        Receipt(one.call, one.observation, effects.get(entry.path, "read"), 0, one.outcome)
        for entry in entries
        if isinstance(one := entry.event, Observed)
    ]


def imported_calls(started: Started) -> Iterator[Receipt]:
    """Those in the history that a run was given."""
    calls: dict[str, RawCall] = {}
    for message in started.history:
        calls |= {call.id: call for call in message.calls if call.is_well_formed}
        if raw := calls.get(message.call_id):
            seen = Observation(message.text, error=message.error)
            yield Receipt(Call(raw.name, json.loads(raw.arguments)), seen, "read", ELSEWHERE)


def _scopes_of(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if at and letter == "/"]
