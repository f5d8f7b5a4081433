"""Tree of Thoughts (Yao et al., 2023): thoughts are generated, judged, and the best built upon."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Literal, TypeVar

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import Json, Message, encodable
from bethink.core.model import Request, TextFormat
from bethink.core.state import Judge, State, Step, Verdict
from bethink.judges.rating import Value
from bethink.models.protocols import typed_answer
from bethink.models.replies import typed
from bethink.models.replies.lists import listed
from bethink.models.replies.reader import Reading
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies.search import search
from bethink.strategies.search.judging import Rater, check_rater, judge_of
from bethink.strategies.search.orders import Search
from bethink.strategies.search.tree import Space
from bethink.strategies.turn import StrategyConfig

if TYPE_CHECKING:
    from bethink.strategies import Strategy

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
_MOST_MOVES = 1000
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

    inner: "Strategy | None" = None
    _: KW_ONLY
    steps: Sequence[str] = ()
    generate: Literal["sample", "propose"] | Callable[[State], Iterable[str]] = "sample"
    judge: Rater | list[Rater] | tuple[Rater, ...] = field(default_factory=Value)
    show: Callable[[State], str | None] | None = None
    answer: Callable[[State], str | None] | None = None
    expansions: int | None = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.must_be(list | tuple, "a list of instructions", steps=self.steps)
        for step in self.steps:
            checks.must_be(str, "text", step=step)
        checks.must_be(Callable | None, "a function", show=self.show, answer=self.answer)
        if not callable(self.generate):
            checks.one_of("way to generate", self.generate, ("sample", "propose"))
        if len(raters(self)) != len(_steps(self)):
            raise SetupError(f"give one judge, or one for each of the {len(_steps(self))} steps")
        for rater in raters(self):
            check_rater(rater)


def raters(tree: TreeOfThoughts) -> Sequence[Rater]:
    return tree.judge if isinstance(tree.judge, list | tuple) else [tree.judge] * len(_steps(tree))


def tree_of_thoughts(tree: TreeOfThoughts, kit: StrategyConfig, inner: Step | None) -> Step:
    """One turn is one whole search. With `inner`, the turns after it are that one's."""
    show = partial(_show, tree)
    space = Space(
        partial(_expand, tree, kit),
        partial(_judge, [judge_of(rater, show, kit) for rater in raters(tree)]),
        label=lambda _, child: child.thought,
        key=lambda state: (len(state.thoughts), show(state).strip(), state.answer),
    )

    async def deliberate(state: State) -> State:
        try:
            best = await search(replace(state, thoughts=(), rejected=None), space, tree)
        except StopRun as halt:
            halt.state = _so_far(tree, halt.state or state)
            halt.may_wrap_up &= tree.answer is None  # the model cannot stand in for that function
            raise
        return replace(best, steps=state.steps + 1, thought=show(best))

    async def answer(state: State) -> State:
        state = await deliberate(state)
        return state.add(Message("assistant", state.answer or ""))

    async def prepare(state: State) -> State:
        state = replace(await deliberate(state), answer=None)
        return state.hint(f"You have thought this over:\n{state.thought}\nNow do the task.")

    if inner is None:
        return kit.guard(answer)
    return lambda state: (inner if state.thoughts else kit.aside(prepare))(state)


def _steps(tree: TreeOfThoughts) -> Sequence[str]:
    return tree.steps or (_DELIBERATION if tree.inner is None else _BEFORE_ACTING)


def _show(tree: TreeOfThoughts, state: State) -> str:
    return (_text_by("show", tree.show, state) or "") if tree.show else "\n".join(state.thoughts)


async def _judge(judges: Sequence[Judge], states: Sequence[State]) -> Sequence[Verdict]:
    return await judges[len(states[0].thoughts) - 1](states)


def _so_far(tree: TreeOfThoughts, state: State) -> State:
    """What a best-effort answer is made from."""
    if not state.thoughts:
        return state
    state = replace(state, thought=_show(tree, state), answer=None if tree.inner else state.answer)
    return state.note(f"So far:\n{state.thought}")


async def _expand(tree: TreeOfThoughts, kit: StrategyConfig, state: State) -> list[State]:
    is_last = len(state.thoughts) + 1 == len(_steps(tree))
    is_answer = is_last and tree.answer is None
    state, children = await kit.aside(_as_it_is)(state), []
    refused = {m.text for m in takewhile(lambda m: m.role != "user", reversed(state.history))}
    for thought in await _generate(tree, kit, state, is_last):
        child = replace(state, thoughts=(*state.thoughts, thought), thought=thought)
        if tree.show and _text_by("show", tree.show, child) is None:
            continue
        answer = _text_by("answer", tree.answer, child) if tree.answer else None
        if is_answer:
            answer = _json_in(thought, kit.schema) if kit.schema else thought
        if answer not in refused and (answer is not None or not is_last):
            children.append(replace(child, answer=answer))
    return children


async def _as_it_is(state: State) -> State:
    return state


async def _generate(
    tree: TreeOfThoughts, kit: StrategyConfig, state: State, is_last: bool
) -> list[str]:
    if callable(tree.generate):
        return _moves(tree.generate, state)
    so_far, answers = _show(tree, state), is_last and tree.inner is None
    parts = [
        f"So far:\n{so_far}" if so_far else "",
        _steps(tree)[len(state.thoughts)],
        typed_answer(kit.schema) if answers else "",
    ]
    asking = "\n\n".join(filter(None, parts))
    if tree.generate == "propose":
        return await _propose(state, asking, tree.branches)
    request = Request(state.note(asking).history, text_format=TextFormat(brief=not answers))
    samples = await current().draws(tree.branches, partial(ask, request))
    texts = (one.replies[0].text for one in samples if not one.replies[0].cut)
    label = _ANSWER if answers else _THOUGHT
    return list(filter(None, (label.sub("", text, 1).strip() for text in texts)))


async def _propose(state: State, asking: str, count: int) -> list[str]:
    asking += f"\n\nList up to {count} alternatives, numbered, each on one line."
    [reply] = (
        await ask(Request(state.note(asking).history, text_format=TextFormat(items=count)))
    ).replies
    lines = [item for _, item in listed(reply.text)] or reply.text.splitlines()
    lines = [line.strip() for line in lines if line.strip() and not line.rstrip().endswith(":")]
    return lines[: min(count, len(lines) - reply.cut)]


def _moves(generate: Callable[[State], Iterable[str]], state: State) -> list[str]:
    moves = _by_user("generate", lambda one: [*islice(generate(one), _MOST_MOVES + 1)], state)
    if len(moves) > _MOST_MOVES:
        raise StopRun("failed", f"generate gave more than {_MOST_MOVES:,} moves from one state")
    return [encodable(str(move)) for move in moves]


def _json_in(text: str, schema: Json) -> str:
    return typed.as_json(Reading(answer=text), Message("assistant", text), schema).answer or text


def _text_by(name: str, function: Callable[[State], str | None], state: State) -> str | None:
    if not isinstance(text := _by_user(name, function, state), str | None):
        raise StopRun("failed", f"{name} must return text or None, not {text!r:.80}")
    return text and encodable(text)


def _by_user(name: str, function: Callable[[State], T], state: State) -> T:
    try:
        return function(state)
    except Exception as error:
        cause = encodable(f"{type(error).__name__}: {error}")
        raise StopRun("failed", f"{name} raised {cause}, given {state.thoughts!r:.200}") from error
