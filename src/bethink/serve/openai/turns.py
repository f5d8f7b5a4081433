"""What a request asks for: a retry, a decision, a follow-up or a new conversation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bethink import Result
from bethink.core.events import Called
from bethink.core.memory import BRANCH
from bethink.core.messages import Json, digest
from bethink.runtime.result import result_of
from bethink.serve.openai import matching
from bethink.serve.openai.matching import CHAIN, CHAT, SYSTEM, Fit, Match
from bethink.serve.openai.replies import decision_in
from bethink.serve.openai.request import ChatRequest, Exchange, exchanges_of
from bethink.serve.service import (
    ConflictError,
    Options,
    Service,
    is_model_error,
    is_unfinished,
    started,
)
from bethink.serve.tasks import RunTask

_NO_TEXT = "See the attached files."


@dataclass(frozen=True)
class Hints:
    """What a client says about a request, beyond its messages. Each may be empty."""

    user: str
    chat: str
    idempotency_key: str


class Turn:
    def __init__(self, service: Service, request: ChatRequest, hints: Hints) -> None:
        self._service, self._request, self._hints = service, request, hints
        self._scope = digest(service.owner, hints.user, hints.chat)
        self._exchanges = exchanges_of(request, self._scope)
        self._last = self._exchanges[-1]
        self._system = digest(request.instructions)
        self._options = Options(instructions=request.instructions, stream=bool(request.stream))

    async def launch(self) -> RunTask | Result:
        run_id, earlier = await self._identify()
        match = await matching.find(self._service, self._exchanges, self._system)
        if earlier and await self._is_retry_of(earlier):
            if not self._may_be_another_chat(earlier, match):
                return await self._repeat(earlier)
            after = started(earlier.entries).after
            if after and await self._has_effects(
                earlier, since=earlier.entries[0].at, until=earlier.entries[-1].at
            ):
                # As a branch, it asks the person before making those calls again.
                return self._start(run_id, [self._last], run_id, after=after[0])
        if match and match.end == len(self._exchanges):  # a decision that was sent before
            return await self._repeat(match)
        if match and (decided := await self._decide(match)):
            return decided
        if match and await self._should_continue(match):
            return await self._follow(run_id, match, self._exchanges[match.end :], match.fit)
        if not match and (latest := await self._latest_in_chat()):
            return await self._follow(run_id, latest, [self._last], Fit.SAME)
        history = self._request.history_before(self._last) or None
        return self._start(run_id, [self._last], "", history=history)

    async def _identify(self) -> tuple[str, Match | None]:
        """The id for a new run, and the last run that was started by the same request."""
        service, chain = self._service, self._last.chain
        if key := self._hints.idempotency_key:
            earlier = await Match.read(service, run_id := service.run_id(self._scope, key))
            if earlier.entries and started(earlier.entries).metadata[CHAIN] != chain:
                raise ConflictError("this idempotency key was used for another request")
            return run_id, earlier if earlier.entries else None
        runs = await matching.tagged(service, CHAIN, chain)
        last_id = next((run.id for run in runs if run.metadata[SYSTEM] == self._system), None)
        run_id = service.run_id(chain, self._system, last_id)
        return run_id, await Match.read(service, last_id) if last_id else None

    async def _is_retry_of(self, earlier: Match) -> bool:
        """Whether the same messages are a retry, and not a new chat or a wish to regenerate."""
        entries, is_first = earlier.entries, not started(earlier.entries).after
        if self._hints.idempotency_key or (is_first and self._hints.chat):
            return True
        is_followed = await self._service.is_followed(earlier.run_id)
        if is_first and (is_followed or not earlier.is_latest):
            # That chat had its reply and went on, so this is another, if that repeats no effect.
            replied_at = entries[max(earlier.segments[0].endings, default=0) - 1].at
            return earlier.is_recent and await self._has_effects(earlier, until=replied_at)
        if is_followed:
            return earlier.is_recent and result_of(earlier.run_id, entries).status == "done"
        return earlier.is_recent or is_unfinished(entries) or is_model_error(entries)

    def _may_be_another_chat(self, earlier: Match, match: Match | None) -> bool:
        """Since the earlier request, a second chat has come as far, in the very same words."""
        if self._hints.idempotency_key or not match or match.fit is not Fit.SAME:
            return False
        return match.entries[0].at > earlier.entries[-1].at and not is_unfinished(earlier.entries)

    async def _repeat(self, match: Match) -> RunTask | Result:
        if not match.is_latest:
            return match.results()[-1]
        return await self._service.attach(match.run_id, match.entries, self._options, retry=True)

    async def _decide(self, match: Match) -> RunTask | None:
        """Only the open question can be decided, and only by a client that was shown it."""
        service, between = self._service, self._exchanges[match.end : -1]
        question = match.open_question
        if not question or any(one.reply for one in between) or self._last.message.attachments:
            return None
        if question.kind != "question" and not service.user.can_approve:
            return None
        decision = decision_in(self._last.text, question)
        if decision is None:
            return None
        options = replace(self._options, metadata=matching.tags(self._last, self._system))
        return await service.decide(match.run_id, decision, question.id, options)

    async def _should_continue(self, match: Match) -> bool:
        """A history that differs from ours is started afresh, unless that would lose effects."""
        unknown = self._exchanges[match.end : -1]
        if match.fit is not Fit.DIFFERENT and match.is_latest and not any(u.reply for u in unknown):
            return True
        if match.fit is Fit.DIFFERENT and started(match.entries).metadata[SYSTEM] != self._system:
            return False  # only the user's words are the same
        return await self._has_effects(match)

    async def _has_effects(self, match: Match, since: float = 0, until: float = math.inf) -> bool:
        """Whether its conversation made an external call in that time, by a specialist or not."""
        conversation = started(match.entries).conversation or match.run_id
        return any(
            isinstance(entry.event, Called)
            and not entry.event.nested
            and since <= entry.at <= until
            for _, entry in await self._service.journal.calls(conversation)
        )

    async def _latest_in_chat(self) -> Match | None:
        """For a client that names its chat, and rewrites its messages between requests."""
        if self._hints.chat and len(self._exchanges) > 1:
            for run in await matching.tagged(self._service, CHAT, self._scope, 1):
                return await Match.read(self._service, run.id)
        return None

    async def _follow(
        self, run_id: str, match: Match, unknown: Sequence[Exchange], fit: Fit
    ) -> RunTask:
        service = self._service
        await service.make_way(match.run_id, match.entries)
        is_edit = await service.is_followed(match.run_id)
        branch = run_id if is_edit else started(match.entries).world.get(BRANCH, "")
        edited = self._exchanges[match.end - 1].reply if fit is Fit.DIFFERENT else ""
        return self._start(run_id, unknown, branch, after=match.run_id, edited_reply=edited)

    def _start(
        self,
        run_id: str,
        exchanges: Sequence[Exchange],
        branch: str,
        *,
        after: str | None = None,
        history: list[Json] | None = None,
        edited_reply: str = "",
    ) -> RunTask:
        service, hints = self._service, self._hints
        metadata = matching.tags(self._last, self._system)
        metadata |= {CHAT: self._scope} if hints.chat else {}
        # An app that names its users does not take the client's word for who they are.
        world = {"user": hints.user} if hints.user and not service.user.name else {}
        if branch or not (world or service.world):  # an empty world differs from no other
            world[BRANCH] = branch
        files = [file for exchange in exchanges for file in exchange.files()]
        task = _task(exchanges, edited_reply) or (_NO_TEXT if files else "")
        options = replace(self._options, metadata=metadata, world=world)
        return service.start(run_id, task, options, after=after, files=files, history=history)


def _task(exchanges: Sequence[Exchange], edited_reply: str) -> str:
    """The last message, after whatever the client has before it that the journal lacks."""
    *between, last = exchanges
    if not (edited_reply or any(one.reply for one in between)):
        return "\n\n".join(one.text for one in exchanges if one.text.strip())
    lines = [f"Your last reply, as the user has it: {edited_reply}"] if edited_reply else []
    for one in between:
        lines += [f"User: {one.text}", f"Assistant: {one.reply}"]
    return "\n".join(["[The user's copy of this chat also holds:", *lines, "]", "", last.text])
