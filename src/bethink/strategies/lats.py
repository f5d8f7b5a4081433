"""Search over actions (LATS; Zhou et al., 2024): each node is a step, with its real observations.

External calls are held. The outermost search makes those of the branch that it chooses, and the
next search starts from what they really did.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from bethink.context import RunContext, Strategy
from bethink.core import checks
from bethink.core.model import Model
from bethink.core.state import State, Verdict
from bethink.core.stop import StopRun
from bethink.judges.outcomes import has_failed
from bethink.judges.rating import Value, Vote
from bethink.judges.summary import summarize
from bethink.strategies import subtasks
from bethink.strategies.lessons import reflect
from bethink.strategies.search import search
from bethink.strategies.search.judging import Rater, check_rater, judge_of
from bethink.strategies.search.orders import Search
from bethink.strategies.search.tree import Space

_MAX_LESSONS = 3  # from one search
_FAILED = 0.2  # over the default `prune`, since the branch may yet recover


@dataclass(frozen=True)
class Lats(Search):
    """Tries several steps of `inner` from each state, and goes on from the best.

    Args:
        judge: A `Value`, a `Vote`, or a function from a State to a score.
        lessons: Whether a branch that ends badly gives a lesson to those that are grown after it.
        reflector: The model that writes it. By default the agent's.
    """

    inner: str | Strategy = "react"
    _: KW_ONLY
    judge: Rater = field(default_factory=Value)
    lessons: bool = True
    reflector: str | Model | None = None
    search: Literal["bfs", "dfs", "mcts"] = "mcts"
    expansions: checks.Count | None = 8

    name, composite = "lats", True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rater(self.judge)

    @property
    def models(self) -> list[str | Model | None]:
        return [getattr(self.judge, "model", None), self.reflector]

    async def step(self, state: State, ctx: RunContext) -> State:
        """One search, and the held calls that it chose."""
        if state.held:
            return await ctx.step(self.inner, state)
        lessons: list[str] = []

        async def expand(parent: State, ctx: RunContext) -> list[State]:
            start = parent.learn(lessons)

            async def grow(branch: RunContext) -> tuple[State, StopRun | None]:
                return await subtasks.attempt(branch.step(self.inner, start), start)

            tried = await ctx.parallel([grow] * self.branches, speculative=True)
            children = [child for child, stop in tried if not stop]
            for stop in (stop for _, stop in tried if stop):
                if not stop.is_dead_end or (parent is state and not children):
                    raise stop
            return children

        async def judge(states: Sequence[State], ctx: RunContext) -> list[Verdict]:
            verdicts = await _judge(self.judge, states, ctx)
            best, verdict = max(zip(states, verdicts, strict=True), key=lambda pair: pair[1].score)
            is_poor = (best.answer or best.rejected) and verdict.score < self.enough
            if is_poor and self.lessons and len(lessons) < _MAX_LESSONS:
                why = verdict.feedback or "Its answer scored too low."
                lessons.extend(await reflect(best, why, ctx, self.reflector))
            return verdicts

        space = Space(expand, judge, _move, lambda one: one.key, goes_on=True)
        best = await search(state, space, self, ctx)
        best = best if best.at_rest else best.learn(lessons)
        return await ctx.step(self.inner, best) if best.held and not ctx.speculative else best


async def _judge(rater: Rater, states: Sequence[State], ctx: RunContext) -> list[Verdict]:
    is_model = isinstance(rater, Value | Vote)
    known = [_known(state) or (_missed(state) if is_model else None) for state in states]
    unknown = [state for state, verdict in zip(states, known, strict=True) if not verdict]
    verdicts = iter(await judge_of(rater, summarize)(unknown, ctx) if unknown else ())
    return [verdict or next(verdicts) for verdict in known]


def _missed(state: State) -> Verdict | None:
    """Its last step's calls all failed. A model may well rate that highly, so it is not asked."""
    last = [one for one in state.receipts if one.step == state.receipts[-1].step]
    if state.held or not last or not all(has_failed(one.observation) for one in last):
        return None
    return Verdict(feedback=f"Its last call failed: {last[-1].brief(600)}", score=_FAILED)


def _known(state: State) -> Verdict | None:
    """An answer that a guard has sent back needs no second opinion, nor does an episode won."""
    if state.rejected is not None:
        return Verdict(feedback=state.history.last.text if state.history.last else "", score=0)
    return Verdict() if state.episode and state.episode.is_won else None


def _move(parent: State, child: State) -> str:
    if child.held:
        return f"Held: {'; '.join(map(str, child.held))}"
    if child.answer is not None:
        return f"Answer: {child.answer}"
    if child.rejected is not None:
        return f"Sent back: {child.rejected}"
    calls = "; ".join(receipt.brief(200) for receipt in child.receipts[len(parent.receipts) :])
    return calls or "\n".join(child.summaries.values()) or child.thought
