"""Finding the run that a client's history leads to.

The protocol has no conversation id, so each run's metadata holds digests of the messages that
led to it. A message that decides a question resumes a run, so one run can span several exchanges.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from bethink import Result
from bethink.core.events import Ended, Entry, Question, Resumed, Started
from bethink.core.journal import RunFilter, Summary
from bethink.core.messages import Json
from bethink.runtime.result import result_of
from bethink.serve.openai.replies import reply_text
from bethink.serve.openai.request import Exchange
from bethink.serve.service import Service, is_unfinished

# Keys in a run's metadata.
CHAIN = "serve.chain"
MESSAGE = "serve.message"
RECENT = "serve.recent"
SYSTEM = "serve.system"
CHAT = "serve.chat"

RETRY_SECONDS = 600

_MAX_DEPTH = 100  # exchanges that are searched, from the last
_MAX_LISTED, _MAX_READ = 500, 50  # runs that began with the same words


class Fit(IntEnum):
    """How the client's copy of a reply compares with ours."""

    DIFFERENT = 0
    CUT_SHORT = 1
    SAME = 2


@dataclass
class Segment:
    """The part of a run that one message caused."""

    metadata: dict[str, Json]
    endings: list[int] = field(default_factory=list)
    """The number of entries that the run had, each time that it ended."""


@dataclass(frozen=True)
class Match:
    run_id: str
    entries: list[Entry]
    segments: list[Segment]
    matched: int = 1
    """How many of the segments the client's history has."""
    end: int = 0
    """The index of the first exchange that the run does not account for."""
    fit: Fit = Fit.SAME
    open_question: Question | None = None
    """Set only if it is the last thing that the client was shown."""

    @classmethod
    async def read(cls, service: Service, run_id: str) -> "Match":
        entries = await service.journal.read(run_id)
        return cls(run_id, entries, _segments(entries))

    @property
    def is_latest(self) -> bool:
        return self.matched == len(self.segments)

    @property
    def is_recent(self) -> bool:
        return time.time() - self.entries[-1].at < RETRY_SECONDS

    def results(self) -> list[Result]:
        """Each outcome of the last matched segment."""
        endings = self.segments[self.matched - 1].endings
        return [result_of(self.run_id, self.entries[:count]) for count in endings]


def tags(exchange: Exchange, system: str) -> dict[str, Json]:
    return {CHAIN: exchange.chain, MESSAGE: exchange.key, RECENT: exchange.recent, SYSTEM: system}


async def find(service: Service, exchanges: Sequence[Exchange], system: str) -> Match | None:
    """The run that began at the latest of the earlier exchanges."""
    for index in reversed(range(len(exchanges) - 1)[-_MAX_DEPTH:]):
        exchange = exchanges[index]
        runs = await tagged(service, CHAIN, exchange.chain)
        if match := await _best(service, runs, exchanges, index, system):
            return match
        # The client may have dropped the oldest messages.
        runs = await tagged(service, MESSAGE, exchange.key)
        runs = [run for run in runs if _has_earlier_messages(run, exchange)]
        match = await _best(service, runs, exchanges, index, system)
        if match and match.fit is Fit.SAME:
            return match
    return None


async def tagged(service: Service, key: str, value: str, limit: int = _MAX_LISTED) -> list[Summary]:
    return await service.journal.runs(limit, RunFilter(metadata={key: value}))


def _has_earlier_messages(run: Summary, exchange: Exchange) -> bool:
    """The client's messages are the end of what the run's own request had, and not all of it."""
    recent = run.metadata[RECENT]
    return bool(recent.endswith(exchange.recent) and recent != exchange.recent)


async def _best(
    service: Service, runs: list[Summary], exchanges: Sequence[Exchange], index: int, system: str
) -> Match | None:
    """Of those that fit equally, the newest that no other chat has continued."""
    reply = exchanges[index].reply
    if len(runs) > _MAX_READ:
        runs = sorted(runs, key=lambda run: (run.answer or "").strip() not in reply)[:_MAX_READ]
    best, best_rank = None, (Fit.DIFFERENT, False, False)
    for run in sorted(runs, key=lambda run: run.metadata[SYSTEM] != system):
        match = _compare(service, await Match.read(service, run.id), exchanges, index)
        is_free = len(runs) == 1 or not await service.is_followed(run.id)
        rank = (match.fit, run.metadata[SYSTEM] == system, is_free)
        if best is None or rank > best_rank:
            best, best_rank = match, rank
        if match.fit is Fit.SAME and is_free:
            break
    return best


def _compare(service: Service, run: Match, exchanges: Sequence[Exchange], index: int) -> Match:
    """Follows the run's segments along the exchanges, for as long as they agree."""
    match = replace(run, end=index + 1)
    while match.end < len(exchanges):
        match = _with_fit(match, exchanges[match.end - 1].reply, service.user.can_approve)
        if match.fit is not Fit.SAME or match.is_latest:
            break
        key, end = match.segments[match.matched].metadata[MESSAGE], match.end
        # A message that was refused, such as a malformed edit, may stand before the decision.
        while exchanges[end].key != key and not exchanges[end].reply and end + 1 < len(exchanges):
            end += 1
        if exchanges[end].key != key:
            break
        match = replace(match, matched=match.matched + 1, end=end + 1)
    return match


def _with_fit(match: Match, copy: str, can_approve: bool) -> Match:
    results, theirs = match.results(), _paragraphs(copy)
    replies = [_paragraphs(reply_text(result, can_approve)) for result in results]
    # A stream can have a preamble before the reply, and a front end may add a footer.
    shown = [bool(reply) and f"\n{reply}\n" in f"\n{theirs}\n" for reply in replies]
    if any(shown):
        is_open = shown[-1] and match.is_latest and not is_unfinished(match.entries)
        question = results[-1].question if is_open else None
        return replace(match, fit=Fit.SAME, open_question=question)
    was_cut_off = not results or results[0].cause in ("cancelled", "model_error", "superseded")
    is_start = any(reply.startswith(theirs) for reply in replies) and (theirs or match.is_recent)
    return replace(match, fit=Fit.CUT_SHORT if was_cut_off or is_start else Fit.DIFFERENT)


def _paragraphs(text: str) -> str:
    """One to a line, whatever the client did to the white space."""
    paragraphs = (" ".join(part.split()) for part in text.replace("\r", "").split("\n\n"))
    return "\n".join(filter(None, paragraphs))


def _segments(entries: Sequence[Entry]) -> list[Segment]:
    segments: list[Segment] = []
    for count, entry in enumerate(entries, 1):
        match entry.event:
            case Started(metadata=metadata):
                segments.append(Segment(metadata))
            case Resumed(metadata=metadata) if CHAIN in metadata:
                segments.append(Segment(metadata))
            case Ended():
                segments[-1].endings.append(count)
    return segments
