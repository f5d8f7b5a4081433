"""Tree of Thoughts (Yao et al., 2023): thoughts are generated, judged, and the best built upon."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from typing import Literal, TypeVar, cast

from bethink.adapters.prompts import typed_answer
from bethink.context import RunContext, Strategy
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Model, Request, TextFormat
from bethink.core.redaction import redact
from bethink.core.state import State, Verdict
from bethink.core.stop import StopRun
from bethink.judges.guard import USERS
from bethink.judges.rating import Value
from bethink.models.replies import typed
from bethink.models.replies.lists import listed
from bethink.models.replies.reader import Reading
from bethink.strategies.search import search
from bethink.strategies.search.judging import Rater, check_rater, judge_of
from bethink.strategies.search.orders import Search
from bethink.strategies.search.tree import Space

T = TypeVar("T")

_DELIBERATION = (
    "Say in a sentence or two how to go about the task. Do not do it yet.",
    "Work it through, briefly.",
    "Give the final answer to the task, and nothing else.",
)
_BEFORE_ACTING = (
    "Say in a sentence or two how to go about the task. Do not do it yet.",
    "Say briefly what to find out or do, in order, and what could go wrong.",
)
_MAX_MOVES = 1000
_THOUGHT = re.compile(r"^\W*thought\**:\**", re.I)
_ANSWER = re.compile(r"\A\W*(?:thought\**:.*?\n[#* ]*)?(?:final )?answer\**:\**", re.I | re.S)


@dataclass(frozen=True)
class TreeOfThoughts(Search):
    """With no arguments it suits any task. The functions are given a State, and must be pure.

    Args:
        inner: A strategy that goes on from the chosen thoughts, with the tools.
        steps: How the problem splits: what is asked for at each level of the tree.
        generate: "sample" asks for each child by itself, and "propose" for a list of them.
            A function lists them instead of the model.
        judge: A `Value`, a `Vote` or a function that gives a score; or a list, one for each step.
        show: Where the thoughts have led, or None if the last is illegal. The model is shown
            this, and states that show the same are merged. By default the thoughts themselves.
        answer: The answer, or None if there is none yet. By default the last step's thought.
    """

    inner: str | Strategy | None = None
    _: KW_ONLY
    steps: Sequence[str] = ()
    generate: Literal["sample", "propose"] | Callable[[State], Iterable[str]] = "sample"
    judge: Rater | list[Rater] | tuple[Rater, ...] = field(default_factory=Value)
    show: Callable[[State], str | None] | None = None
    answer: Callable[[State], str | None] | None = None
    expansions: checks.Count | None = 50

    composite = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self._raters) != len(_steps(self)):
            raise SetupError(f"give one judge, or one for each of the {len(_steps(self))} steps")
        for rater in self._raters:
            check_rater(rater)

    @property
    def name(self) -> str:
        return f"tot-{self.search}"

    @property
    def models(self) -> list[str | Model | None]:
        return [getattr(rater, "model", None) for rater in self._raters]

    @property
    def uses_tools(self) -> bool:
        return self.inner is not None

    @property
    def _raters(self) -> Sequence[Rater]:
        is_list = isinstance(judge := self.judge, list | tuple)
        return cast(Sequence[Rater], judge if is_list else [judge] * len(_steps(self)))

    async def step(self, state: State, ctx: RunContext) -> State:
        """One whole search. With `inner`, the steps after it are that strategy's."""
        if self.inner is None:
            return await ctx.step(self._answer, state)
        if state.thoughts:
            return await ctx.step(self.inner, state)
        return await ctx.without(*USERS).step(self._prepare, state)

    async def _answer(self, state: State, ctx: RunContext) -> State:
        state = await self._deliberate(state, ctx)
        return state.add(Message("assistant", state.answer or ""))

    async def _prepare(self, state: State, ctx: RunContext) -> State:
        state = replace(await self._deliberate(state, ctx), answer=None)
        return state.hint(f"You have thought this over:\n{state.thought}\nNow do the task.")

    async def _deliberate(self, state: State, ctx: RunContext) -> State:
        show = partial(_show, self)

        async def judge(states: Sequence[State], ctx: RunContext) -> Sequence[Verdict]:
            return await judge_of(self._raters[len(states[0].thoughts) - 1], show)(states, ctx)

        space = Space(
            partial(_expand, self),
            judge,
            label=lambda _, child: child.thought,
            key=lambda state: (len(state.thoughts), show(state).strip(), state.answer),
        )
        try:
            best = await search(replace(state, thoughts=(), rejected=None), space, self, ctx)
        except StopRun as stop:
            stop.state = _so_far(self, stop.state or state)
            stop.wrap_up &= self.answer is None  # the model cannot stand in for that function
            raise
        return replace(best, steps=state.steps + 1, thought=show(best))


