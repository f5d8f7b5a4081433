"""What a strategy asks for, what a model is sent, and what comes back."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal, Protocol, runtime_checkable

from bethink.core.messages import Call, History, Json, Message, digest
from bethink.core.tool import Tool

Piece = Literal["start", "reasoning", "text"]
DeltaCallback = Callable[[Piece, str], None]
"""Given each piece of a reply as it is written."""


@dataclass(frozen=True)
class Usage:
    """Tokens, model calls and the estimated cost in dollars."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that was not evaluated again."""
    model_calls: int = 0
    cost: float | None = None
    """In dollars, where the model's price is known."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that was put in the cache, where that has a price of its own."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.model_calls + other.model_calls,
            sum(costs) if costs else None,
            self.cache_write_tokens + other.cache_write_tokens,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        """What it has beyond the other, which is never less than nothing."""
        theirs = vars(other)
        return Usage(**{k: v and max(v - (theirs[k] or 0), 0) for k, v in vars(self).items()})


def counted(input: Json, output: Json, cached: Json = 0, written: Json = 0) -> Usage:
    """Of one call, from a server's counts, any of which may be null."""
    return Usage(int(input or 0), int(output or 0), int(cached or 0), 1, None, int(written or 0))


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model without asking it anything."""

    native: bool | None = None
    """Whether it has native tool calls. None if only trying will tell."""
    grammar: bool = False
    """It can be held to a `ReplyConstraint`."""
    window: int | None = None
    price: Price | None = None
    """The most that its tokens can cost."""
    reply: int | None = None
    """The most tokens that the user allows a reply."""
    taught_on: int | None = None
    """Of a model that `train` made: how many characters an observation could have."""

    @property
    def needs_guidance(self) -> bool:
        """A model with no tool calls of its own is a small one, which needs leading."""
        return self.grammar and not self.native

    @property
    def fine_tuned(self) -> bool:
        """It knows its work, and is shown no rules, examples or reminders."""
        return self.taught_on is not None

    @property
    def room(self) -> int:
        """How many characters of an observation it reads well."""
        return min(
            self.taught_on or (560 if self.needs_guidance else 4000), (self.window or 8000) // 2
        )


@dataclass(frozen=True)
class ReplyConstraint:
    """What a reply may hold. A model that decodes under a grammar can write nothing else."""

    thought: bool | None = None
    """Required, forbidden, or left to the model."""
    tools: tuple[Tool, ...] = ()
    """May be called with any valid arguments."""
    calls: tuple[str, ...] = ()
    """May be made exactly as they are written here."""
    answer: bool = True
    answers: tuple[str, ...] = ()
    """The only ones that may be given, if there are any."""
    schema: Json = None
    """Of an answer that must be JSON."""


@dataclass(frozen=True)
class TextFormat:
    """A reply that is only text, with no thought, call or answer marked in it."""

    labels: tuple[str, ...] = ()
    """It comes to one of these."""
    items: int = 0
    """It is a numbered list of at most so many."""
    opening: str = ""
    """Under a grammar it, or each of its items, begins with this."""
    brief: bool = False
    """It is a few sentences."""
    code: bool = False
    """It is one block of code, which only tests will read."""
    ends_in: tuple[str, ...] = ()
    """It looks ahead in words, as its examples do, and then comes to one of these."""


@dataclass(frozen=True)
class Move:
    """One step of an example."""

    thought: str
    call: Call
    observation: str


@dataclass(frozen=True)
class Example:
    """A worked example to show the model."""

    task: str
    moves: tuple[Move, ...]
    answer: str
    thought: str = ""
    """The last one, before the answer."""


@dataclass(frozen=True)
class Request:
    """What a strategy wants of a model, in terms of neither protocol."""

    history: History
    tools: tuple[Tool, ...] = ()
    thoughts: bool | None = None
    """Wanted at every step, not wanted, or left to the model."""
    examples: tuple[Example, ...] = ()
    primer: tuple[Example, ...] = ()
    """Shown before `examples` when the text protocol must be taught."""
    constraint: ReplyConstraint = field(default_factory=ReplyConstraint)
    samples: int = 1
    schema: Json = None
    """Of an answer that must be JSON."""
    text_format: TextFormat | None = None

    @property
    def digest(self) -> str:
        """Leaves out what is only a way of putting it, which may change between two resumes."""
        tools = [tool.digest for tool in self.tools]
        examples = [asdict(example) for example in self.examples]
        shape = filter(None, [self.schema, self.text_format and asdict(self.text_format)])
        return digest(self.history.digest, tools, examples, self.thoughts, self.samples, *shape)


@dataclass(frozen=True)
class Prompt:
    """A request, as one protocol puts it to a model."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    """To be offered natively."""
    constraint: ReplyConstraint | None = None
    samples: int = 1
    max_tokens: int | None = None
    on_delta: DeltaCallback | None = None
    text_format: TextFormat | None = None
    varied: bool = False
    """A sibling has the likeliest reply, so this one is to be sampled."""


@dataclass(frozen=True)
class Completion:
    """A model's replies to one prompt, and their usage."""

    replies: tuple[Message, ...]
    usage: Usage = field(default_factory=Usage)
    native: bool = False
    """The tools were offered natively."""
    odds: dict[str, float] = field(default_factory=dict)
    """The probability of each label of a `TextFormat`, from a model that can tell."""

    @property
    def text(self) -> str:
        """The text of the first reply."""
        return self.replies[0].text


@runtime_checkable
class Model(Protocol):
    """A language model. docs/extending.md shows how to write one."""

    @property
    def name(self) -> str:
        """As a user would write it: "openai:NAME"."""

    async def prepare(self) -> ModelInfo:
        """Get ready, spending nothing. Raises SetupError for what is missing."""

    async def complete(self, prompt: Prompt) -> Completion:
        """Give `prompt.samples` replies, in one try. Raises a ModelError."""
