"""The command line. Answers go to standard output, and all else to standard error."""

import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from bethink.cli import evaluate, findings, fleet, memory, records, teaching, work
from bethink.cli.terminal import emit, say
from bethink.core.errors import BethinkError

_ERRORS: dict[object, str] = {2: "the arguments are wrong", 130: "interrupted"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (work.ask, work.chat, work.resume, work.fork, work.replay):
    app.command()(command)
for command in (records.runs, records.show, records.view, records.copy, records.delete):
    app.command()(command)
app.command("eval")(evaluate.evaluate)
for command in (
    findings.report,
    findings.compare,
    findings.diagnose,
    findings.probe,
    findings.case,
):
    app.command()(command)
for command in (teaching.export, teaching.train, teaching.bootstrap):
    app.command()(command)
for command in (fleet.worker, fleet.submit, fleet.cancel):
    app.command()(command)
app.add_typer(memory.app, name="memory")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bethink {version('bethink')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Language-model agents that survive loops, faults and crashes."""


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow")


def main() -> None:
    logging.getLogger("bethink").addHandler(_Warnings(logging.WARNING))
    try:
        app(prog_name="bethink")
    except BethinkError as error:
        message = " ".join(str(error).splitlines())
        say(f"bethink: {message}", "red")
        if "--json" in sys.argv:
            emit({"error": message})
        sys.exit(2)
    except SystemExit as exit:
        if "--json" in sys.argv and exit.code in _ERRORS:
            emit({"error": _ERRORS[exit.code]})
        if exit.code == 130:  # Ctrl-C: all is journaled, and a download or a model would linger
            sys.stdout.flush()
            os._exit(130)
        raise
