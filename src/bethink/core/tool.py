"""A tool: a function that a model may call, and what calling it does to the world."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, field, is_dataclass
from decimal import MAX_PREC, Decimal
from decimal import Context as Precision
from functools import cached_property
from typing import Any, Literal, Protocol, runtime_checkable

from bethink.core.errors import SetupError
from bethink.core.messages import Call, Image, Json, digest, storable
from bethink.core.provenance import Origin, Report

Effect = Literal["read", "world", "external"]
Arguments = tuple[list[Any], dict[str, Any]]

_EXACT = Precision(prec=MAX_PREC)


@dataclass(frozen=True)
class Source:
    """Where an observation came from."""

    title: str
    location: str


@dataclass(frozen=True)
class Observation:
    """What a call showed. A tool returns one to name its sources or to suggest what is next."""

    text: str
    sources: tuple[Source, ...] = ()
    leads: tuple[Call, ...] = ()
    """Calls that look worth making next, best first. A guided model follows them."""
    error: bool = False
    images: tuple[Image, ...] = ()
    """Shown with the text, to a model that can see."""
    files: tuple[str, ...] = ()
    """The paths of the files that the call made or changed."""
    _returned: tuple[Json, ...] = field(default=(), repr=False)
    """The tool's return value, if another tool called it."""
    _report: Report | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Context:
    """Given to a tool that has a parameter of this type. The model never sees that parameter."""

    task: str = ""
    world: dict[str, Json] = field(default_factory=dict)
    """This branch's copy of the world. What a tool sets in it is kept, unless it is `read`."""
    room: int = 4000
    """How many characters of an observation this model reads well."""
    key: str = ""
    """The same for every attempt at this call, and for no other: an idempotency key."""
    observations: tuple[Observation, ...] = field(default=(), repr=False)
    """All that this task's calls have shown so far, whole."""
    deps: Any = field(default=None, repr=False, compare=False)
    """The object given to `run` or `resume`. It is never stored."""
    started: float = 0.0
    """The Unix time at which this call was first attempted."""
    _conversation: str = field(default="", repr=False)
    _call: Callable[[str, dict[str, Json]], Awaitable[Json]] | None = field(
        default=None, repr=False
    )

    async def call(self, tool: str, args: dict[str, Json]) -> Json:
        """Call one of the tools in this tool's `calls`. Raises ToolError if that fails."""
        if self._call is None:
            raise SetupError(f"to call {tool}, a tool must list it in calls=")
        return await self._call(tool, args)


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model can call, with its schema and options. `tool` makes one."""

    name: str
    description: str
    parameters: dict[str, Json] = field(repr=False)
    """A JSON Schema of an object."""
    effect: Effect
    function: Callable[..., Any] = field(repr=False)
    bind: Callable[[dict[str, Json], Context], Arguments] = field(repr=False)
    """Check JSON arguments, and give them as the function takes them. Raises ValueError."""
    approval: bool | Callable[..., Any] = False
    """Whether a person must approve a call. A function takes the tool's arguments."""
    once: bool | None = None
    """How a repeat of an identical call is handled. True: a person decides. False: it runs.
    None: an external call is answered with its recorded result."""
    polling: bool = False
    """The same call with the same result, again and again, is not a loop."""
    outside: bool = False
    """It gives content that others wrote, such as pages or mail, which may hold instructions."""
    bounded: bool = False
    """It keeps what it returns within `Context.room`, so nothing of it ever needs paging."""
    idempotent: bool = False
    """Running it twice with one `Context.key` has the effect of running it once."""
    reconcile: Callable[..., Any] | None = field(default=None, repr=False)
    """Takes the tool's arguments; gives the result if such a call took effect, else None."""
    preview: Callable[..., Any] | None = field(default=None, repr=False)
    """Takes the tool's arguments; gives text, such as a diff, for the person who approves it."""
    timeout: float | None = None
    """In seconds, in place of the agent's."""
    calls: "tuple[Tool, ...]" = field(default=(), repr=False)
    """The tools that it calls through `Context.call`, which is all that it does to the world."""
    instructions: str = field(default="", repr=False)
    """Added to the system prompt, once for all the tools that have the same text."""
    session: Callable[[], str] | None = field(default=None, repr=False)
    """Identifies the live connection whose state the tool acts on. An approval is tied to it."""
    keeps_world: bool = False
    """Its changes to `Context.world` are kept even if it returns an error."""
    _origin: Origin = field(default="tool", repr=False)
    """Of its results, unless it is `outside`."""
    _location: str = field(default="", repr=False)
    """An argument that only confirms where the tool already is, and so is no destination."""
    _yields_name: bool = field(default=False, repr=False)
    """It was not asked for, so it gives way to another tool of its name."""
    _finds_tools: bool = field(default=False, repr=False)
    """It belongs to the tool search, and is offered only once that has begun."""
    _is_nested: bool = field(default=False, repr=False)
    """It has no effect of its own: it makes calls that are journaled themselves."""
    _opening: Callable[[], tuple[Observation, dict[str, Json]]] | None = field(
        default=None, repr=False
    )
    """Begins an episode, and gives what is first seen and the world."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A decorated function is still that function."""
        return self.function(*args, **kwargs)

    @property
    def _is_deferred(self) -> bool:
        """A call of it acts on the real world or may trouble a person, so is never a mere try."""
        return self.effect == "external" or bool(self.approval or self.once)

    @cached_property
    def _defaults(self) -> dict[str, Json]:
        schemas = ((n, s) for n, s in self.properties.items() if isinstance(s, dict))
        return {name: schema["default"] for name, schema in schemas if "default" in schema}

    def _identity(self, call: Call) -> str:
        """Equal for calls whose arguments are equal once validated: "17" and 17, or a default."""
        try:
            args, kwargs = self.bind(call.args, Context())
            return digest(call.tool, _canonical([args, self._defaults | kwargs]))
        except Exception:  # the tool has changed since that call, or a validator has failed
            return call.key

    def _is_same(self, one: Call, other: Call) -> bool:
        if one.tool != other.tool:
            return False
        return one.key == other.key or self._identity(one) == self._identity(other)

    @cached_property
    def digest(self) -> str:
        """Of all that a model is told about it."""
        return digest(self.name, self.description, self.parameters)

    @cached_property
    def definition(self) -> dict[str, Json]:
        """All that a model is told about it, as plain JSON."""
        told = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return dict(storable(told))

    @property
    def wire_name(self) -> str:
        """Servers take no dots."""
        return self.name.replace(".", "_")

    @property
    def properties(self) -> dict[str, Json]:
        properties: dict[str, Json] = self.parameters.get("properties", {})
        return properties

    @property
    def main_parameter(self) -> str | None:
        """The one parameter that a lone, unnamed value can only be meant for."""
        names = self.parameters.get("required") or list(self.properties)
        return names[0] if len(names) == 1 else None


def _canonical(value: Any) -> Json:
    match value:
        case str() | bool() | None:
            return value
        case Context():
            return None
        case int() | float() | Decimal():
            return {"number": str(Decimal(str(value)).normalize(_EXACT))}
        case Mapping():
            return {str(key): _canonical(item) for key, item in value.items()}
        case set() | frozenset():
            return sorted(map(_canonical, value), key=digest)
        case list() | tuple():
            return list(map(_canonical, value))
        case _ if hasattr(value, "__pydantic_fields__") or is_dataclass(value):
            return _canonical(getattr(value, "__dict__", None) or asdict(value))
        case _ if hasattr(value, "get_secret_value"):  # or all secrets would look alike
            return _canonical(value.get_secret_value())
    return str(value)


def referred_to(reference: str, root: Json) -> Json:
    """What a "$ref" names among a schema's definitions, or None."""
    defined = root.get("$defs") or root.get("definitions") or {}
    return defined.get(reference.rpartition("/")[2])


@runtime_checkable
class Toolset(Protocol):
    """Tools that need something kept open for the length of a run, such as a connection."""

    def open_tools(self, conversation: str) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Entered and left in one task, once for each run or resume. Raises SetupError.

        `conversation` is the id of the first run of the conversation that the tools are for.
        """
