"""Helpers over a run's steps, for graders and diagnosis."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from bethink.core.events import Tried
from bethink.core.state import Receipt
from bethink.judges.grounding import is_miss
from bethink.runtime.result import Result, Turn, begins_step


def receipts(steps: Sequence[Turn]) -> list[Receipt]:
    """A result does not say what effect a call had, so each is given as a read."""
    return [
        Receipt(call, observation, "read", step.number)
        for step in steps
        for call, observation in chain(
            ((inner.call, inner.observation) for inner in step.inner),
            zip(step.calls, step.observations, strict=True),
        )
    ]


def trials(result: Result) -> list[list[Turn]]:
    """The steps of each trial. A run without trials counts as one."""
    groups, steps = [list[Turn]()], iter(result.steps)
    for event in result.trace:
        if begins_step(event):
            groups[-1].append(next(steps))
        elif isinstance(event, Tried):
            groups.append([])
    groups[-1] += steps
    return [group for group in groups if group] or [[]]


def repeats(made: Sequence[Receipt]) -> Iterator[tuple[Receipt, int]]:
    """Each call that repeated an earlier call and result, with that earlier step's number."""
    first: dict[tuple[str, str], int] = {}
    for one in made:
        if (key := (one.call.key, one.observation.text)) in first:
            yield one, first[key]
        first.setdefault(key, one.step)


def unrecovered(made: Sequence[Receipt]) -> list[Receipt]:
    """The calls that failed or found nothing, and after which none succeeded."""
    last_good = max((one.step for one in made if not is_miss(one.observation)), default=0)
    return [one for one in made if is_miss(one.observation) and one.step >= last_good]


def results_by_trial(result: Result) -> list[Result]:
    """The result that it would have had after each trial but the last."""
    tried = [event for event in result.trace if isinstance(event, Tried)]
    results, groups = [], trials(result)
    for count in range(1, len(tried)):
        best = max(tried[:count], key=lambda trial: (trial.score, trial.answer is not None))
        reward = None if result.reward is None else best.score
        steps = [step for group in groups[:count] for step in group]
        stopped = replace(result, status="stuck", steps=steps, trace=())
        results.append(replace(stopped, answer=best.answer, reward=reward))
    return results