def _steps(tree: TreeOfThoughts) -> Sequence[str]:
    return tree.steps or (_DELIBERATION if tree.inner is None else _BEFORE_ACTING)


def _show(tree: TreeOfThoughts, state: State) -> str:
    return (_text_by("show", tree.show, state) or "") if tree.show else "\n".join(state.thoughts)


def _so_far(tree: TreeOfThoughts, state: State) -> State:
    """What a best-effort answer is made from."""
    if not state.thoughts:
        return state
    state = replace(state, thought=_show(tree, state), answer=None if tree.inner else state.answer)
    return state.note(f"So far:\n{state.thought}")


async def _expand(tree: TreeOfThoughts, state: State, ctx: RunContext) -> list[State]:
    is_last = len(state.thoughts) + 1 == len(_steps(tree))
    is_answer = is_last and tree.answer is None
    # An empty step, in which the guards may compact the state or take up another model.
    state, children = await ctx.without(*USERS).step(_unchanged, state), []
    refused = {m.text for m in takewhile(lambda m: m.role != "user", reversed(state.history))}
    for thought in await _generate(tree, ctx, state, is_last):
        child = replace(state, thoughts=(*state.thoughts, thought), thought=thought)
        if tree.show and _text_by("show", tree.show, child) is None:
            continue
        answer = _text_by("answer", tree.answer, child) if tree.answer else None
        if is_answer:
            answer = _json_in(thought, ctx.schema) if ctx.schema else thought
        if answer not in refused and (answer is not None or not is_last):
            children.append(replace(child, answer=answer))
    return children


async def _unchanged(state: State, ctx: RunContext) -> State:
    return state


async def _generate(
    tree: TreeOfThoughts, ctx: RunContext, state: State, is_last: bool
) -> list[str]:
    if callable(tree.generate):
        return _moves(tree.generate, state)
    so_far, answers = _show(tree, state), is_last and tree.inner is None
    parts = [
        f"So far:\n{so_far}" if so_far else "",
        _steps(tree)[len(state.thoughts)],
        typed_answer(ctx.schema) if answers else "",
    ]
    asking = "\n\n".join(filter(None, parts))
    if tree.generate == "propose":
        return await _propose(state, ctx, asking, tree.branches)
    request = Request(state.note(asking).history, text_format=TextFormat(brief=not answers))
    draws = [lambda branch: branch.complete(request, step=True)] * tree.branches
    samples = await ctx.parallel(draws, speculative=True)
    texts = (one.text for one in samples if not one.replies[0].cut)
    label = _ANSWER if answers else _THOUGHT
    return list(filter(None, (label.sub("", text, 1).strip() for text in texts)))


async def _propose(state: State, ctx: RunContext, asking: str, count: int) -> list[str]:
    asking += f"\n\nList up to {count} alternatives, numbered, each on one line."
    request = Request(state.note(asking).history, text_format=TextFormat(items=count))
    [reply] = (await ctx.complete(request, step=True)).replies
    lines = [item for _, item in listed(reply.text)] or reply.text.splitlines()
    lines = [line.strip() for line in lines if line.strip() and not line.rstrip().endswith(":")]
    return lines[: min(count, len(lines) - reply.cut)]


def _moves(generate: Callable[[State], Iterable[str]], state: State) -> list[str]:
    moves = _by_user("generate", lambda one: [*islice(generate(one), _MAX_MOVES + 1)], state)
    if len(moves) > _MAX_MOVES:
        raise _failure(f"generate gave more than {_MAX_MOVES:,} moves from one state")
    return [encodable(str(move)) for move in moves]


def _json_in(text: str, schema: Json) -> str:
    return typed.as_json(Reading(answer=text), Message("assistant", text), schema).answer or text


def _text_by(name: str, function: Callable[[State], str | None], state: State) -> str | None:
    if not isinstance(text := _by_user(name, function, state), str | None):
        raise _failure(f"{name} must return text or None, not {text!r:.80}")
    return text and encodable(text)


def _by_user(name: str, function: Callable[[State], T], state: State) -> T:
    try:
        return function(state)
    except Exception as error:
        cause = redact(encodable(f"{type(error).__name__}: {error}"))
        raise _failure(f"{name} raised {cause}, given {state.thoughts!r:.200}") from error


def _failure(reason: str) -> StopRun:
    return StopRun("failed", reason, cause="callback_error")
