"""Starting, reading, deciding and stopping runs, for one user. All the routes go through it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bethink import Agent, Decision, Result
from bethink.core.errors import StoreError
from bethink.core.events import Ended, Entry, Started
from bethink.core.journal import Journal, RunFilter, Summary
from bethink.core.messages import Json, digest
from bethink.runtime.job import Extras
from bethink.runtime.result import result_of
from bethink.serve.access import User
from bethink.serve.executors import Local, Remote
from bethink.serve.http import ApiError
from bethink.serve.tasks import POLL_SECONDS, RunTask, RunTasks, is_busy

# Keys in a run's metadata.
OWNER = "serve.owner"
FIRST_TURN_OF = "serve.first_turn_of"
FILES = "serve.files"
REQUEST = "serve.request"


class ConflictError(ApiError):
    """The run is not in the state that the request expects."""

    def __init__(self, message: str) -> None:
        super().__init__(409, "conflict", message)


@dataclass(frozen=True)
class Options:
    """What a request adds to the agent for one turn."""

    metadata: Mapping[str, Json] = field(default_factory=dict)
    instructions: str = ""
    world: Mapping[str, Json] = field(default_factory=dict)
    stream: bool = True


@dataclass(frozen=True)
class Service:
    agent: Agent
    name: str
    description: str
    user: User
    tasks: RunTasks
    executor: Local | Remote

    @property
    def journal(self) -> Journal:
        return self.agent.config.store

    @property
    def owner(self) -> list[str]:
        return [self.name, self.user.name]

    @property
    def world(self) -> dict[str, Json]:
        return {**({"user": self.user.name} if self.user.name else {}), **self.user.world}

    def run_id(self, *key: Json) -> str:
        """The same in every process, so that the store lets only one of them do the work."""
        return digest(self.owner, *key)

    async def entries(self, run_id: str) -> list[Entry]:
        """Another user's run looks like one that does not exist."""
        entries = await self.journal.read(run_id) if run_id.isalnum() else []
        first = entries[0].event if entries else None
        if not isinstance(first, Started) or first.metadata.get(OWNER) != self.owner:
            raise ApiError(404, "not_found", f"there is no run {run_id!r:.80}")
        return entries

    async def read(self, run_id: str) -> Result:
        return result_of(run_id, await self.entries(run_id))

    async def runs(self, limit: int, *, first_turns: bool = False, **where: Any) -> list[Summary]:
        metadata = {FIRST_TURN_OF if first_turns else OWNER: self.owner}
        return await self.journal.runs(limit, RunFilter(metadata=metadata, **where))

    async def is_followed(self, run_id: str) -> bool:
        return bool(await self.journal.runs(1, RunFilter(after=run_id)))

    def start(
        self,
        run_id: str,
        task: str,
        options: Options,
        *,
        after: str | None = None,
        files: Sequence[tuple[str, bytes]] = (),
        history: Sequence[Json] | None = None,
    ) -> RunTask:
        metadata: dict[str, Json] = {} if after else {FIRST_TURN_OF: self.owner}
        metadata |= {FILES: [name for name, _ in files]} if files else {}
        extras, world = self._extras(options, metadata), self.world | dict(options.world)
        inputs = {"after": after, "world": world, "files": files, "history": history}
        work = self.executor.start(run_id, task, extras, options.stream, **inputs)
        return self.tasks.launch(run_id, work)

    async def send(
        self, task: str, key: str, after: str | None, files: Sequence[tuple[str, bytes]] = ()
    ) -> RunTask | Result:
        """A new message. One that comes again with the same `key` gives the same run."""
        run_id = self.run_id("key", key)
        request = digest(task, after, [(name, content.hex()) for name, content in files])
        if entries := await self.journal.read(run_id):
            if started(entries).metadata.get(REQUEST) != request:
                raise ConflictError("this idempotency key was used for another request")
            return await self.attach(run_id, entries, Options(), retry=True)
        if after:
            await self.make_way(after, await self.entries(after))
        return self.start(run_id, task, Options({REQUEST: request}), after=after, files=files)

    async def attach(
        self, run_id: str, entries: list[Entry], options: Options, *, retry: bool = False
    ) -> RunTask | Result:
        """Joins a run, or resumes it if it was cut off. With `retry`, also after a model error."""
        if running := self.tasks.get(run_id):
            return running
        can_go_on = is_unfinished(entries) or (retry and is_model_error(entries))
        if can_go_on and not await self.is_followed(run_id):
            return self.resume(run_id, options)
        return result_of(run_id, entries)

    def resume(
        self, run_id: str, options: Options, decision: Decision | None = None, about: str = ""
    ) -> RunTask:
        extras = self._extras(options, {})
        work = self.executor.resume(run_id, extras, options.stream, decision, about or None)
        return self.tasks.launch(run_id, work)

    async def decide(
        self, run_id: str, decision: Decision, about: str, options: Options
    ) -> RunTask:
        result = await self.read(run_id)
        if decision.kind != "answer" and not self.user.can_approve:
            raise ApiError(403, "cannot_approve", "someone else must decide this")
        if running := self.tasks.get(run_id):
            await running.begins()
        is_open = result.status != "unfinished" and result.question and result.question.id == about
        if running or not is_open:
            raise ConflictError("that question is no longer open")
        return self.resume(run_id, options, decision, about)

    async def stop(self, run_id: str) -> Result:
        """Does nothing to a run that has ended."""
        await self.entries(run_id)
        if running := self.tasks.get(run_id):
            await running.interrupt()
        if is_unfinished(await self.entries(run_id)):
            try:
                await self.executor.cancel(run_id)
            except StoreError as error:
                if not is_busy(error, run_id):
                    raise
                raise ConflictError("another process is working on this run") from None
        return await self.read(run_id)

    async def make_way(self, run_id: str, entries: list[Entry]) -> None:
        """Before a follow-up: stops the run, or waits while another process has it."""
        while is_unfinished(entries) or self.tasks.get(run_id):
            try:
                await self.stop(run_id)
            except ConflictError:
                await asyncio.sleep(POLL_SECONDS)
            entries = await self.entries(run_id)

    async def begin(self, launch: Callable[[], Awaitable[RunTask | Result]]) -> RunTask | Result:
        """Waits until the run has begun, so that a refusal has its own HTTP status.

        A duplicate of the request may get in first, here or in another process. This one is then
        refused, and at its second try finds that work and joins it.
        """
        try:
            return await self._begin(launch)
        except ApiError as error:
            if error.status not in (400, 409):
                raise
        return await self._begin(launch)

    async def _begin(self, launch: Callable[[], Awaitable[RunTask | Result]]) -> RunTask | Result:
        run = await launch()
        return run if isinstance(run, Result) or await run.begins() else await self.outcome(run)

    async def outcome(self, run: RunTask | Result) -> Result:
        """Waits for it to end."""
        if isinstance(run, Result):
            return run
        await asyncio.wait([run.task])
        if run.task.cancelled() and not self.tasks.is_draining:
            return await self.stop(run.id)
        return await run.result()

    def _extras(self, options: Options, metadata: Mapping[str, Json]) -> Extras:
        return Extras({**options.metadata, **metadata, OWNER: self.owner}, options.instructions)


def started(entries: Sequence[Entry]) -> Started:
    first = entries[0].event
    assert isinstance(first, Started)
    return first


def is_unfinished(entries: Sequence[Entry]) -> bool:
    return not isinstance(entries[-1].event, Ended)


def is_model_error(entries: Sequence[Entry]) -> bool:
    return isinstance(last := entries[-1].event, Ended) and last.cause == "model_error"
