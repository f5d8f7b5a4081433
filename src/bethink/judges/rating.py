"""A model as the judge of a search: it values each state, or votes among them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from statistics import fmean

from bethink.context import RunContext
from bethink.core import checks
from bethink.core.errors import ContextOverflowError, SetupError
from bethink.core.messages import History, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import Opinion, State, Verdict
from bethink.core.text import ends
from bethink.judges import Judge, each
from bethink.judges.summary import with_task
from bethink.models.replies.labels import verdict_in

Describe = Callable[[State], str]

_UNKNOWN = 0.5


@dataclass(frozen=True)
class Value:
    """A model rates each state by itself.

    Args:
        question: What it is asked.
        labels: What it may answer, each with its worth; or a scale, such as `range(1, 11)`.
        examples: States, each with a reply whose last label is the verdict. With these the
            judge is shown a state alone, as they are, and not the task.
        samples: How many ratings are averaged.
        model: By default the agent's.
    """

    question: str = "Will this work lead to a right and complete answer to the task?"
    _: KW_ONLY
    labels: Mapping[str, float] | range = field(
        default_factory=lambda: {"sure": 1.0, "likely": 0.5, "impossible": 0.0}
    )
    examples: Mapping[str, str] = field(default_factory=dict)
    samples: checks.Few = 1
    model: str | Model | None = None

    def __post_init__(self) -> None:
        checks.validate_fields(self)
        _scores(self.labels)


@dataclass(frozen=True)
class Vote:
    """A model picks the best of the states, `votes` times. Each scores its share of the votes."""

    question: str = "Which is the most promising way to do the task?"
    _: KW_ONLY
    votes: checks.Few = 5
    model: str | Model | None = None

    def __post_init__(self) -> None:
        checks.validate_fields(self)


def by_value(value: Value, describe: Describe) -> Judge:
    scores = _scores(value.labels)
    opening = History().add(Message("system", value.question))
    for case, reply in value.examples.items():
        opening = opening.add(Message("user", case), Message("assistant", reply))
    looks_ahead = not scores.keys() >= set(value.examples.values())
    text_format = (
        TextFormat(brief=True, ends_in=tuple(scores)) if looks_ahead else TextFormat(tuple(scores))
    )
    best, worst = (pick(scores, key=scores.__getitem__) for pick in (max, min))

    async def rate(state: State, ctx: RunContext) -> Verdict:
        case = describe(state) if value.examples else with_task(state, describe(state))
        request = Request(opening.add(Message("user", case)), text_format=text_format)
        odds, why = await _poll(ctx, request, list(scores), value.samples, value.model)
        score = sum(scores[label] * odds[label] for label in odds) if odds else _UNKNOWN
        feedback = f"Asked {value.question!r}, a judge said: {why}"
        return Opinion("continue", feedback, score, request.history.digest, best, worst)

    return each(rate)


def by_vote(vote: Vote, describe: Describe) -> Judge:
    async def judge(states: Sequence[State], ctx: RunContext) -> list[Verdict]:
        if len(states) == 1:
            return [Opinion()]
        numbers = [str(number) for number in range(1, len(states) + 1)]
        room = 2 * (states[0].model_info.window or 32_000) // (len(states) + 1)
        texts = (ends(describe(state), room) for state in states)
        choices = "\n\n".join(f"Choice {n}:\n{t}" for n, t in zip(numbers, texts, strict=True))
        history = History().add(
            Message("system", vote.question), Message("user", with_task(states[0], choices))
        )
        odds, _ = await _poll(
            ctx,
            Request(history, text_format=TextFormat(tuple(numbers))),
            numbers,
            vote.votes,
            vote.model,
        )
        return [Opinion(score=odds.get(n, 0) if odds else _UNKNOWN) for n in numbers]

    return judge


async def _poll(
    ctx: RunContext, request: Request, labels: Sequence[str], count: int, model: str | Model | None
) -> tuple[dict[str, float], str]:
    """Each label's share of the replies that name one, and the first reply."""
    try:
        polls = [lambda branch: branch.complete(request, model=model)] * count
        polled = await ctx.parallel(polls, speculative=True)
    except ContextOverflowError:
        await ctx.notify("judge", "a state does not fit the judge's window, so is not rated")
        return {}, ""
    said = (one.odds or Counter(verdict_in(one.text, labels)) for one in polled)
    if not (ballots := [ballot for ballot in said if ballot]):
        await ctx.notify("judge", "the judge's reply names no label, so it counts for nothing")
        return {}, ""
    odds = {label: fmean(ballot.get(label, 0) for ballot in ballots) for label in labels}
    return odds, ends(polled[0].text, 1000)


def _scores(labels: Mapping[str, float] | range) -> dict[str, float]:
    """From 0 for the worst to 1 for the best."""
    if len(labels) > 101:
        raise SetupError(f"a judge can have 101 labels at most, not {len(labels):,}")
    worths = {str(n): n for n in labels} if isinstance(labels, range) else labels
    are_sound = all(
        isinstance(k, str) and k and isinstance(v, int | float) and math.isfinite(v)
        for k, v in worths.items()
    )
    if not are_sound or len(set(worths.values())) < 2:
        raise SetupError(f"labels must be words with at least two different worths: {labels!r:.80}")
    least, most = min(worths.values()), max(worths.values())
    return {label: (worth - least) / (most - least) for label, worth in worths.items()}
