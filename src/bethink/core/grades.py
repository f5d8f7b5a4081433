"""What an eval comes to. It is journaled as a run is, in a record of its own."""

from dataclasses import dataclass, field
from typing import Literal

from bethink.core.messages import Json
from bethink.core.model import Usage

Fault = Literal[
    "reasoning_error",
    "search_error",
    "failure_to_recover",
    "loop",
    "ignored_observation",
    "unreadable_reply",
    "tool_fault",
    "budget",
    "interrupted",
    "wrong_arguments",
    "invented_value",
    "unexpected_call",
    "missing_call",
    "user_input",
    "unknown",
]


@dataclass(frozen=True)
class Grade:
    """A score from 0 to 1, of which only 1 passes. The note and the step say what was wrong."""

    score: float
    note: str = ""
    step: int | None = None


@dataclass(frozen=True)
class Diagnosis:
    """Why a run failed, and at which step."""

    kind: Fault
    step: int
    """The first bad one. 0 if no step is to blame, or it is not known which."""
    why: str
    tool: str = ""
    by: str = "rules"
    """Or else the name of a model."""
    run: str = ""
    """The earlier turn of the conversation that has the step. Empty if the last turn has it."""

    @property
    def where(self) -> str:
        """Such as "step 2" or "step 2 of RUN". Empty if it names no place."""
        return " of ".join(filter(None, [f"step {self.step}" if self.step else "", self.run]))


@dataclass(frozen=True)
class Evaluating:
    """A pass over the cases begins. It takes the place of any before it."""

    source: str
    model: str
    strategy: str
    cases: int
    repeat: int = 1
    oracle: bool = False


@dataclass(frozen=True)
class Graded:
    """One run of one case."""

    place: int
    """In the order of the cases, and then of the repeats."""
    case: str
    run: str
    """Of a conversation, its last turn."""
    task: str
    """Shortened."""
    status: str
    """The run's, or "error" where the case could not be run or graded."""
    passed: bool = False
    answer: str | None = None
    expected: Json = None
    grades: dict[str, Grade] = field(default_factory=dict)
    flagged: bool = False
    """The answer is right, and a step on the way to it was bad."""
    diagnosis: Diagnosis | None = None
    error: str = ""
    by_trial: tuple[bool, ...] = ()
    """Whether it would have passed had it been stopped after each trial."""
    group: str = ""
    digest: str = ""
    """Of the whole task and its setting."""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    steps: int = 0
    nodes: int = 0
    malformed_calls: int = 0
    read_twice: int = 0
    """The prompt tokens that were evaluated though an earlier step had them in hand."""
    turns: tuple[str, ...] = ()
    """The ids of all its runs, if it has several."""
