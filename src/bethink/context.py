"""The extension points for strategies and guards, and the context through which both act."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar, runtime_checkable

from bethink.adapters import Adapter, adapter_for
from bethink.core.events import Decision, Event, Question, Thought
from bethink.core.messages import Call, History, Json, Message
from bethink.core.model import Completion, Example, Model, ReplyConstraint, Request, TextFormat
from bethink.core.provenance import Content, Origin
from bethink.core.state import Receipt, Slot, State, Verdict
from bethink.core.stop import StopRun, preserve_state
from bethink.core.text import estimate_tokens
from bethink.core.tool import Tool
from bethink.models.notation import GO_ON
from bethink.models.replies.reader import Reading
from bethink.runtime import approvals, model_calls, records, tool_calls
from bethink.runtime.permission import Ruling, validated
from bethink.runtime.scope import BoundModel, RunScope

T = TypeVar("T")

Step: TypeAlias = Callable[[State, "RunContext"], Awaitable[State]]
NextStep = Callable[[State], Awaitable[State]]
NextModel = Callable[[Request], Awaitable[Completion]]

_STEERED: Slot[int] = Slot("changes of model taken up", 0, inherit=True)


@runtime_checkable
class Strategy(Protocol):
    """A way of working. Its `step` is repeated until the state has an answer.

    It must be deterministic, but for what it does through the context. These are optional:

    Attributes:
        composite: True if it works through `ctx.step`. Guards then wrap those steps and not its
            own, and it must pass a state with `held` calls on to the strategy that held them.
        breadth: How many steps it takes in place of one. This scales the default `max_steps`.
        models: The other models that it uses, so that they are checked before a run starts.
    """

    @property
    def name(self) -> str: ...

    async def step(self, state: State, ctx: "RunContext") -> State: ...


class Guard:
    """Override the hooks that you need. They run again on a resume, as a strategy does."""

    name = "guard"
    allows_streaming = False
    """Set it if `around_step` and `around_model` hide nothing of a reply. Otherwise an agent with
    such a hook of yours streams its answer only once the hook has seen it."""
    _hooks: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        """A hook that is not overridden costs nothing."""
        hooks = ("around_step", "around_model", "before_tool")
        cls._hooks = frozenset(h for h in hooks if getattr(cls, h) is not getattr(Guard, h))

    def tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        """Tools to offer beside the agent's own, which are given."""
        return ()

    async def around_step(self, state: State, ctx: "RunContext", call_next: NextStep) -> State:
        return await call_next(state)

    async def around_model(
        self, request: Request, ctx: "RunContext", call_next: NextModel
    ) -> Completion:
        return await call_next(request)

    async def before_tool(
        self, call: Call, state: State, ctx: "RunContext"
    ) -> Verdict | Call | None:
        """A `Call` changes the arguments. A "retry" refuses, and an "escalate" asks a person."""
        return None


@dataclass(frozen=True)
class Sample:
    """A reply that is not yet part of any state."""

    reading: Reading
    _reply: Message
    _tokens: int


