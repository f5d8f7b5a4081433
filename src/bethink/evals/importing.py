"""Storing another library's conversation as runs, one for each turn."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from bethink.core import chat_format
from bethink.core.errors import SetupError
from bethink.core.events import Called, Ended, Entry, Event, Observed, Replied, Started, Thought
from bethink.core.journal import Journal
from bethink.core.messages import Call, History, Json, Message, RawCall, digest, storable
from bethink.core.model import ModelInfo, Usage
from bethink.core.tool import Effect, Observation
from bethink.evals.turns import turn_id
from bethink.runtime.conversation import Conversation
from bethink.runtime.log import Log
from bethink.runtime.result import Result, result_of
from bethink.store import checked_id

IMPORTED = "imported"
"""The strategy of an imported run, and its model if that is not known."""

_MAX_TURNS = 2000
# The format has no flag for a failed call, so it is read from the start of the result.
_ERROR = re.compile(
    r"""\s*(?: \w*(?:error|exception)\s*(?:[:(]|(?:executing|invoking|calling|in|while)\b)
    | an\ error\ occurred | traceback\ \(
    | \{\s*["']error["']\s*:\s*(?!\s|null|none|false|0\b|""|''|\[\]|\{\}) )""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Recording:
    messages: Sequence[Mapping[str, Json]]
    id: str | None = None
    model: str = IMPORTED
    metadata: dict[str, Json] = field(default_factory=dict)
    read_only: Sequence[str] = ()


@dataclass
class _Turn:
    before: list[Message]
    """System messages, and any others that came before the task and got no reply."""
    task: Message
    work: list[Message] = field(default_factory=list)


async def store(journal: Journal, recording: Recording) -> list[Result]:
    """Turns that are already stored are kept, so an import can be repeated."""
    runs = dict(_runs(recording))
    for id, entries in runs.items():
        known = await journal.read(id)
        if known and [e.event for e in known] != [e.event for e in entries]:
            raise SetupError(f"run {id!r} exists, and is not this import: give another id")
    for id, entries in runs.items():
        async with journal.drive(id) as write:
            if not await journal.read(id):
                await write(*entries)
    return [result_of(id, entries) for id, entries in runs.items()]


def _runs(recording: Recording) -> Iterator[tuple[str, list[Entry]]]:
    messages = chat_format.read(recording.messages)
    content = digest([message.digest for message in messages], recording.metadata)
    first = f"import-{content[:12]}" if recording.id is None else checked_id(recording.id)
    before, log, after = Conversation(first), Log(()), None
    for number, turn in enumerate(_turns(messages), 1):
        started = Started(
            turn.task.text,
            recording.model,
            IMPORTED,
            ModelInfo(native=True),
            max_steps=0,
            after=after,
            metadata=recording.metadata,
            conversation=first if after else "",
            history=tuple(turn.before),
            message=turn.task if turn.task.images or turn.task.files else None,
        )
        log.learn(started)
        entries = [Entry(started, time.time())]
        history = before.first_state(started, "").history
        for path, event in _events(turn.work, history, log, recording.read_only):
            log.learn(event)
            entries.append(Entry(event, time.time(), path))
        yield (id := checked_id(turn_id(first, number))), entries
        before, after = before.followed_by(entries, log), (id, len(entries))


def _turns(messages: Sequence[Message]) -> list[_Turn]:
    turns, pending = list[_Turn](), list[Message]()
    for message in messages:
        if message.role == "user":
            if turns and not turns[-1].work:
                unanswered = turns.pop()
                pending = [*unanswered.before, unanswered.task, *pending]
            turns.append(_Turn(pending, message))
            pending = []
        elif message.role == "system" or not turns:
            pending.append(message)
        else:
            turns[-1].work.append(message)
    if not turns:
        raise SetupError("a conversation needs a message from the user")
    if len(turns) > _MAX_TURNS:
        raise SetupError(f"a conversation can have {_MAX_TURNS:,} turns at most")
    turns[-1].before += pending
    return turns


def _events(
    work: Sequence[Message], history: History, log: Log, read_only: Sequence[str]
) -> Iterator[tuple[str, Event]]:
    """Each with its path. Each assistant message is a step."""
    step, texts, calls, is_cut_off = 0, list[str](), list[RawCall](), False
    for message in work:
        if message.role == "assistant":
            step, calls, is_cut_off = step + 1, list(message.calls), False
            yield f"/{step}/1", Replied(log.link(history), (message,), Usage(), 0, True, True)
            texts += filter(None, [message.text])
            if calls and texts:
                yield f"/{step}/1/thought", Thought("\n\n".join(texts))
                texts = []
        else:
            index = [call.id for call in calls].index(message.call_id)
            call, path = _call(calls[index]), f"/{step}/2/{index + 1}"
            calls[index] = replace(calls[index], id="\0")  # some servers give several calls one id
            is_cut_off |= message.error  # only a missing result is marked so by the reader
            message = replace(message, error=message.error or bool(_ERROR.match(message.text)))
            is_read = any(fnmatchcase(call.tool, pattern) for pattern in read_only)
            effect: Effect = "read" if is_read else "external"
            if not call.problem:
                yield f"{path}/try1", Called(call, effect)
            seen = Observation(message.text, error=message.error, images=message.images)
            yield path, Observed(call, seen, outcome="skipped" if call.problem else "made")
        history = history.add(message)
    ended = Ended("done", "\n\n".join(texts) or None)
    if is_cut_off:
        reason = "the recording has no result for its last call"
        ended = Ended("failed", reason=reason, cause="interrupted", superseded=True)
    yield "", replace(ended, history=log.link(history))


def _call(raw: RawCall) -> Call:
    try:
        args = storable(json.loads(raw.arguments))
    except (ValueError, RecursionError):
        args = None
    if isinstance(args, dict):
        return Call(raw.name, args, raw.id)
    return Call(raw.name, {}, raw.id, f"its arguments are not a JSON object: {raw.arguments:.200}")
