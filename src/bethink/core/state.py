"""State, and the two shapes of code that work on it: a Step changes it, a Judge rates it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, get_args

from bethink.core.episode import Episode, episode_in
from bethink.core.messages import Call, History, Json, Message
from bethink.core.model import Example, ModelInfo
from bethink.core.text import shorten
from bethink.core.tool import Effect, Observation

Ruling = Literal["continue", "retry", "escalate", "stop"]

Outcome = Literal["made", "skipped", "repeat"]
"""A call that is "skipped" did nothing: it was invalid or refused, or raised `ToolError`. A
"repeat" was answered with the result of an earlier call."""

ELSEWHERE = -1
"""The step of a call that another part of the run made, such as another item of a plan."""


@dataclass(frozen=True)
class Receipt:
    """A call and what came of it."""

    call: Call
    observation: Observation
    effect: Effect
    step: int
    outcome: Outcome = "made"

    def brief(self, length: int) -> str:
        call = shorten(str(self.call), length // 2)
        return f"{call} → {shorten(self.observation.text, length - len(call))}"


@dataclass(frozen=True)
class Item:
    """A part of a plan."""

    text: str
    needs: tuple[int, ...] = ()
    """The places, from 0, of the items that it waits for."""
    work: "State | None" = None
    """Of one that is under way."""
    outcome: str | None = None
    broke: bool = False
    """Its outcome says why the plan cannot go on as it is."""


@dataclass(frozen=True)
class PlanState:
    items: tuple[Item, ...]
    replans: int = 0
    agreed: bool = True
    reported: bool = False
    """The outcomes have been put in the history."""


@dataclass(frozen=True)
class Trial:
    """One that failed."""

    end: "State"
    verdict: "Verdict"
    lessons: tuple[str, ...] = ()


@dataclass(frozen=True)
class State:
    task: str
    history: History = field(default_factory=History, repr=False)
    world: Mapping[str, Json] = field(default_factory=dict, repr=False)
    receipts: tuple[Receipt, ...] = field(default=(), repr=False)
    """Of every call made for this task, in order."""
    model_info: ModelInfo = field(default_factory=ModelInfo, repr=False)
    """Of the model that this state is talking to."""
    steps: int = 0
    tokens: int = 0
    """In the model's window at the end of its last reply."""
    retries: Mapping[str, int] = field(default_factory=dict, repr=False)
    """By guard, how many times in a row it has sent the work back."""
    thought: str = ""
    """The latest."""
    answer: str | None = None
    rejected: str | None = field(default=None, repr=False)
    """The answer that a judge has just sent back."""
    held: tuple[Call, ...] = ()
    """What it does next, if it is chosen. Until then these calls have no observations."""
    thoughts: tuple[str, ...] = ()
    """Those on the way to it, in a tree of thoughts."""
    plan: PlanState | None = field(default=None, repr=False)
    trials: tuple[Trial, ...] = field(default=(), repr=False)
    trying: "State | None" = field(default=None, repr=False)
    """The trial that is under way."""
    lessons: tuple[str, ...] = ()
    """All that the model has been told."""
    examples: tuple[Example, ...] = field(default=(), repr=False)
    """Recalled from memory."""
    steered: int = field(default=0, repr=False)
    """How many of the run's changes of model or thought it has taken up."""

    @property
    def at_rest(self) -> bool:
        """It has an answer, or can go no further without acting on the real world."""
        return self.answer is not None or bool(self.held)

    @property
    def episode(self) -> Episode | None:
        return episode_in(self.world)

    @property
    def latest(self) -> tuple[Receipt, ...]:
        """The receipts of the last step."""
        latest = takewhile(lambda receipt: receipt.step == self.steps, reversed(self.receipts))
        return tuple(latest)[::-1]

    def add(self, *messages: Message) -> "State":
        return replace(self, history=self.history.add(*messages))

    def note(self, text: str) -> "State":
        """Tell the model something."""
        return self.add(Message("note", text))

    def hint(self, text: str) -> "State":
        return self.add(Message("note", text, hint=True))

    def learn(self, lessons: Iterable[str]) -> "State":
        if not (new := [one for one in dict.fromkeys(lessons) if one not in self.lessons]):
            return self
        told = self.hint("\n- ".join(["Lessons from earlier tries:", *new]))
        return replace(told, lessons=(*self.lessons, *new))


@dataclass(frozen=True)
class Verdict:
    """What a judge makes of a state. The model is told the feedback, whatever the decision."""

    decision: Ruling = "continue"
    feedback: str = ""
    score: float = 1.0

    def __post_init__(self) -> None:
        if self.decision not in get_args(Ruling):
            raise ValueError(f"a decision is one of {get_args(Ruling)}, not {self.decision!r}")


@dataclass(frozen=True)
class Opinion(Verdict):
    """A model's verdict, which a search may prove right or wrong."""

    prompt: str = ""
    """The digest of what it was asked, if that was about this state alone."""
    best: str = ""
    worst: str = ""


def changes_in(
    before: Mapping[str, Json], after: Mapping[str, Json]
) -> tuple[dict[str, Json], tuple[str, ...]]:
    """What was set in the world, and the keys that were removed."""
    changes = {k: v for k, v in after.items() if k not in before or before[k] != v}
    return changes, tuple(key for key in before if key not in after)


Step = Callable[[State], Awaitable[State]]
Judge = Callable[[Sequence[State]], Awaitable[Sequence[Verdict]]]
