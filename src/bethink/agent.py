"""The front door: a model, tools and a strategy, with the guards around them."""

import inspect
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from bethink import strategies
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Decision, Event
from bethink.core.messages import Json, encodable, new_id
from bethink.core.model import Example, Model
from bethink.core.tool import Tool
from bethink.delegation import as_tool
from bethink.guards import Guards
from bethink.guards.remembering import MemoryConfig
from bethink.journal import open_journal
from bethink.judges.own import Check, Rule
from bethink.judges.shape import Shape
from bethink.models import open_model
from bethink.models.protocols import ModelClient, ProtocolName
from bethink.models.replies.drafts import Drafts
from bethink.runner import Runner
from bethink.runtime.blocking import wait_for
from bethink.runtime.budget import Limits
from bethink.runtime.job import Job, World
from bethink.runtime.log import Listener
from bethink.runtime.result import Result
from bethink.runtime.stream import Put, Stream
from bethink.store import checked_id
from bethink.strategies import Strategy
from bethink.strategies.turn import StrategyConfig
from bethink.tools.define import flattened, gather_tools

_STEPS = 30

log = logging.getLogger("bethink")


class Agent:
    """It holds no state of a run, so one agent may serve any number of them at once.

    Args:
        model: A name such as "local" or "openai:NAME", or a model object. By default
            `BETHINK_MODEL`, else "local".
        tools: Functions, tools, and sets of tools such as `Documents`.
        strategy: A name such as "react", "cot-sc", "tot-bfs" or "plan(lats)", or a
            `TreeOfThoughts`, a `Lats`, a `Plan` or a `Reflexion`.
        protocol: How tools are offered: as "native" calls, in "text", or "auto".
        store: A SQLite file or a PostgreSQL URL. By default `BETHINK_STORE`, else this user's file.
        instructions: The start of the system prompt.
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
        guards: Settings for loops, context, grounding and retries.
        metadata: JSON to keep with each run.
        on_event: Called with each event as it is journaled. It must not block.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        tools: Iterable[Any] = (),
        *,
        strategy: Strategy = "react",
        protocol: ProtocolName = "auto",
        store: str | os.PathLike[str] | None = None,
        instructions: str = "",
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
        critic: Rule | str | Model | None = None,
        memory: str | None = None,
        memory_tokens: int = 800,
        freeze_memory: bool = False,
        guards: Guards | None = None,
        metadata: Mapping[str, Json] | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        strategy = strategies.resolved(strategy)
        max_steps = _STEPS * strategies.breadth(strategy) if max_steps is None else max_steps
        checks.one_of("protocol", protocol, ("auto", "native", "text"))
        checks.one_of("thoughts", thoughts, ("dense", "sparse"))
        checks.few(samples=samples)
        checks.positive(int, max_steps=max_steps, max_concurrency=max_concurrency)
        checks.positive(int, memory_tokens=memory_tokens)
        checks.positive(int | None, max_tokens=max_tokens)
        checks.positive(int | float | None, max_cost=max_cost, max_seconds=max_seconds)
        checks.positive(int | float | None, tool_timeout=tool_timeout)
        checks.must_be(Callable | None, "a function", check=check, on_event=on_event)
        if inspect.iscoroutinefunction(on_event):
            raise SetupError("on_event is not awaited: give a plain function, or use stream")
        checks.must_be(Guards | None, "a Guards", guards=guards)
        checks.must_be(str, "text", instructions=instructions)
        for example in examples or ():
            checks.must_be(Example, "an Example", example=example)
        if memory is not None:
            checks.name("a memory's name", memory)
        guards = guards or Guards()
        given = list(flattened([tools]))
        shape = None if output is None else Shape(output)
        kit = StrategyConfig(
            gather_tools(given),
            thoughts=True if thoughts == "dense" else None,
            examples=None if examples is None else tuple(examples),
            samples=samples,
            schema=shape and shape.schema,
        )
        others = strategies.models_of(strategy)
        others += [] if critic is None or callable(critic) else [critic]
        self._runner = Runner(
            journal=open_journal(store),
            voice=ModelClient(open_model(model), protocol),
            others=tuple((named, ModelClient(open_model(named))) for named in others),
            strategy=strategy,
            kit=kit,
            toolsets=tuple(one for one in given if not isinstance(one, Tool)),
            instructions=encodable(instructions),
            limits=Limits(max_steps, max_tokens, max_cost, max_seconds),
            concurrency=max_concurrency,
            tool_timeout=tool_timeout,
            guards=guards,
            check=check,
            critic=critic,
            metadata=checks.json_object("metadata", metadata),
            listener=_harmless(on_event) if on_event else None,
            shape=shape,
            memory=MemoryConfig(memory, memory_tokens, freeze_memory) if memory else None,
        )

    def run(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> Result:
        """Work on a task. With the id of a run of the same task, that run is resumed.

        Args:
            after: The id of a run whose conversation this one continues.
            world: JSON for the tools' `context.world`, such as whom the run is for. It is kept
                with the run, and the model is not shown it.
        """
        return wait_for(self.arun(task, id=id, after=after, world=world))

    async def arun(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> Result:
        return await self._runner.start(_run_id(id), Job.checked(task, after, world))

    def stream(
        self, task: str, *, id: str | None = None, after: str | None = None, world: World = None
    ) -> Stream:
        """As `run`, giving each event as it happens, and each reply as it is written."""
        run_id, job, runner = _run_id(id), Job.checked(task, after, world), self._runner

        async def drive(put: Put) -> Result:
            drafts = Drafts(put)

            def both(event: Event) -> None:
                drafts.see(event)
                if runner.listener:
                    runner.listener(event)

            return await replace(runner, listener=both, on_delta=drafts.on_delta).start(run_id, job)

        return Stream(run_id, drive)

    def resume(
        self, id: str, decision: Decision | None = None, *, about: str | None = None
    ) -> Result:
        """Go on from where a run stopped. `decision` answers its `result.question`.

        With that question's id as `about`, a decision that comes twice or late is refused, and is
        never taken for an answer to the next question.
        """
        return wait_for(self.aresume(id, decision, about=about))

    async def aresume(
        self, id: str, decision: Decision | None = None, *, about: str | None = None
    ) -> Result:
        return await self._runner.resume(id, decision, about=about)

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
    ) -> Result:
        """A new run that has the source's steps up to `step`, and goes on with this agent.

        `observation` takes the place of that step's. With `thought`, that step is taken afresh.
        """
        thought = thought and encodable(thought)
        return wait_for(self._runner.fork(source, _run_id(id), step, observation, thought))


def _run_id(given: str | None) -> str:
    return new_id() if given is None else checked_id(given)


def _harmless(listener: Listener) -> Listener:
    """A fault in showing an intent must not leave in doubt a call that was never made."""

    def listen(event: Event) -> None:
        try:
            listener(event)
        except Exception:
            log.exception("on_event raised")

    return listen
