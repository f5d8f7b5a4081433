"""What happens in a run. The journal is a list of these, and all else is read from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from bethink.core.grades import Evaluating, Graded
from bethink.core.memory import Remembered
from bethink.core.messages import Call, Json, Message
from bethink.core.model import ModelInfo, Usage
from bethink.core.provenance import Origin
from bethink.core.state import Outcome, Verdict
from bethink.core.tool import Effect, Observation

Status = Literal["done", "stuck", "budget", "waiting", "in_doubt", "failed"]
Cause = Literal[
    "approval",
    "callback_error",
    "cancelled",
    "context_overflow",
    "cost_limit",
    "denied",
    "empty_reply",
    "environment_error",
    "episode_lost",
    "escalation",
    "interrupted",
    "judge_stopped",
    "loop",
    "lost_reply",
    "model_error",
    "plan_failed",
    "plan_review",
    "question",
    "rejected",
    "request_refused",
    "search_failed",
    "specialist_error",
    "step_limit",
    "stopped",
    "superseded",
    "time_limit",
    "token_limit",
    "trial_step_limit",
    "trials_failed",
]
MODEL_FAILURES = ("model_error", "request_refused")
Fate = Literal["open", "pruned", "merged", "chosen"]


@dataclass(frozen=True)
class Link:
    """A history, as what it adds to one that the journal already holds."""

    parent: str
    added: tuple[Message | str, ...]
    """A message that an earlier event holds is given by its digest."""


@dataclass(frozen=True)
class Claim:
    """Something in an answer that can be looked for in the observations."""

    kind: Literal[
        "quote", "url", "citation", "name", "id", "number", "phrase", "namesake", "action"
    ]
    text: str
    steps: tuple[int, ...] = ()
    """Whose observations hold it. Step 0 is the task and the conversation before it."""
    note: str = ""

    def __str__(self) -> str:
        return self.note or f"the {self.kind} {self.text!r} is in no observation"


@dataclass(frozen=True)
class Started:
    """The first event of every run."""

    task: str
    model: str
    strategy: str
    model_info: ModelInfo
    max_steps: int
    after: tuple[str, int] | None = None
    """The run whose conversation this one continues, and how many entries it had by then."""
    forked_from: str | None = None
    already_done: tuple[Call, ...] = ()
    """The external calls that the run it was forked from went on to make."""
    metadata: dict[str, Json] = field(default_factory=dict)
    parent: str | None = None
    """The run that has this one's agent for a tool."""
    world: dict[str, Json] = field(default_factory=dict)
    """What it was given, over any that it takes from the run before."""
    conversation: str = ""
    """The id of the conversation's first run, in its later turns, forks and specialists."""
    history: tuple[Message, ...] = ()
    """Messages that come just before the task: the user's `history`, or a note on the last turn."""
    message: Message | None = None
    """The task with its attachments, if it has any."""


