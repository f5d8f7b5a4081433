"""What the earlier turns of a conversation leave to the next one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf

from bethink.core.errors import StoreError
from bethink.core.events import Ended, Entry, Observed, Overflowed, Replied, Started, Steered
from bethink.core.journal import Journal, Writer
from bethink.core.messages import Call, History, Json, Message, digest
from bethink.core.provenance import Content
from bethink.core.state import ELSEWHERE, Receipt, State
from bethink.core.text import estimate_tokens
from bethink.core.tool import Observation
from bethink.runtime import sessions
from bethink.runtime.contents import bounded, contents_in, given_in
from bethink.runtime.log import Listener, Log, calls_in, imported_calls, started_of

_MAX_CACHED = 256  # conversations
_MAX_READS = 50  # that are kept from earlier turns, and as many calls on a server's session
_MAX_RESULT = 400  # characters of each result that is kept


@dataclass(frozen=True)
class Conversation:
    key: str
    """Identifies it among all stores. A fork or a specialist has its own."""
    history: History = field(default_factory=History)
    world: dict[str, Json] = field(default_factory=dict)
    last_reply: Replied | None = None
    windows: dict[str, int] = field(default_factory=dict)
    """By model, as learned from overflow errors."""
    effects: tuple[Receipt, ...] = ()
    """All the external calls that were made, with the start of each result."""
    reads: tuple[Receipt, ...] = ()
    """The latest of the other calls."""
    session_calls: tuple[Observed, ...] = ()
    forked_calls: tuple[Call, ...] = ()
    """Made by a run that it was forked from, after the fork's step."""
    imported_calls: tuple[Receipt, ...] = ()
    system: tuple[str, ...] = ()
    """The calls and the system messages in the history that its first run was given."""
    contents: tuple[Content, ...] = ()

    def key_for(self, first: Entry) -> str:
        """For the run with this first entry. A fork must not act on its source's connections."""
        return digest(self.key, first.at) if started_of([first]).forked_from else self.key

    def followed_by(self, entries: Sequence[Entry], log: Log) -> "Conversation":
        """`log` knows the histories that the run's entries refer to."""
        started, model, now = started_of(entries), "", self
        for entry in entries:
            log.learn(event := entry.event)
            match event:
                case Started() | Steered():
                    model = event.model
                case Overflowed(window=int(window)):
                    now = replace(now, windows=now.windows | {model: window})
                case Replied(step=True):
                    now = replace(now, last_reply=event)
                case Ended(history=link, world=world) if link:
                    now = replace(now, history=log.history(link), world=world)
        made = [_brief(receipt) for receipt in calls_in(entries) if receipt.outcome == "made"]
        on_servers = sessions.unreported([*self.session_calls, *(e.event for e in entries)])
        return replace(
            now,
            key=self.key_for(entries[0]),
            effects=self.effects + tuple(r for r in made if r.effect == "external"),
            reads=(*self.reads, *(r for r in made if r.effect != "external"))[-_MAX_READS:],
            session_calls=tuple(one for one in on_servers if one.session)[-_MAX_READS:],
            forked_calls=self.forked_calls + started.already_done,
            imported_calls=self.imported_calls + tuple(imported_calls(started)),
            system=(*self.system, *_system_texts(started)),
            contents=bounded((*self.contents, *given_in(started), *contents_in(entries))),
        )

    def first_state(self, started: Started, instructions: str | None) -> State:
        """With None for `instructions`, the system message stays as it is."""
        history = self.history
        if instructions is not None:
            parts = dict.fromkeys([instructions, *self.system, *_system_texts(started)])
            history = _with_instructions(history, "\n\n".join(filter(None, parts)))
        given = [message for message in started.history if message.role != "system"]
        tokens = self.last_reply.usage.total_tokens if self.last_reply else 0
        window = self.windows.get(started.model, started.model_info.window)
        return State(
            started.task,
            history.add(*given, started.message or Message("user", started.task)),
            self.world | started.world,
            model_info=replace(started.model_info, window=window),
            tokens=tokens + sum(estimate_tokens(message.text) for message in given),
        )


def _system_texts(started: Started) -> list[str]:
    return [message.text for message in started.history if message.role == "system"]


def _brief(receipt: Receipt) -> Receipt:
    seen = receipt.observation
    short = Observation(seen.text[:_MAX_RESULT], error=seen.error)
    return replace(receipt, observation=short, step=ELSEWHERE)


def _with_instructions(history: History, instructions: str) -> History:
    messages = list(history)
    current = messages.pop(0).text if messages and messages[0].role == "system" else ""
    if current == instructions:
        return history
    return History().add(*[Message("system", instructions)] * bool(instructions), *messages)


# Without it each turn would read all the turns before it. A run's entries never change, so no
# process can make an item stale.
_cache: dict[tuple[str, int, float], Conversation] = {}


async def load(journal: Journal, run_id: str, first: Entry) -> Conversation:
    """As it stood before the run with this first entry."""
    turns: list[list[Entry]] = []
    keys, conversation = list[tuple[str, int, float]](), None
    while not conversation and (started := started_of([first])).after:
        run_id, entries = started.after[0], await _previous(journal, started)
        keys.append((*started.after, entries[-1].at))
        # A run in format 1 may refer to any earlier message, and not only to the last history.
        if not (started.conversation and (conversation := _cache.pop(keys[-1], None))):
            turns.append(entries)
        first = entries[0]
    conversation = conversation or Conversation(digest(run_id, first.at))
    log = Log((), base=conversation.history)
    for entries in reversed(turns):
        conversation = conversation.followed_by(entries, log)
    if keys:
        _cache[keys[0]] = conversation
    for key in list(_cache)[:-_MAX_CACHED]:
        _cache.pop(key, None)
    return conversation


async def open_log(
    journal: Journal,
    entries: list[Entry],
    before: Conversation,
    writer: Writer | None = None,
    listener: Listener | None = None,
) -> Log:
    started = started_of(entries)
    is_format_1 = started.after and not started.conversation
    earlier = await entries_before(journal, started) if is_format_1 else ()
    log = Log(entries, earlier, writer, listener, base=before.history)
    if last := before.last_reply:
        log.prompt_tokens.setdefault(before.history.digest, last.usage.total_tokens)
    return log


async def entries_before(journal: Journal, started: Started, most: float = inf) -> list[Entry]:
    """Of the earlier turns, or of at `most` so many of the latest."""
    turns: list[list[Entry]] = []
    while started.after and len(turns) < most:
        turns.append(await _previous(journal, started))
        started = started_of(turns[-1])
    return [entry for entries in reversed(turns) for entry in entries]


async def _previous(journal: Journal, started: Started) -> list[Entry]:
    assert started.after
    run_id, count = started.after
    entries = (await journal.read(run_id))[:count]
    if len(entries) < count or not isinstance(entries[0].event, Started):
        raise StoreError(f"run {run_id!r}, which this one continues, is gone")
    return entries
