"""The command line. Answers go to standard output, and all else to standard error."""

import logging
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from bethink.core.errors import BethinkError

_ERRORS: dict[object, str] = {2: "the arguments are wrong", 130: "interrupted"}
_FUNCTIONS = {"eval": "evaluate", "import": "import_conversations", "memory": "app"}
_COMMANDS = {  # by module
    "tasks": {
        "ask": "Give an agent a task, and watch it work.",
        "chat": "Hold a conversation.",
        "resume": "Resume a stopped run.",
        "fork": "Start a new run from a step of an old one.",
        "replay": "Check today's code against a recorded run.",
    },
    "runs": {
        "runs": "List runs.",
        "show": "Show a run, step by step.",
        "view": "Browse the store in a browser.",
        "copy": "Copy one store into another.",
        "delete": "Delete runs or evals.",
    },
    "evaluate": {"eval": "Measure an agent on your own cases, or on a benchmark."},
    "improving": {"improve": "Learn from your cases, and keep what helps in a memory."},
    "analysis": {
        "report": "List evals, or show one.",
        "compare": "Compare two evals.",
        "diagnose": "Say why runs failed.",
        "probe": "See whether a run's thoughts mattered.",
        "case": "Print a run as a case for an eval.",
    },
    "importing": {"import": "Store another library's conversations as runs."},
    "memory": {"memory": "Manage long-term memories."},
    "training": {
        "export": "Write the runs that passed as training data.",
        "train": "Fine-tune a small model on that data.",
        "bootstrap": "Train a model on its own successes.",
    },
    "serve": {"serve": "Serve an agent over HTTP, with a chat page."},
    "cluster": {
        "worker": "Take runs from a cluster's queue.",
        "submit": "Queue tasks for the workers.",
        "cancel": "Stop a run in the cluster.",
    },
}


class _Commands(TyperGroup):
    """Lazy: listing the commands imports none, and running one imports only its module."""

    def __init__(self, **settings: Any) -> None:
        every = (pair for group in _COMMANDS.values() for pair in group.items())
        settings["commands"] = [TyperCommand(name, help=summary) for name, summary in every]
        super().__init__(**settings)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name = args[0]
        for module in (module for module, group in _COMMANDS.items() if name in group):
            found = getattr(import_module(f"bethink.cli.{module}"), _FUNCTIONS.get(name, name))
            if not isinstance(own := found, typer.Typer):
                (own := typer.Typer(add_completion=False)).command(name)(found)
            self.commands[name] = typer.main.get_command(own)
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bethink {version('bethink')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Language-model agents that survive loops, faults and crashes."""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _terminal().echo(record.getMessage(), "yellow")


def _terminal() -> Any:
    return import_module("bethink.cli.terminal")


def main() -> None:
    logging.getLogger("bethink").addHandler(_Warnings(logging.WARNING))
    try:
        app(prog_name="bethink")
    except BethinkError as error:
        message = " ".join(str(error).splitlines())
        _terminal().echo(f"bethink: {message}", "red")
        if "--json" in sys.argv:
            _terminal().print_json({"error": message})
        sys.exit(2)
    except SystemExit as exit:
        if "--json" in sys.argv and exit.code in _ERRORS:
            _terminal().print_json({"error": _ERRORS[exit.code]})
        if exit.code == 130:  # Ctrl-C: all is journaled, so do not wait for background threads
            sys.stdout.flush()
            os._exit(130)
        raise
