"""The state of a run's work, which strategies and guards pass along and never change in place."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import takewhile
from typing import Any, Generic, Literal, TypeVar, get_args

from bethink.core.episode import Episode, episode_in
from bethink.core.messages import Call, History, Json, Message, digest
from bethink.core.model import ModelInfo
from bethink.core.text import shorten
from bethink.core.tool import Effect, Observation

T = TypeVar("T")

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

    @property
    def took_effect(self) -> bool:
        """It is an external call that was made. One that failed may have taken effect too."""
        return self.effect == "external" and self.outcome == "made"

    def brief(self, length: int) -> str:
        call = shorten(str(self.call), length // 2)
        return f"{call} → {shorten(self.observation.text, length - len(call))}"


@dataclass(frozen=True, eq=False)
class Slot(Generic[T]):
    """A place in a `State` for the data of one strategy or guard.

    State is rebuilt on a resume and never stored, so the data may be any immutable value.

    Args:
        key: Gives something equal for values that a search may treat as the same.
        summary: The value as text, which compaction keeps under the slot's name.
        describe: The value for a model that judges the state, given the length of one line.
        inherit: A subtask, such as an item of a plan, starts with the value and hands it back.
    """

    name: str
    default: T
    _: KW_ONLY
    key: Callable[[T], Hashable] | None = None
    summary: Callable[[T], str] | None = None
    describe: Callable[[T, int], str] | None = None
    inherit: bool = False


@dataclass(frozen=True)
class State:
    """A run between two steps. It is immutable: each method returns a new one."""

    task: str
    history: History = field(default_factory=History, repr=False)
    world: Mapping[str, Json] = field(default_factory=dict, repr=False)
    receipts: tuple[Receipt, ...] = field(default=(), repr=False)
    """One for each call of this task, in order."""
    model_info: ModelInfo = field(default_factory=ModelInfo, repr=False)
    steps: int = 0
    tokens: int = 0
    """In the model's window at the end of its last reply."""
    thought: str = ""
    """The latest one."""
    answer: str | None = None
    rejected: str | None = field(default=None, repr=False)
    """The answer that a judge has just sent back."""
    held: tuple[Call, ...] = ()
    """Calls that speculative work has deferred. They are made if this state is chosen."""
    thoughts: tuple[str, ...] = ()
    """The path to this state, in a tree of thoughts."""
    lessons: tuple[str, ...] = ()
    """All that the model has been told."""
    slots: Mapping[Slot[Any], Any] = field(default_factory=dict, repr=False)

    def get(self, slot: Slot[T]) -> T:
        value: T = self.slots.get(slot, slot.default)
        return value

    def set(self, slot: Slot[T], value: T) -> "State":
        others = {one: held for one, held in self.slots.items() if one is not slot}
        return replace(self, slots=others if value == slot.default else others | {slot: value})

    def replace(self, **changes: Any) -> "State":
        return replace(self, **changes)

    @property
    def summaries(self) -> dict[str, str]:
        """Of the slots that have one, by name."""
        return {s.name: s.summary(value) for s, value in self.slots.items() if s.summary}

    @property
    def key(self) -> Hashable:
        """Equal for states that did and saw the same, in any order and however it was worded."""
        seen = Counter((receipt.call.key, receipt.observation.text) for receipt in self.receipts)
        said = [text and text.rstrip(" .") for text in (self.answer, self.rejected)]
        held = [call.key for call in self.held]
        rest = digest(self.steps, dict(self.world), said, held, self.thoughts)
        own = frozenset((slot, slot.key(value)) for slot, value in self.slots.items() if slot.key)
        return frozenset(seen.items()), own, rest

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
        """Add a message from the program to the model."""
        return self.add(Message("note", text))

    def hint(self, text: str) -> "State":
        """Add a note that is left out of training data."""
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
