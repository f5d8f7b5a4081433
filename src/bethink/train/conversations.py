"""A conversation as something to learn from: in neither protocol, and with no hints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from bethink.core.events import Called, Ended, Entry, Observed, Replied
from bethink.core.messages import Call, History, Json, Message, digest
from bethink.core.tool import Tool
from bethink.models.protocols import typed_answer
from bethink.models.replies.reader import read_message
from bethink.runtime.log import Log
from bethink.tools.define import from_definition


@dataclass(frozen=True)
class Exchange:
    """A reply, and what its calls showed."""

    thought: str = ""
    calls: tuple[Call, ...] = ()
    answer: str | None = None
    observations: tuple[str, ...] = ()
    taught: bool = True
    """If not, it is there only for the sake of what follows it."""

    @property
    def action(self) -> str:
        """Equal for replies that do the same, whatever their thoughts."""
        return digest([call.key for call in self.calls], self.answer)


Part = Message | Exchange
"""A message is the system's, the user's or a note."""


@dataclass(frozen=True)
class Conversation:
    parts: tuple[Part, ...]
    tools: tuple[Tool, ...] = ()

    @property
    def last(self) -> Exchange:
        """Of one that ends with a reply."""
        last = self.parts[-1]
        assert isinstance(last, Exchange)
        return last

    @property
    def tasks(self) -> list[str]:
        return [one.text for one in self.parts if isinstance(one, Message) and one.role == "user"]

    def through_last_lesson(self) -> "Conversation":
        """Empty if it teaches nothing."""
        for place, part in reversed(list(enumerate(self.parts))):
            if isinstance(part, Exchange) and part.taught:
                return replace(self, parts=(*self.parts[:place], replace(part, observations=())))
        return replace(self, parts=())


@dataclass
class Toolbox:
    """Tools from their definitions. Checking a schema is slow, so each is made once."""

    made: dict[str, Tool] = field(default_factory=dict)

    def of(self, definitions: Sequence[Json]) -> tuple[Tool, ...]:
        for one in definitions:
            if digest(one) not in self.made:
                self.made[digest(one)] = from_definition(one)
        return tuple(self.made[digest(one)] for one in definitions)


class Record:
    """The conversations that a run held. It has ended, and `earlier` is what it continued."""

    def __init__(self, entries: Sequence[Entry], earlier: Sequence[Entry], box: Toolbox) -> None:
        ended = entries[-1].event
        assert isinstance(ended, Ended)
        self._ended, self._log = ended, Log(entries, earlier)
        self._events = [entry.event for entry in entries]
        replied = (e.event for e in chain(earlier, entries) if isinstance(e.event, Replied))
        self._native = {reply.digest for one in replied if one.native for reply in one.replies}
        observed = ((e.digest, e.event) for e in entries if isinstance(e.event, Observed))
        self._overruled = {asked for asked, made in observed if asked != made.call.key}
        self._tools = box.of(ended.tools)
        self._read: dict[str, Exchange] = {}

    @property
    def history(self) -> History:
        return self._log.history(self._ended.history) if self._ended.history else History()

    def final(self) -> Conversation:
        """That of the trial that passed, or the branch that was chosen."""
        *before, last = (whole := self.conversation(self.history)).parts
        if self._ended.status == "done" and isinstance(last, Exchange) and not last.calls:
            return replace(whole, parts=(*before, replace(last, answer=self._ended.answer)))
        return whole

    def tries(self) -> Iterator[Conversation]:
        """Each step of every trial and branch, with what came before it."""
        for event in self._events:
            if isinstance(event, Replied) and event.step:
                prompt = self._log.history(event.prompt)
                yield from (self.conversation(prompt.add(reply)) for reply in event.replies)

    def asides(self) -> dict[str, History]:
        """The prompts of its judges, by their digests."""
        replied = (e for e in self._events if isinstance(e, Replied) and not e.step)
        return {one.digest: one for one in (self._log.history(e.prompt) for e in replied)}

    def idle_calls(self) -> set[str]:
        """The keys of those that changed nothing, in the run's world or the real one."""
        called = (event for event in self._events if isinstance(event, Called))
        external = {one.call.key for one in called if one.effect == "external"}
        observed = (e for e in self._events if isinstance(e, Observed))
        return {e.call.key for e in observed if not e.world and not e.removed} - external

    def conversation(self, history: History) -> Conversation:
        """A reply that failed, was sent back or belongs to an earlier question is not taught."""
        messages = [message for message in history if not message.hint]
        given = [messages.pop(0).text] if messages and messages[0].role == "system" else []
        system = "\n\n".join(filter(None, [*given, typed_answer(self._ended.answer_schema)]))
        parts: list[Part] = [Message("system", system)] if system else []
        task = max((n for n, message in enumerate(messages) if message.role == "user"), default=0)
        for place, message in enumerate(messages):
            if message.role in ("user", "note"):
                parts.append(Message(message.role, message.text))
            elif message.role == "assistant" and (one := self._exchange(messages, place)):
                parts.append(replace(one, taught=one.taught and place > task))
        return Conversation(tuple(parts), self._tools)

    def _exchange(self, messages: Sequence[Message], place: int) -> Exchange | None:
        """What could not be read or run is left out, with the error that it drew."""
        reply = self._reading(messages[place])
        after = messages[place + 1 : place + 2 + len(reply.calls)]
        results = [message for message in after[: len(reply.calls)] if message.role == "tool"]
        kept = [seen for call, seen in zip(reply.calls, results, strict=False) if not call.problem]
        calls = tuple(call for call in reply.calls if not call.problem)
        if not calls and reply.answer is None:
            return None
        was_sent_back = any(message.role == "note" for message in after)
        was_sent_back |= any(call.key in self._overruled for call in calls)  # a person edited it
        taught = not was_sent_back and not any(seen.error for seen in kept)
        return replace(reply, calls=calls, observations=tuple(s.text for s in kept), taught=taught)

    def _reading(self, reply: Message) -> Exchange:
        if reply.digest not in self._read:
            read = read_message(reply, self._tools, prose=reply.digest in self._native)
            thought = "\n".join(filter(None, [reply.reasoning.strip(), read.thought]))
            self._read[reply.digest] = Exchange(thought, read.calls, read.answer)
        return self._read[reply.digest]


def trimmed(conversation: Conversation, idle: set[str]) -> Conversation:
    """Without each step that changed nothing and showed nothing new, and the nudge that it drew."""
    kept: list[Part] = []
    seen, is_wasted = set[tuple[str, str]](), False
    for part in conversation.parts:
        if isinstance(part, Exchange):
            shown = {(c.key, text) for c, text in zip(part.calls, part.observations, strict=False)}
            is_wasted = bool(shown) and shown <= seen and idle >= {key for key, _ in shown}
            seen |= shown
        elif part.role == "user":
            seen, is_wasted = set(), False
        kept += [] if is_wasted else [part]
    return replace(conversation, parts=tuple(kept))
