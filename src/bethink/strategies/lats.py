"""Search over actions (LATS; Zhou et al., 2024): each node is a turn, with its real observations.

External calls are held. The outermost search makes those of the branch that it chooses, and the
next search starts from what they really did.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal

from bethink.core.messages import digest
from bethink.core.state import Judge, State, Step, Verdict
from bethink.core.text import ends, shorten
from bethink.judges.rating import Value
from bethink.runtime.halt import Halt
from bethink.runtime.run import current
from bethink.strategies import outline
from bethink.strategies.search import search
from bethink.strategies.search.judging import Rater, check_rater, judge_of
from bethink.strategies.search.orders import Search
from bethink.strategies.search.tree import Space
from bethink.strategies.turn import Kit

if TYPE_CHECKING:
    from bethink.strategies import Strategy

_RECENT = 12  # calls that the judge is shown


@dataclass(frozen=True)
class Lats(Search):
    """Tries several turns of `inner` from each state, and goes on from the best.

    Args:
        judge: A `Value`, a `Vote`, or a function from a State to a score.
    """

    inner: "Strategy" = "react"
    _: KW_ONLY
    judge: Rater = field(default_factory=Value)
    search: Literal["bfs", "dfs", "mcts"] = "mcts"
    expansions: int | None = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rater(self.judge)


def lats(settings: Lats, kit: Kit, inner: Step) -> Step:
    """One turn is one search, and the held calls that it chose."""
    judge = partial(_judge, judge_of(settings.judge, _account, kit))

    async def turn(start: State) -> State:
        if start.held:
            return await inner(start)
        dead_ends: list[Halt] = []

        async def attempt(state: State) -> State | Halt:
            try:
                return await inner(state)
            except Halt as halt:
                if halt.status != "stuck":
                    raise
                return halt

        async def expand(state: State) -> list[State]:
            tried = await current().draws(settings.branches, partial(attempt, state))
            if state is start:
                dead_ends.extend(one for one in tried if isinstance(one, Halt))
            return [one for one in tried if isinstance(one, State)]

        space = Space(expand, judge, _move, _key)
        best = await search(start, space, settings)
        if best is start:
            raise dead_ends[0]
        return await inner(best) if best.held and not current().holding else best

    return turn


async def _judge(judge: Judge, states: Sequence[State]) -> list[Verdict]:
    """An answer that a guard has sent back needs no second opinion."""
    standing = [state for state in states if state.rejected is None]
    verdicts = iter(await judge(standing) if standing else ())
    return [next(verdicts) if s.rejected is None else Verdict(score=0) for s in states]


def _key(state: State) -> Hashable:
    """What was done and seen, in any order. How it was put makes no difference."""
    seen = Counter((receipt.call.key, receipt.observation.text) for receipt in state.receipts)
    said = [text and text.casefold().strip(" .") for text in (state.answer, state.rejected)]
    held = [call.key for call in state.held]
    rest = digest(state.steps, dict(state.world), said, held, state.thoughts)
    items = state.plan.items if state.plan else ()
    plan = tuple((i.text, i.needs, i.outcome, i.work and _key(i.work)) for i in items)
    return frozenset(seen.items()), plan, rest


def _account(state: State) -> str:
    """A child's begins with its parent's, so a judge reads only what is new."""
    lines = [
        *state.thoughts,
        *(receipt.brief(state.traits.room // 2) for receipt in state.receipts[-_RECENT:]),
        *([f"Plan:\n{outline.written(state.plan)}"] if state.plan else []),
        *(f"About to call, for real: {shorten(str(c), state.traits.room)}" for c in state.held),
        *([] if state.answer is None else [f"Answer: {ends(state.answer, state.traits.room)}"]),
    ]
    return "\n".join(["The work so far:", *lines])


def _move(parent: State, child: State) -> str:
    if child.held:
        return f"Held: {'; '.join(map(str, child.held))}"
    if child.answer is not None:
        return f"Answer: {child.answer}"
    if child.rejected is not None:
        return f"Sent back: {child.rejected}"
    calls = "; ".join(receipt.brief(200) for receipt in child.receipts[len(parent.receipts) :])
    return calls or (outline.written(child.plan) if child.plan else child.thought)
