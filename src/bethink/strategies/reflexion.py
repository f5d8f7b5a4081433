"""Reflexion (Shinn et al., 2023): try, be evaluated, write down why it failed, and try again."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Tried
from bethink.core.model import Model
from bethink.core.state import Judge, State, Step, Trial, Verdict
from bethink.core.text import ends
from bethink.judges import own
from bethink.judges.account import account
from bethink.judges.rating import Value, by_value
from bethink.judges.unit_tests import UnitTests, by_tests
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun, preserve_state
from bethink.strategies import parts
from bethink.strategies.lessons import reflect
from bethink.strategies.turn import StrategyConfig, until_answered

if TYPE_CHECKING:
    from bethink.strategies import Strategy

Evaluator = Value | UnitTests | Callable[[State], own.Mark | Awaitable[own.Mark]]

_IS_IT_RIGHT = Value("Is the answer right and complete?", labels={"right": 1, "wrong": 0})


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

    inner: "Strategy" = "react"
    _: KW_ONLY
    evaluator: Evaluator | None = None
    reflector: str | Model | None = None
    trials: int = 3
    patience: int = 3
    steps: int = 30
    enough: float | None = None
    lessons: bool = True

    def __post_init__(self) -> None:
        checks.few(trials=self.trials)
        checks.positive(int, patience=self.patience, steps=self.steps)
        checks.must_be(int | float | None, "a number", enough=self.enough)
        checks.must_be(bool, "True or False", lessons=self.lessons)
        given = self.evaluator
        if isinstance(given, type) or not isinstance(given, Value | UnitTests | Callable | None):
            kinds = "a Value(), UnitTests() or a function"
            raise SetupError(f"an evaluator is {kinds}, not {given!r:.80}")


def reflexion(
    settings: Reflexion, kit: StrategyConfig, inner: Callable[[StrategyConfig], Step]
) -> Step:
    """One turn is one trial, as far as it can go. Each begins with the world as the first did."""
    is_code = isinstance(settings.evaluator, UnitTests)
    work, evaluate = inner(replace(kit.without("check"), code=is_code)), _evaluation(settings, kit)

    async def turn(state: State) -> State:
        run, number = current(), len(state.trials) + 1
        start = parts.inherit_receipts(state.trying or _begun(state, settings), state)
        with run.within(run.next_path(), draw=run.draw * settings.trials + number - 1):
            go = work if state.held else until_answered(work, last=settings.steps)
            end, halt = await parts.attempt(go, start)
        state = replace(
            parts.merge_receipts(state, start, end), steps=state.steps + 1, held=end.held
        )
        with preserve_state(_best(state) if state.trials else end):
            if halt and not halt.is_dead_end:
                halt.state = None
                raise halt
            if not halt and end.answer is None and (end.held or end.steps < settings.steps):
                return replace(state, trying=end)
            why = halt.reason if halt else f"it had no answer after {settings.steps} steps"
            has_ended = not halt and end.answer is not None
            reward = end.episode.reward if end.episode else 0
            verdict = await evaluate(end) if has_ended else Verdict("retry", why, reward)
        passed = verdict.decision == "continue"
        await run.mark(Tried(number, passed, verdict.score, verdict.feedback, end.answer))
        if passed:
            return end
        return await _learn(replace(state, trying=None), Trial(end, verdict), settings, kit)

    return turn


async def _learn(state: State, trial: Trial, settings: Reflexion, kit: StrategyConfig) -> State:
    state = replace(state, trials=(*state.trials, trial))
    scores = [trial.verdict.score for trial in state.trials]
    since_best = len(scores) - 1 - scores.index(max(scores))
    with preserve_state(_best(state)):
        if len(scores) == settings.trials or since_best >= settings.patience:
            early = ", and its patience ran out" * (len(scores) < settings.trials)
            reason = f"no trial of {len(scores)} passed{early}: {trial.verdict.feedback}"
            raise StopRun("stuck", reason, may_wrap_up=True)
        if not settings.lessons:
            return state
        reflector = kit.speaker_for(settings.reflector)
        lesson = await reflect(trial.end, trial.verdict.feedback, reflector)
    return replace(state, trials=(*state.trials[:-1], replace(trial, lessons=tuple(lesson))))


def _begun(state: State, settings: Reflexion) -> State:
    start = replace(state, steps=0, receipts=(), trials=())
    if state.trials and (effects := parts.effects(state)):
        start = start.note(effects)
    if state.trials and settings.lessons:
        last, room = state.trials[-1], 2 * state.model_info.room
        shown = (
            "" if state.model_info.needs_guidance else last.end.answer
        )  # a small model would copy it
        given = f"Your last answer was:\n{ends(shown, room)}\n" if shown else ""
        start = start.hint(f"{given}That try failed: {ends(last.verdict.feedback, room)}")
    return start.learn([lesson for trial in state.trials for lesson in trial.lessons][-3:])


def _best(state: State) -> State:
    """One with an answer before one without, and the earlier of two that score the same."""
    best = max(state.trials, key=lambda trial: (trial.verdict.score, trial.end.answer is not None))
    return parts.inherit_receipts(best.end, state)


def _evaluation(settings: Reflexion, kit: StrategyConfig) -> Callable[[State], Awaitable[Verdict]]:
    is_judged = "check" in kit.judges or "reward" in kit.judges
    evaluator = settings.evaluator or (None if is_judged else _IS_IT_RIGHT)
    usual = 0.5 if isinstance(evaluator, Value) else 1
    enough = usual if settings.enough is None else settings.enough
    judge = evaluator and _judge_of(evaluator, kit)

    async def evaluate(state: State) -> Verdict:
        [verdict] = await judge([state]) if judge else [Verdict()]
        if judge and verdict.score < enough:
            feedback = verdict.feedback or "The answer is not good enough."
            return Verdict("retry", feedback, verdict.score)
        [checked] = await kit.judges["check"]([state]) if "check" in kit.judges else [Verdict()]
        return checked if checked.decision == "retry" else Verdict(score=verdict.score)

    return evaluate


def _judge_of(evaluator: Evaluator, kit: StrategyConfig) -> Judge:
    match evaluator:
        case Value():
            return by_value(evaluator, account, kit.speaker_for(evaluator.model))
        case UnitTests():
            return by_tests(evaluator, kit.speaker_for(evaluator.model))
    return own.evaluator(evaluator)
