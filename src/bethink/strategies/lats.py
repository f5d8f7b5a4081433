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
from bethink.core.model import Model
from bethink.core.state import Judge, State, Step, Verdict
from bethink.judges.account import account
from bethink.judges.rating import Value
from bethink.runtime.scope import current
from bethink.strategies import parts
from bethink.strategies.lessons import reflect
from bethink.strategies.plan import outline
from bethink.strategies.search import search
from bethink.strategies.search.judging import Rater, check_rater, judge_of
from bethink.strategies.search.orders import Search
from bethink.strategies.search.tree import Space
from bethink.strategies.turn import StrategyConfig

if TYPE_CHECKING:
    from bethink.strategies import Strategy

_MOST_LESSONS = 3  # from one search


@dataclass(frozen=True)
class Lats(Search):
    """Tries several turns of `inner` from each state, and goes on from the best.

    Args:
        judge: A `Value`, a `Vote`, or a function from a State to a score.
        lessons: Whether a branch that ends badly gives a lesson to those that are grown after it.
        reflector: The model that writes it. By default the agent's.
    """

    inner: "Strategy" = "react"
    _: KW_ONLY
    judge: Rater = field(default_factory=Value)
    lessons: bool = True
    reflector: str | Model | None = None
    search: Literal["bfs", "dfs", "mcts"] = "mcts"
    expansions: int | None = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rater(self.judge)


def lats(settings: Lats, kit: StrategyConfig, inner: Step) -> Step:
    """One turn is one search, and the held calls that it chose."""
    rate = judge_of(settings.judge, account, kit)

    async def turn(start: State) -> State:
        if start.held:
            return await inner(start)
        lessons: list[str] = []

        async def expand(state: State) -> list[State]:
            attempt = partial(parts.attempt, inner, state.learn(lessons))
            tried = await current().draws(settings.branches, attempt)
            children = [child for child, halt in tried if not halt]
            for halt in (halt for _, halt in tried if halt):
                if not halt.is_dead_end or (state is start and not children):
                    raise halt
            return children

        async def judge(states: Sequence[State]) -> list[Verdict]:
            verdicts = await _judge(rate, states)
            best, verdict = max(zip(states, verdicts, strict=True), key=lambda pair: pair[1].score)
            has_failed = (best.answer or best.rejected) and verdict.score < settings.enough
            if has_failed and settings.lessons and len(lessons) < _MOST_LESSONS:
                why = verdict.feedback or "Its answer scored too low."
                lessons.extend(await reflect(best, why, kit.speaker_for(settings.reflector)))
            return verdicts

        best = await search(start, Space(expand, judge, _move, _key, goes_on=True), settings)
        best = best if best.at_rest else best.learn(lessons)
        return await inner(best) if best.held and not current().holding else best

    return turn


async def _judge(judge: Judge, states: Sequence[State]) -> list[Verdict]:
    known = [_known(state) for state in states]
    standing = [state for state, verdict in zip(states, known, strict=True) if not verdict]
    verdicts = iter(await judge(standing) if standing else ())
    return [verdict or next(verdicts) for verdict in known]


def _known(state: State) -> Verdict | None:
    """An answer that a guard has sent back needs no second opinion, nor does an episode won."""
    if state.rejected is not None:
        return Verdict(feedback=state.history.last.text if state.history.last else "", score=0)
    return Verdict() if state.episode and state.episode.is_won else None


def _key(state: State) -> Hashable:
    """What was done and seen, in any order. How it was put makes no difference."""
    seen = Counter((receipt.call.key, receipt.observation.text) for receipt in state.receipts)
    said = [text and text.rstrip(" .") for text in (state.answer, state.rejected)]
    held = [call.key for call in state.held]
    rest = digest(state.steps, dict(state.world), said, held, state.thoughts)
    items = state.plan.items if state.plan else ()
    plan = tuple((i.text, i.needs, i.outcome, i.work and _key(i.work)) for i in items)
    trials = tuple(_key(trial.end) for trial in state.trials), state.trying and _key(state.trying)
    return frozenset(seen.items()), plan, trials, rest


def _move(parent: State, child: State) -> str:
    if child.held:
        return f"Held: {'; '.join(map(str, child.held))}"
    if child.answer is not None:
        return f"Answer: {child.answer}"
    if child.rejected is not None:
        return f"Sent back: {child.rejected}"
    calls = "; ".join(receipt.brief(200) for receipt in child.receipts[len(parent.receipts) :])
    return calls or (outline.written(child.plan) if child.plan else child.thought)
