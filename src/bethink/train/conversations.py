"""Conversations as training data: independent of the tool protocol, and without hints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from bethink import Tool
from bethink.adapters.prompts import typed_answer
from bethink.core.events import Called, Ended, Entry, Observed, Replied
from bethink.core.messages import Call, History, Json, Message, digest
from bethink.models.replies.reader import read_message
from bethink.runtime.log import Log
from bethink.tools.define import from_definition


@dataclass(frozen=True)
class Exchange:
    """A reply, and the results of its calls."""

    thought: str = ""
    calls: tuple[Call, ...] = ()
    answer: str | None = None
    observations: tuple[str, ...] = ()
    taught: bool = True
    """Whether the loss covers it. Otherwise it is only context."""

    @property
    def action(self) -> str:
        """Equal for replies that do the same, whatever their thoughts."""
        return digest([call.key for call in self.calls], self.answer)


Part = Message | Exchange
"""A Message here has the role system, user or note."""


@dataclass(frozen=True)
class Conversation:
    parts: tuple[Part, ...]
    tools: tuple[Tool, ...] = ()

    @property
    def last(self) -> Exchange:
        last = self.parts[-1]
        assert isinstance(last, Exchange)
        return last

    @property
    def tasks(self) -> list[str]:
        return [one.text for one in self.parts if isinstance(one, Message) and one.role == "user"]

    def up_to_last_target(self) -> "Conversation":
        """Empty if no reply is a training target."""
        for index, part in reversed(list(enumerate(self.parts))):
            if isinstance(part, Exchange) and part.taught:
                return replace(self, parts=(*self.parts[:index], replace(part, observations=())))
        return replace(self, parts=())


@dataclass
class ToolCache:
    """Tools built from their definitions, cached because validating a schema is slow."""

    cached: dict[str, Tool] = field(default_factory=dict)

    def of(self, definitions: Sequence[Json]) -> tuple[Tool, ...]:
        for one in definitions:
            if digest(one) not in self.cached:
                self.cached[digest(one)] = from_definition(one)
        return tuple(self.cached[digest(one)] for one in definitions)


class RunRecord:
    """The conversations of a finished run. `earlier` holds the turns that it continued."""

    def __init__(
        self, entries: Sequence[Entry], earlier: Sequence[Entry], tool_cache: ToolCache
    ) -> None:
        ended = entries[-1].event
        assert isinstance(ended, Ended)
        self._ended, self._log = ended, Log(entries, earlier)
        self._events = [entry.event for entry in entries]
        replied = (e.event for e in chain(earlier, entries) if isinstance(e.event, Replied))
        self._native = {reply.digest for one in replied if one.native for reply in one.replies}
        observed = ((e.digest, e.event) for e in entries if isinstance(e.event, Observed))
        self._edited = {asked for asked, event in observed if asked != event.call.key}
        self._tools = tool_cache.of(ended.tools)
        self._parsed: dict[str, Exchange] = {}

    @property
    def history(self) -> History:
        return self._log.history(self._ended.history) if self._ended.history else History()

    def final(self) -> Conversation:
        """The conversation of the trial that passed, or of the branch that was chosen."""
        *before, last = (whole := self.conversation(self.history)).parts
        if self._ended.status == "done" and isinstance(last, Exchange) and not last.calls:
            return replace(whole, parts=(*before, replace(last, answer=self._ended.answer)))
        return whole

    def all_steps(self) -> Iterator[Conversation]:
        """Each step of every trial and branch, with what came before it."""
        for event in self._events:
            if isinstance(event, Replied) and event.step:
                prompt = self._log.history(event.prompt)
                yield from (self.conversation(prompt.add(reply)) for reply in event.replies)

    def judge_prompts(self) -> dict[str, History]:
        """Keyed by digest."""
        replied = (e for e in self._events if isinstance(e, Replied) and not e.step)
        return {one.digest: one for one in (self._log.history(e.prompt) for e in replied)}

    def calls_without_effect(self) -> set[str]:
        """The keys of the calls that changed neither the run's world nor the real one."""
        called = (event for event in self._events if isinstance(event, Called))
        external = {one.call.key for one in called if one.effect == "external"}
        observed = (e for e in self._events if isinstance(e, Observed))
        return {e.call.key for e in observed if not e.world and not e.removed} - external

    def conversation(self, history: History) -> Conversation:
        """A reply that failed, was rejected or belongs to an earlier turn is not a target."""
        messages = [message for message in history if not message.hint]
        given = [messages.pop(0).text] if messages and messages[0].role == "system" else []
        system = "\n\n".join(filter(None, [*given, typed_answer(self._ended.answer_schema)]))
        parts: list[Part] = [Message("system", system)] if system else []
        task = max((n for n, message in enumerate(messages) if message.role == "user"), default=0)
        for index, message in enumerate(messages):
            if message.role in ("user", "note"):
                parts.append(Message(message.role, message.text))
            elif message.role == "assistant" and (one := self._exchange(messages, index)):
                parts.append(replace(one, taught=one.taught and index > task))
        return Conversation(tuple(parts), self._tools)

    def _exchange(self, messages: Sequence[Message], index: int) -> Exchange | None:
        """Malformed calls are dropped, together with their error messages."""
        reply = self._parse(messages[index])
        after = messages[index + 1 : index + 2 + len(reply.calls)]
        results = [message for message in after[: len(reply.calls)] if message.role == "tool"]
        kept = [seen for call, seen in zip(reply.calls, results, strict=False) if not call.problem]
        calls = tuple(call for call in reply.calls if not call.problem)
        if not calls and reply.answer is None:
            return None
        was_rejected = any(message.role == "note" for message in after)
        was_rejected |= any(call.key in self._edited for call in calls)  # a person edited it
        taught = not was_rejected and not any(seen.error for seen in kept)
        return replace(reply, calls=calls, observations=tuple(s.text for s in kept), taught=taught)

    def _parse(self, reply: Message) -> Exchange:
        if reply.digest not in self._parsed:
            read = read_message(reply, self._tools, prose=reply.digest in self._native)
            thought = "\n".join(filter(None, [reply.reasoning.strip(), read.thought]))
            self._parsed[reply.digest] = Exchange(thought, read.calls, read.answer)
        return self._parsed[reply.digest]


def trimmed(conversation: Conversation, without_effect: set[str]) -> Conversation:
    """Drops each step that changed nothing and showed nothing new, and the note after it."""
    kept: list[Part] = []
    seen, is_wasted = set[tuple[str, str]](), False
    for part in conversation.parts:
        if isinstance(part, Exchange):
            shown = {(c.key, text) for c, text in zip(part.calls, part.observations, strict=False)}
            is_wasted = (
                bool(shown) and shown <= seen and without_effect >= {key for key, _ in shown}
            )
            seen |= shown
        elif part.role == "user":
            seen, is_wasted = set(), False
        kept += [] if is_wasted else [part]
    return replace(conversation, parts=tuple(kept))