@dataclass(frozen=True)
class Resumed:
    metadata: dict[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Restarted:
    """The code had changed shape, so the strategy starts again from what has been observed."""


@dataclass(frozen=True)
class Steered:
    """From this step on the run has another model, or starts from a given thought."""

    model: str
    model_info: ModelInfo
    thought: str | None = None


@dataclass(frozen=True)
class Opened:
    """An episode has begun: what is first seen, and the world."""

    observation: Observation
    world: dict[str, Json]


@dataclass(frozen=True)
class Replied:
    """A model has replied."""

    prompt: Link
    replies: tuple[Message, ...]
    usage: Usage
    seconds: float
    native: bool
    step: bool
    """False for a call on the side, such as a critic's."""
    odds: dict[str, float] = field(default_factory=dict)
    """Of a judge's labels, from a model that can tell."""
    model: str = ""
    """The fallback that replied, if the agent's first model did not."""
    added: Message | str | None = None
    """What was appended to the system message as it was sent, or the digest of an earlier one."""


@dataclass(frozen=True)
class Overflowed:
    message: str
    window: int | None


@dataclass(frozen=True)
class Thought:
    """The model's reasoning in a step."""

    text: str


@dataclass(frozen=True)
class Called:
    """The intent to call a tool. For an external one it is on disk before the call starts."""

    call: Call
    effect: Effect
    identity: str = ""
    """A digest of the validated arguments, which is equal for calls that differ only in form."""
    nested: bool = False
    """It has no effect of its own: it makes calls that are journaled themselves."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """Of an external call: where each value came from, by its path, such as `items.0.price`."""


@dataclass(frozen=True)
class Observed:
    """A tool call has its result."""

    call: Call
    observation: Observation
    world: dict[str, Json] = field(default_factory=dict)
    """What the call set in the world."""
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    """Of agents that ran inside the tool."""
    steps: int = 0
    removed: tuple[str, ...] = ()
    """The keys that the call took out of the world."""
    outcome: Outcome = "made"
    raised: bool = False
    """The tool timed out, or raised something other than `ToolError`."""
    session: str | None = None
    """The connection that it ran on, for a tool that has state there."""
    lost_sessions: tuple[str, ...] = ()
    """The sessions whose loss its observation reports."""
    origin: Origin = "tool"
    """Of its observation's text."""

    @property
    def message(self) -> Message:
        seen = self.observation
        return Message("tool", seen.text, (), self.call.id, images=seen.images, error=seen.error)


@dataclass(frozen=True)
class Paused:
    """An agent inside a tool has stopped where it can go on from, having spent this much more."""

    usage: Usage
    steps: int


@dataclass(frozen=True)
class Judged:
    """By the user's own code, which may look at the real world and so is not run again."""

    verdict: Verdict


@dataclass(frozen=True)
class Recorded:
    """The result of a function that a strategy or a guard called through `RunContext.record`."""

    name: str
    value: Json = None


@dataclass(frozen=True)
class Guarded:
    """A guard stepped in."""

    guard: str
    text: str


@dataclass(frozen=True)
class Node:
    """A node of a search. A later event with the same `search` and `id` replaces it."""

    search: str
    id: str
    """Such as "2.1", a child of "2". The root's is empty, and it is open until the search ends."""
    text: str
    score: float | None = None
    fate: Fate = "open"


@dataclass(frozen=True)
class Rating:
    """What came of a state that a model rated."""

    prompt: str
    """The digest of what the model was asked."""
    best: str
    worst: str
    """Of its labels."""
    outcome: Literal["solved", "dead_end", "on_the_way", "given"]
    """The last two are only as good as the answer that the search gave."""


@dataclass(frozen=True)
class Searched:
    """A search has ended, and its judge can be taught from it."""

    ratings: tuple[Rating, ...]


@dataclass(frozen=True)
class Committed:
    """Calls that were held are now to be made. It begins a step, which has no reply of its own."""

    calls: tuple[Call, ...]


@dataclass(frozen=True)
class Planned:
    """The plan as it now stands, with the outcomes so far."""

    text: str


@dataclass(frozen=True)
class Tried:
    """A trial has ended."""

    number: int
    passed: bool
    score: float
    feedback: str = ""
    answer: str | None = None


@dataclass(frozen=True)
class Learned:
    """A lesson from a failed trial, branch or run."""

    text: str


@dataclass(frozen=True)
class Recalled:
    """What a memory gave to the run as it began."""

    memory: str
    entries: tuple[Remembered, ...]


@dataclass(frozen=True)
class Halted:
    """Stands where an effect was refused or failed, so that a replay stops there too."""

    status: Status
    reason: str
    cause: Cause | str = ""


@dataclass(frozen=True)
class Question:
    """Something that only a person can decide."""

    kind: Literal["approval", "in_doubt", "escalation", "plan", "question"]
    text: str
    call: Call | None = None
    id: str = ""
    """Set on `Result.question`. It tells this question from the run's others."""
    lost_sessions: tuple[str, ...] = ()
    """The sessions whose loss its text reports."""
    defaults: dict[str, Json] = field(default_factory=dict)
    """Of the arguments that its call leaves out."""


@dataclass(frozen=True)
class Decision:
    """A person's answer to a `Question`."""

    kind: Literal["approve", "deny", "happened", "not_happened", "answer", "lapse"]
    """A "lapse" is written by bethink, when a run is cancelled or followed up while it waits."""
    text: str = ""
    args: dict[str, Json] | None = None

    @property
    def is_refusal(self) -> bool:
        return self.kind in ("deny", "lapse")

    @classmethod
    def approve(cls, note: str = "") -> "Decision":
        """Let the call run, or let an escalated run go on. The model is told the note."""
        return cls("approve", note)

    @classmethod
    def edit(cls, args: dict[str, Json]) -> "Decision":
        """Let the call run, with these arguments changed. For a plan, give `{"plan": text}`."""
        return cls("approve", args=args)

    @classmethod
    def deny(cls, reason: str = "") -> "Decision":
        """Refuse what was asked."""
        return cls("deny", reason)

    @classmethod
    def answer(cls, text: str) -> "Decision":
        """The reply to a question that the model asked with `ask_user`."""
        return cls("answer", text)

    @classmethod
    def happened(cls, result: str = "") -> "Decision":
        """The call in doubt did take effect. The model is told `result`."""
        return cls("happened", result)

    @classmethod
    def not_happened(cls) -> "Decision":
        """The call in doubt took no effect, and may be run now."""
        return cls("not_happened")


@dataclass(frozen=True)
class Ended:
    """A run that ended as anything but `done` may be resumed, and then ends again."""

    status: Status
    answer: str | None = None
    reason: str = ""
    unresolved: str = ""
    history: Link | None = None
    claims: tuple[Claim, ...] = ()
    world: dict[str, Json] = field(default_factory=dict)
    tools: tuple[Json, ...] = ()
    """The definitions of those that the model was offered."""
    answer_schema: Json = None
    cause: Cause | str = ""
    superseded: bool = False
    """Another message has followed it, so it is never resumed."""


Event = (
    Started
    | Resumed
    | Restarted
    | Steered
    | Opened
    | Replied
    | Overflowed
    | Thought
    | Called
    | Observed
    | Paused
    | Judged
    | Recorded
    | Guarded
    | Node
    | Searched
    | Committed
    | Planned
    | Tried
    | Learned
    | Recalled
    | Halted
    | Question
    | Decision
    | Ended
    | Evaluating
    | Graded
)


def worlds_in(events: Iterable[Event]) -> list[dict[str, Json]]:
    """All that was given to a run as its world or set there, in any trial or branch."""
    return [one.world for one in events if isinstance(one, Started | Opened | Observed | Ended)]


@dataclass(frozen=True)
class Delta:
    """A piece of a reply that is being written. It is streamed, and not journaled.

    "withdrawn" takes back the answer so far: it led to a call after all, or was sent back.
    """

    kind: Literal["thought", "answer", "withdrawn"]
    text: str


@dataclass(frozen=True)
class Nested:
    """An event of a specialist's run, in its caller's stream."""

    run: str
    name: str
    event: Event


@dataclass(frozen=True)
class Entry:
    """An event as the journal keeps it."""

    event: Event
    at: float
    path: str = ""
    """Where in the strategy's structure it happened. Empty for a run's start and end."""
    digest: str = ""
    """Of the request that the event answers."""