@dataclass(frozen=True)
class RunContext:
    """What a strategy or a guard may do. Everything is journaled, and read back on a resume."""

    _scope: RunScope
    _find_strategy: Callable[[str], Strategy]
    _find_model: Callable[[str | Model | None], Awaitable[BoundModel]]
    tools: tuple[Tool, ...] = ()
    guards: tuple[Guard, ...] = ()
    """The outermost first."""
    thoughts: bool | None = None
    """Whether a thought is wanted at every step. None leaves it to the model."""
    examples: tuple[Example, ...] | None = None
    """None for the built-in ones, where the model needs them."""
    samples: int = 5
    schema: Json = None
    """The JSON Schema of the answer, if it has one."""
    expects_code: bool = False
    _is_in_step: bool = False

    @property
    def deps(self) -> Any:
        """The object given to `run` or `resume`. Use it through `record`: a replay has none."""
        return self._scope.deps

    @property
    def path(self) -> str:
        """Its place in the journal."""
        return self._scope.path

    @property
    def speculative(self) -> bool:
        """The work may be thrown away, so `execute` holds calls that act on the real world."""
        return self._scope.speculative

    @property
    def attempt(self) -> int:
        """Which of several tries at one thing this is. Only the first gets the likeliest reply."""
        return self._scope.attempt

    @property
    def max_steps(self) -> int:
        """The limit that the run began with, whatever a resume has raised it to."""
        return self._scope.started.max_steps

    @property
    def earlier_calls(self) -> tuple[Receipt, ...]:
        """From earlier turns, in brief: all the external calls, and the latest others."""
        return self._scope.conversation.effects + self._scope.conversation.reads

    @property
    def earlier_content(self) -> tuple[Content, ...]:
        """The instructions, what the user and the tools said in earlier turns, and the task."""
        return self._scope.contents.earlier

    def origins(self, call: Call, *, only_destinations: bool = False) -> dict[str, Origin]:
        """Where each value in the call came from, by its path, such as `items.0.price`."""
        found = self._scope.contents.origins(call, only_destinations=only_destinations)
        return {name: one.origin for name, one in found.items()}

    def replace(self, **changes: Any) -> "RunContext":
        """With other `tools`, `guards`, `thoughts` and so on, at the same place in the journal."""
        changed = object.__new__(RunContext)  # several times quicker than `dataclasses.replace`
        changed.__dict__.update(vars(self), **changes)
        return changed

    def without(self, *names: str) -> "RunContext":
        """Without the guards that have these names."""
        return self.replace(guards=tuple(one for one in self.guards if one.name not in names))

    def child(
        self,
        name: str = "",
        *,
        speculative: bool = False,
        attempt: int | None = None,
        stream: bool = True,
    ) -> "RunContext":
        """For a part of the work. Children with the same `name` share their journal entries."""
        scope = self._scope
        child = scope.at(
            f"{scope.path}/{name}" if name else scope.next_path(),
            speculative=speculative or scope.speculative,
            attempt=scope.attempt if attempt is None else attempt,
            on_delta=scope.on_delta if stream else None,
        )
        return self.replace(_scope=child)

    async def parallel(
        self,
        branches: Iterable[Callable[["RunContext"], Awaitable[T]]],
        *,
        speculative: bool = False,
    ) -> list[T]:
        """Run them at once, each with a context of its own. `speculative` ones are alternatives."""
        if not speculative:
            return await self._scope.gather(partial(self._run_in, one) for one in branches)
        every = list(branches)

        def alternative(number: int, scope: RunScope) -> Awaitable[T]:
            attempt = self.attempt * len(every) + number
            scope = scope.at(scope.path, speculative=True, attempt=attempt, on_delta=None)
            return self._run_in(every[number], scope)

        return await self._scope.gather(partial(alternative, n) for n in range(len(every)))

    def _run_in(self, branch: Callable[["RunContext"], T], scope: RunScope) -> T:
        return branch(self.replace(_scope=scope))

    async def step(self, strategy: "str | Strategy | Step", state: State) -> State:
        """Take one step of a strategy, or of a function like its `step`, inside the guards."""
        found = self._find_strategy(strategy) if isinstance(strategy, str) else strategy
        step: Step = getattr(found, "step", found)  # type: ignore[arg-type]
        if getattr(found, "composite", False):
            return await step(state, self)
        inside = self.replace(_is_in_step=True)

        async def unguarded(state: State) -> State:
            return await (inside.execute(state, state.held) if state.held else step(state, inside))

        def wrapped(call_next: NextStep, guard: Guard) -> NextStep:
            return lambda state: guard.around_step(state, inside, call_next)

        guards = () if self._is_in_step else self._overriding("around_step")
        innermost: NextStep = unguarded
        return await reduce(wrapped, reversed(guards), innermost)(self._steered(state))

    async def until_answered(
        self, strategy: "str | Strategy | Step", state: State, *, last: int | None = None
    ) -> State:
        """Take steps up to an answer, step `last`, or calls that speculative work must hold."""
        while state.answer is None and (last is None or state.steps < last):
            if state.held and self.speculative:
                break
            with preserve_state(state):
                state = await self.step(strategy, state)
        return state

    def _steered(self, state: State) -> State:
        """Take up a fork's thought or a resume's model, at the first step that is new since."""
        scope, taken = self._scope, state.get(_STEERED)
        changes = () if state.held else scope.log.steerings_before(f"{self.path}/{scope.taken + 1}")
        for number, change in enumerate(changes[taken:], taken + 1):
            state = replace(state, model_info=change.model_info).set(_STEERED, number)
            if change.thought:
                state = state.add(Message("assistant", f"Thought: {change.thought}"))
                state = replace(state, thought=change.thought).hint(GO_ON)
        return state

    async def complete(
        self, request: Request | str, *, model: str | Model | None = None, step: bool = False
    ) -> Completion:
        """Ask a model, and change no state. With `step`, it counts as one of the run's steps."""
        if isinstance(request, str):
            request = Request(History().add(Message("user", request)), text_format=TextFormat())
        bound = await self._find_model(model)

        def wrapped(call_next: NextModel, guard: Guard) -> NextModel:
            return lambda request: guard.around_model(request, self._beside(guard), call_next)

        send: NextModel = partial(model_calls.complete, self._scope, bound, step=step)
        return await reduce(wrapped, reversed(self._overriding("around_model")), send)(request)

    async def generate(
        self, state: State, *, model: str | Model | None = None
    ) -> tuple[State, Reading]:
        """The model's next reply, added to the state. Pass `reading.calls` to `execute`."""
        state, request = self.adapter(state).guide_step(state, self.request(state), self.attempt)
        [sample] = self._read(state, request, await self.complete(request, model=model, step=True))
        return await self.accept(state, sample), sample.reading

    async def sample(self, state: State, count: int) -> list[Sample]:
        """Several replies, each with a thought, as one step. `accept` one of them."""
        request = replace(self.request(state), constraint=ReplyConstraint(thought=True))
        batch = count if self.adapter(state).is_embedded else 1  # many servers refuse `n`
        completions = [await self.complete(replace(request, samples=batch), step=True)]
        if count > batch:  # the first has warmed the prompt cache
            completions += await self.parallel([lambda ctx: ctx.complete(request)] * (count - 1))
        return [sample for one in completions for sample in self._read(state, request, one)]

    def request(self, state: State) -> Request:
        """What the model would be asked for the state's next step."""
        given = self.examples or ()
        request = Request(state.history, self.tools, self.thoughts, given, schema=self.schema)
        return self.adapter(state).with_examples(state, request, built_in=self.examples is None)

    def _read(self, state: State, request: Request, completion: Completion) -> list[Sample]:
        parse, tokens = self.adapter(state).parse, completion.usage.total_tokens
        return [Sample(parse(request, completion, one), one, tokens) for one in completion.replies]

    async def accept(self, state: State, sample: Sample) -> State:
        reading, reply = sample.reading, sample._reply
        if reading.thought:
            await self.emit(Thought(reading.thought))
        if reading.end is not None:  # the model must not meet its own invention later, as a fact
            await self.notify("reply", "the model wrote an observation itself, which was dropped")
            reply = replace(reply, text=reply.text[: reading.end].rstrip())
        history = state.history.add(reply)
        return replace(
            state,
            history=history,
            steps=state.steps + 1,
            tokens=sample._tokens or sum(estimate_tokens(m.text) for m in history),
            thought=reading.thought or state.thought,
            answer=reading.answer,
            rejected=None,
        )

    async def execute(self, state: State, calls: Sequence[Call]) -> State:
        """Make the calls, with validation, approval and the check for repeats."""
        if not calls:
            return state
        names = {tool.name for tool in self.tools}
        calls = [one if one.problem or one.tool in names else validated(one, ()) for one in calls]
        return await tool_calls.act(self._scope, state, calls, self.tools, self._reviewer())

    def _reviewer(self) -> tool_calls.Review:
        guards = [(one, self._beside(one)) for one in self._overriding("before_tool")]

        async def review(call: Call, number: int, state: State) -> Ruling:
            ruling = Ruling(call)
            for guard, beside in guards:
                if not (ruling.refusal or ruling.call.problem):
                    said = await guard.before_tool(ruling.call, state, beside.child(str(number)))
                    ruling = ruling.amended(said, guard.name, self.tools)
                    if isinstance(said, Verdict) and said.decision != "continue":
                        await beside.notify(guard.name, said.feedback)
            return ruling

        return review

    def _overriding(self, hook: str) -> list[Guard]:
        return [guard for guard in self.guards if hook in guard._hooks]

    def _beside(self, guard: Guard) -> "RunContext":
        """For a hook. It takes no number, so adding or removing a guard moves no path."""
        inner = self.guards[self.guards.index(guard) + 1 :]
        return self.child(f"{self._scope.taken}:{guard.name}").replace(guards=inner)

    async def record(self, name: str, function: Callable[..., Any], *args: Json) -> Json:
        """Call a function that is not deterministic, and journal its result, which must be JSON.

        It may run twice after a crash, so side effects belong in tools.
        """
        return await records.value(self._scope, name, function, args)

    async def record_verdict(
        self, name: str, state: State, judge: Callable[[], Awaitable[Verdict]]
    ) -> Verdict:
        """As `record`, for a verdict on this state."""
        return await records.verdict(self._scope, name, state, judge)

    async def ask(self, question: Question) -> Decision:
        """Pause the run as `waiting`. After a resume, this gives the person's decision."""
        return await approvals.decide(self.child()._scope, question)

    async def interrupt(self, name: str, state: State, stop: StopRun) -> None:
        """Stop the run here once. A resume goes on from this point."""
        await records.interruption(self.child(f"{name}{state.steps}")._scope, name, state, stop)

    async def emit(self, event: Event) -> None:
        """Add an event to the trace."""
        await self._scope.mark(event)

    async def notify(self, name: str, text: str) -> None:
        """Add a `Guarded` event to the trace."""
        await self._scope.emit_notice(name, text)

    def adapter(self, state: State) -> Adapter:
        """It has the limits of the state's model."""
        return adapter_for(state.model_info)

    async def adapter_of(self, model: str | Model) -> Adapter:
        return adapter_for((await self._find_model(model)).info)
