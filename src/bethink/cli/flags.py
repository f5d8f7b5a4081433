"""The flags that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

RunId = Annotated[str, Argument(metavar="ID", help="A run's id, as `bethink runs` lists it.")]
NewId = Annotated[str | None, Option("--id", help="An id. Giving an existing one resumes it.")]
StorePath = Annotated[
    str | None,
    Option("--store", metavar="FILE|URL", help="The journal. By default BETHINK_STORE, or yours."),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]
Queue = Annotated[
    str | None, Option("--queue", metavar="NAME", help="The workers' task queue, such as bethink.")
]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Temporal server. By default TEMPORAL_ADDRESS.")
]
Namespace = Annotated[
    str | None, Option(metavar="NAME", help="Temporal namespace. By default TEMPORAL_NAMESPACE.")
]
AgentName = Annotated[
    str | None,
    Option("--agent", metavar="FILE.py:NAME", help="Your own Agent, in a file or a module."),
]
HtmlFile = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Write a standalone HTML page.")
]
CsvFile = Annotated[Path | None, Option("--csv", metavar="FILE", help="Write a row for each run.")]


def flag(panel: str, metavar: str | None, help: str, *names: str, **bounds: Any) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **bounds)


@dataclass(frozen=True)
class AgentOptions:
    """The flags that make an agent. A run keeps them, so that a resume needs none.

    One that runs, reads or contacts something must also be listed in `stored_options`.
    """

    model: Annotated[
        str | None,
        flag("Agent", "NAME", "local[:SOURCE], or openai:, anthropic:, gemini: or ollama:NAME."),
    ] = None
    strategy: Annotated[
        str | None,
        flag(
            "Agent",
            "NAME",
            "react (the default), auto, act, io, cot, cot-sc, plan, lats, tot-bfs, tot-dfs or "
            "reflexion. The last five nest, as in 'plan(lats)'.",
        ),
    ] = None
    protocol: Annotated[str | None, flag("Agent", "NAME", "auto, native or text.")] = None
    thoughts: Annotated[str | None, flag("Agent", "KIND", "sparse or dense.")] = None
    instructions: Annotated[str | None, flag("Agent", "TEXT", "The system prompt.")] = None
    branches: Annotated[
        int | None, flag("Deliberation", "N", "The children of each node of a search.")
    ] = None
    beam: Annotated[int | None, flag("Deliberation", "N", "The nodes kept at each level.")] = None
    planner: Annotated[str | None, flag("Deliberation", "MODEL", "Writes the plan.")] = None
    review: Annotated[
        bool, flag("Deliberation", None, "Ask a person about each plan.", "--review")
    ] = False
    trials: Annotated[int | None, flag("Learning", "N", "Reflexion trials; 3 by default.")] = None
    reflector: Annotated[str | None, flag("Learning", "MODEL", "Writes the lessons.")] = None
    no_lessons: Annotated[
        bool, flag("Learning", None, "Only try again, as a baseline.", "--no-lessons")
    ] = False
    memory: Annotated[
        str | None, flag("Learning", "NAME", "Recall lessons and examples, and keep new ones.")
    ] = None
    freeze_memory: Annotated[
        bool, flag("Learning", None, "Recall, but keep nothing.", "--freeze-memory")
    ] = False
    docs: Annotated[str | None, flag("Tools", "PATH", "A folder or file to search.")] = None
    db: Annotated[
        str | None,
        flag("Tools", "SOURCE", "To query: a SQLite file, a PostgreSQL URL, or files of tables."),
    ] = None
    wikipedia: Annotated[bool, flag("Tools", None, "Search Wikipedia.", "--wikipedia")] = False
    tools: Annotated[
        list[str] | None, flag("Tools", "FILE.py", "Offer its decorated tools. May be repeated.")
    ] = None
    mcp: Annotated[
        list[str] | None,
        flag("Tools", "SERVER", "An MCP server: a command, a URL or FILE.json. May be repeated."),
    ] = None
    trust_mcp: Annotated[
        bool, flag("Tools", None, "Trust the servers' read-only hints.", "--trust-mcp")
    ] = False
    web: Annotated[bool, flag("Tools", None, "Search the web and read pages.", "--web")] = False
    check: Annotated[
        str | None,
        flag("Guards", "COMMAND", "Reads the answer; exit 0 accepts, else its output is feedback."),
    ] = None
    critic: Annotated[str | None, flag("Guards", "MODEL", "Reviews each step.")] = None
    grounding: Annotated[str | None, flag("Guards", "MODE", "off, flag or strict.")] = None
    max_steps: Annotated[
        int | None, flag("Limits", "N", "30 by default; more for a search, plan or trials.")
    ] = None
    max_tokens: Annotated[int | None, flag("Limits", "N", "Input plus output.")] = None
    max_cost: Annotated[float | None, flag("Limits", "DOLLARS", "Needs a price.")] = None
    price: Annotated[str | None, flag("Limits", "IN,OUT", "Dollars per million tokens.")] = None
    max_seconds: Annotated[float | None, flag("Limits", "N", "For this command.")] = None
    max_concurrency: Annotated[
        int | None, flag("Limits", "N", "Model calls at once; 64 by default.")
    ] = None
    tool_timeout: Annotated[
        float | None, flag("Limits", "SECONDS", "For each call; 60 by default.")
    ] = None


def given_flags(options: AgentOptions) -> dict[str, Any]:
    return {k: v for k, v in vars(options).items() if v is not None and v is not False}


def flag_name(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def expand_options(flags: Any) -> Callable[[Any], Callable[..., None]]:
    """Turn a command's first parameter, a dataclass, into one flag for each field."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def wrapped(**given: Any) -> None:
            command(flags(**{one.name: given.pop(one.name) for one in fields(flags)}), **given)

        _, *own = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(f.name, keyword, default=f.default, annotation=f.type)
            for f in fields(flags)
        ]
        wrapped.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapped.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return wrapped

    return decorate
