"""The agent: a model, tools and a strategy, with guards around them."""

import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from bethink.adapters.client import ProtocolName
from bethink.context import Strategy
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Decision, Event
from bethink.core.messages import Json, encodable, new_id
from bethink.core.model import Example, Model, ModelInfo
from bethink.core.tool import Context, Tool
from bethink.delegation import as_tool
from bethink.guards import Guards
from bethink.journal import Location, open_journal
from bethink.judges.callbacks import Check, Critic
from bethink.judges.shape import Shape
from bethink.models import open_model
from bethink.models.replies.drafts import Drafts
from bethink.runner import Inputs, Runner
from bethink.runner.attachments import Attachment
from bethink.runner.config import DEFAULT_GUARDS, AgentConfig
from bethink.runtime.blocking import wait_for
from bethink.runtime.job import Job, World
from bethink.runtime.log import Listener
from bethink.runtime.result import Result, result_of
from bethink.runtime.stream import Put, Stream
from bethink.store import checked_id
from bethink.tools.define import flattened, gather_tools

Folder = str | os.PathLike[str]

log = logging.getLogger("bethink")


class Agent:
    """A model with tools and instructions, which runs tasks and journals each step.

    It holds no state of a run, so one agent may serve any number of them at once.

    Args:
        model: A name such as "local" or "openai:NAME", or a model object. By default
            `BETHINK_MODEL`, else "local". With a list, each is a fallback for those before it.
        tools: Functions, tools, and sets of tools such as `Documents`.
        strategy: A name such as "react", "cot-sc", "tot-bfs" or "plan(lats)", or a
            `TreeOfThoughts`, a `Lats`, a `Plan`, a `Reflexion` or your own `Strategy`.
        protocol: How tools are offered: as "native" calls, in "text", or "auto".
        store: A SQLite file, a PostgreSQL URL or a `Journal`. By default `BETHINK_STORE`, else
            this user's file.
        instructions: The start of the system prompt, or a function from a `Context` to it.
        output: A type that pydantic can validate. The answer must fit it: see `Result.output`.
        examples: Worked examples. None for the built-in ones, where the model needs them; an
            empty list for none at all.
        thoughts: At every step ("dense"), or where the model wants one ("sparse").
        samples: How many chains of thought vote in "cot-sc".
        max_steps, max_tokens, max_cost: Limits on a whole run, resumes and nested agents included.
            By default 30 steps, times a search's branches, 3 for a plan, and the trials.
        max_concurrency: How many model calls a run may have under way at once.
        max_seconds: A limit on each call of `run` or `resume`.
        tool_timeout: Seconds that one tool call may take.
        check: Given the answer; returns True to accept it, else False or feedback.
        critic: Looks at each step: a function from State to a Verdict or None, or a model.
        memory: The name of a memory in the store, which runs recall from and add to.
        memory_tokens: The most that is recalled for one task.
        freeze_memory: Recall from it, and change nothing in it.
        guards: Settings for loops, context, grounding and retries, and your own guards.
        metadata: JSON to keep with each run.
        on_event: Called with each event as it is journaled. It must not block.
        skills: Folders in the Agent Skills format. Short for `Skills(folders)` among the tools.
    """

    def __init__(
        self,
        model: str | Model | Sequence[str | Model] | None = None,
        tools: Iterable[Any] = (),
        *,
        strategy: str | Strategy = "react",
        protocol: ProtocolName = "auto",
        store: Location = None,
        instructions: str | Callable[[Context], str | Awaitable[str]] = "",
        output: Any = None,
        examples: Sequence[Example] | None = None,
        thoughts: Literal["dense", "sparse"] = "sparse",
        samples: int = 5,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        max_seconds: float | None = None,
        max_concurrency: int = 64,
        tool_timeout: float | None = 60,
        check: Check | None = None,
        critic: Critic | str | Model | None = None,
        memory: str | None = None,
        memory_tokens: int = 800,
        freeze_memory: bool = False,
        guards: Guards | None = None,
        metadata: Mapping[str, Json] | None = None,
        on_event: Callable[[Event], None] | None = None,
        skills: Folder | Sequence[Folder] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "skills")}
        if skills:
            from bethink.tools.skills import Skills

            tools = [tools, Skills(skills)]
        models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
        if not models:
            raise SetupError("give at least one model")
        given |= {
            "model": open_model(models[0]),
            "fallbacks": tuple(map(open_model, models[1:])),
            "tools": tuple(flattened([tools])),
            "store": open_journal(store),
            "guards": DEFAULT_GUARDS if guards is None else guards,
            "metadata": checks.json_object("metadata", metadata),
        }
        config = AgentConfig(**given)
        gather_tools(config.tools)  # two with one name are refused now, and not at the first run
        shape = None if output is None else Shape(output)
        listener = _logging_errors(on_event) if on_event else None
        self._runner = Runner(config, config.store, shape, listener=listener)
        for other in config._other_models:
            self._runner.clients.of(other)

    @property
    def config(self) -> AgentConfig:
        """Its arguments, to read."""
        return self._runner.config

    def replace(self, **changes: Any) -> "Agent":
        """An agent like this one, with these arguments changed. They share models and the store."""
        given = dict(vars(self.config))
        given["model"] = [self.config.model, *given.pop("fallbacks")]
        if unknown := changes.keys() - {*given, "skills"}:
            raise SetupError(f"an agent has no setting {min(unknown)!r}")
        other = Agent(**given | changes)
        if "model" not in changes:
            other._runner = replace(other._runner, clients=self._runner.clients)
        return other

    async def prepare(self) -> ModelInfo:
        """Load its models, or check their settings, ahead of the first run. Raises SetupError."""
        return (await (await self._runner.prepare()).find()).info

    def run(
        self,
        task: str,
        *,
        id: str | None = None,
        after: str | None = None,
        world: World = None,
        files: Iterable[Attachment] = (),
        history: Sequence[Mapping[str, Json]] | None = None,
        deps: Any = None,
        parent: str | None = None,
    ) -> Result:
        """Work on a task. With the id of a run of the same task, that run is resumed.

        Args:
            after: The id of a run whose conversation this one continues, in whatever state it is.
            world: JSON for the tools' `context.world`, such as whom the run is for. It is kept
                with the run, and the model is not shown it.
            files: Images, PDFs and text to attach: paths, or pairs of a name and bytes.
            history: OpenAI-style messages to start from.
            deps: Any object, for the tools' `context.deps`. It is never stored.
            parent: The id of a run to file this one under, as a specialist's run is.
        """
        job, inputs = Job.checked(task, after, world), Inputs(files, history, parent)
        return wait_for(self._with(deps).start(_run_id(id), job, inputs))

    async def arun(
        self,
        task: str,
        *,
        id: str | None = None,
        after: str | None = None,
        world: World = None,
        files: Iterable[Attachment] = (),
        history: Sequence[Mapping[str, Json]] | None = None,
        deps: Any = None,
        parent: str | None = None,
    ) -> Result:
        """The async form of `run`."""
        job, inputs = Job.checked(task, after, world), Inputs(files, history, parent)
        return await self._with(deps).start(_run_id(id), job, inputs)

    def stream(
        self,
        task: str,
        *,
        id: str | None = None,
        after: str | None = None,
        world: World = None,
        files: Iterable[Attachment] = (),
        history: Sequence[Mapping[str, Json]] | None = None,
        deps: Any = None,
    ) -> Stream:
        """As `run`, giving each event as it happens, and each reply as it is written."""
        id, job, inputs = _run_id(id), Job.checked(task, after, world), Inputs(files, history)
        return Stream(id, lambda put: self._with(deps, put).start(id, job, inputs))

    def resume(
        self,
        id: str,
        decision: Decision | None = None,
        *,
        about: str | None = None,
        deps: Any = None,
    ) -> Result:
        """Go on from where a run stopped, with this agent's code. `decision` answers its question.

        `about` is that question's id, so that a decision which comes twice or late is refused. It
        can be left out only for a run's first question.
        """
        return wait_for(self.aresume(id, decision, about=about, deps=deps))

    async def aresume(
        self,
        id: str,
        decision: Decision | None = None,
        *,
        about: str | None = None,
        deps: Any = None,
    ) -> Result:
        """The async form of `resume`."""
        return await self._with(deps).resume(id, decision, about=about)

    def stream_resume(
        self,
        id: str,
        decision: Decision | None = None,
        *,
        about: str | None = None,
        deps: Any = None,
    ) -> Stream:
        """As `resume`, giving each new event."""
        return Stream(id, lambda put: self._with(deps, put).resume(id, decision, about=about))

    def cancel(self, id: str) -> Result:
        """End a run that is waiting or unfinished, and not running. An open approval lapses."""
        return wait_for(self.acancel(id))

    async def acancel(self, id: str) -> Result:
        """The async form of `cancel`."""
        return result_of(id, await self._runner.close(id, "cancelled"))

    def _with(self, deps: Any, put: Put | None = None) -> Runner:
        runner = self._runner if deps is None else replace(self._runner, deps=deps)
        if put is None:
            return runner
        drafts = Drafts(put)

        def listen(event: Event) -> None:
            drafts.see(event)
            if runner.listener:
                runner.listener(event)

        return replace(runner, listener=listen, on_delta=drafts.on_delta, stream=put)

    def as_tool(self, name: str, description: str) -> Tool:
        """This agent as a specialist, which works under its caller's budget and journal."""
        return as_tool(self._runner, name, description)

    def replay(self, id: str) -> Result:
        """Run it again from the journal alone. Raises DivergenceError where the code differs."""
        return wait_for(self._runner.replay(id))

    def fork(
        self,
        source: str,
        step: int,
        *,
        observation: str | None = None,
        thought: str | None = None,
        id: str | None = None,
        deps: Any = None,
    ) -> Result:
        """A new run that has the source's steps up to `step`, and goes on with this agent.

        `observation` takes the place of that step's. With `thought`, that step is taken afresh.
        """
        return wait_for(
            self.afork(source, step, observation=observation, thought=thought, id=id, deps=deps)
        )

    async def afork(
        self,
        source: str,
        step: int,
        *,
        observation: str | None = None,
        thought: str | None = None,
        id: str | None = None,
        deps: Any = None,
    ) -> Result:
        """The async form of `fork`."""
        thought = thought and encodable(thought)
        return await self._with(deps).fork(source, _run_id(id), step, observation, thought)


def _run_id(given: str | None) -> str:
    return new_id() if given is None else checked_id(given)


def _logging_errors(listener: Listener) -> Listener:
    """A fault in showing an intent must not leave in doubt a call that was never made."""

    def listen(event: Event) -> None:
        try:
            listener(event)
        except Exception:
            log.exception("on_event raised")

    return listen
