"""Reflexion (Shinn et al., 2023): try, be evaluated, write down why it failed, and try again."""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import KW_ONLY, dataclass, replace

from bethink.context import RunContext, Strategy
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Tried
from bethink.core.model import Model
from bethink.core.state import Slot, State, Verdict
from bethink.core.stop import StopRun, preserve_state
from bethink.core.text import ends
from bethink.judges import Judge, callbacks
from bethink.judges.guard import JudgeGuard
from bethink.judges.rating import Value, by_value
from bethink.judges.summary import summarize
from bethink.judges.unit_tests import UnitTests, by_tests
from bethink.strategies import subtasks
from bethink.strategies.lessons import reflect

Evaluator = Value | UnitTests | Callable[[State], callbacks.Mark | Awaitable[callbacks.Mark]]

_IS_IT_RIGHT = Value("Is the answer right and complete?", labels={"right": 1, "wrong": 0})


@dataclass(frozen=True)
class _Failure:
    end: State
    verdict: Verdict
    lessons: tuple[str, ...] = ()


def _key(failures: tuple[_Failure, ...]) -> Hashable:
    return tuple(failure.end.key for failure in failures)


_FAILURES: Slot[tuple[_Failure, ...]] = Slot("failed trials", (), key=_key)
_TRIAL: Slot[State | None] = Slot("current trial", None, key=lambda trial: trial and trial.key)


@dataclass(frozen=True)
class Reflexion:
    """Runs `inner` afresh, with the lessons so far, until a trial passes.

    Args:
        evaluator: A `Value`, `UnitTests`, or a function of a State that gives True, False,
            feedback or a score. The agent's check must pass as well, and an episode be won. With
            none of these, the model is asked whether the answer is right.
        reflector: The model that writes the lessons. By default the agent's.
        trials: How many there may be.
        patience: It stops sooner when so many in a row are no better than the best.
        steps: A trial that has no answer after so many has failed, as has one that loops.
        enough: The score that passes. By default 1, or 0.5 from a model.
        lessons: False for plain retrying, in which a trial is told nothing of earlier failures.
    """

    inner: str | Strategy = "react"
    _: KW_ONLY
    evaluator: Evaluator | None = None
    reflector: str | Model | None = None
    trials: checks.Few = 3
    patience: checks.Count = 3
    steps: checks.Count = 30
    enough: float | None = None
    lessons: bool = True

    name, composite = "reflexion", True

    def __post_init__(self) -> None:
        checks.validate_fields(self)
        if isinstance(self.evaluator, type):
            kinds = "a Value(), UnitTests() or a function"
            raise SetupError(f"an evaluator is {kinds}, not {self.evaluator!r:.80}")

    @property
    def breadth(self) -> int:
        return self.trials

    @property
    def models(self) -> list[str | Model | None]:
        return [getattr(self.evaluator, "model", None), self.reflector]

    async def step(self, state: State, ctx: RunContext) -> State:
        """One trial, as far as it can go. Each begins with the world as the first did."""
        number = len(state.get(_FAILURES)) + 1
        start = subtasks.inherit_receipts(state.get(_TRIAL) or self._begin(state, ctx), state)
        inside = ctx.child(attempt=ctx.attempt * self.trials + number - 1).without("check")
        inside = inside.replace(expects_code=isinstance(self.evaluator, UnitTests))
        if state.held:
            work = inside.step(self.inner, start)
        else:
            work = inside.until_answered(self.inner, start, last=self.steps)
        end, stop = await subtasks.attempt(work, start)
        state = subtasks.merge_receipts(state, start, end)
        state = replace(state, steps=state.steps + 1, held=end.held)
        with preserve_state(_best(state) if number > 1 else end):
            if stop and not stop.is_dead_end:
                stop.state = None
                raise stop
            if not stop and end.answer is None and (end.held or end.steps < self.steps):
                return state.set(_TRIAL, end)
            if stop or end.answer is None:
                why = stop.reason if stop else f"it had no answer after {self.steps} steps"
                verdict = Verdict("retry", why, end.episode.reward if end.episode else 0)
            else:
                verdict = await self._evaluate(end, ctx)
        passed = verdict.decision == "continue"
        await ctx.emit(Tried(number, passed, verdict.score, verdict.feedback, end.answer))
        if passed:
            return end
        cause = "trial_step_limit" if not stop and end.answer is None else "trials_failed"
        cause = stop.cause if stop and stop.cause == "episode_lost" else cause
        return await self._learn(state.set(_TRIAL, None), _Failure(end, verdict), ctx, cause)

    def _begin(self, state: State, ctx: RunContext) -> State:
        failures = state.get(_FAILURES)
        start = replace(state, steps=0, receipts=()).set(_FAILURES, ())
        if failures and (effects := subtasks.effects(state)):
            start = start.note(effects)
        if failures and self.lessons:
            last, room = failures[-1], 2 * state.model_info.room
            shown = ctx.adapter(state).shows_failed_answer and last.end.answer
            given = f"Your last answer was:\n{ends(shown, room)}\n" if shown else ""
            start = start.hint(f"{given}That try failed: {ends(last.verdict.feedback, room)}")
        return start.learn([lesson for failure in failures for lesson in failure.lessons][-3:])

    async def _evaluate(self, state: State, ctx: RunContext) -> Verdict:
        judges = {one.name: one.judge for one in ctx.guards if isinstance(one, JudgeGuard)}
        evaluator = self.evaluator or (
            None if judges.keys() & {"check", "reward"} else _IS_IT_RIGHT
        )
        usual = 0.5 if isinstance(evaluator, Value) else 1
        [verdict] = await _judge_of(evaluator)([state], ctx) if evaluator else [Verdict()]
        if evaluator and verdict.score < (usual if self.enough is None else self.enough):
            feedback = verdict.feedback or "The answer is not good enough."
            return Verdict("retry", feedback, verdict.score)
        [checked] = await judges["check"]([state], ctx) if "check" in judges else [Verdict()]
        return checked if checked.decision == "retry" else Verdict(score=verdict.score)

    async def _learn(self, state: State, last: _Failure, ctx: RunContext, cause: str) -> State:
        earlier = state.get(_FAILURES)
        scores = [failure.verdict.score for failure in (*earlier, last)]
        since_best = len(scores) - 1 - scores.index(max(scores))
        with preserve_state(_best(state.set(_FAILURES, (*earlier, last)))):
            if len(scores) == self.trials or since_best >= self.patience:
                early = ", and its patience ran out" * (len(scores) < self.trials)
                reason = f"no trial of {len(scores)} passed{early}: {last.verdict.feedback}"
                raise StopRun("stuck", reason, cause=cause, wrap_up=True)
            if self.lessons:
                lessons = await reflect(last.end, last.verdict.feedback, ctx, self.reflector)
                last = replace(last, lessons=tuple(lessons))
        return state.set(_FAILURES, (*earlier, last))


def _best(state: State) -> State:
    """One with an answer before one without, and the earlier of two that score the same."""
    best = max(
        state.get(_FAILURES), key=lambda one: (one.verdict.score, one.end.answer is not None)
    )
    return subtasks.inherit_receipts(best.end, state)


def _judge_of(evaluator: Evaluator) -> Judge:
    match evaluator:
        case Value():
            return by_value(evaluator, summarize)
        case UnitTests():
            return by_tests(evaluator)
    return callbacks.evaluator(evaluator)
