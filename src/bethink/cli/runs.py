"""The commands that read or delete what is in a store."""

import gc
import sys
import threading
import webbrowser
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from bethink import Store
from bethink.cli import run_views
from bethink.cli.flags import AsJson, HtmlFile, RunId, StorePath
from bethink.cli.output_files import save
from bethink.cli.terminal import echo, print_json
from bethink.core.text import shorten
from bethink.report import files
from bethink.report.server import Viewer
from bethink.runtime.blocking import wait_for


def runs(
    limit: Annotated[int, Option(min=0, metavar="N", help="0 for all.")] = 50,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List runs, the newest first."""
    found = Store(store).runs(limit + 1 if limit else None)
    if limit and len(found) > limit:
        found.pop()
        echo(f"These are the newest {limit}; --limit 0 lists all.", "dim")
    if as_json:
        return print_json({"runs": [asdict(run) for run in found]})
    width = max((len(run.id) for run in found), default=0)
    for run in found:
        when = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
        echo(f"{run.id:<{width}}  {when}  {run.status:<10}  {shorten(run.task, 70)}", stderr=False)
    if not found:
        echo("There are no runs yet.", "dim")
    return None


def show(
    id: RunId,
    whole: Annotated[bool, Option("--whole", help="Shorten nothing.")] = False,
    html: HtmlFile = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show what happened in a run, step by step."""
    opened = Store(store)
    result = opened.result(id)
    if html:
        save(html, wait_for(files.run(opened._journal, id)))
    if as_json:
        print_json(run_views.as_json(result))
    elif not html:
        printer = run_views.EventPrinter(whole=whole, stderr=False)
        for event in result.trace:
            printer(event)
        printer.trees.close()
        run_views.print_summary(result, store, stderr=False)
        if result.answer is not None:
            echo(result.answer, "bold green", stderr=False)
    raise typer.Exit(result.status != "done")


def view(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 for any free port.")] = 0,
    browse: Annotated[bool, Option("--open/--no-open", help="Open it in a browser.")] = True,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Serve the store to a browser on this machine. It only reads."""
    opened = Store(store)
    opened.runs(1)  # a store that cannot be read is refused here, and not page by page
    gc.set_threshold(100_000)  # a page makes many objects and few cycles
    with Viewer(opened._journal, port) as viewer:
        if as_json:
            print_json({"url": viewer.url})
        echo(f"The viewer is at {viewer.url} (Ctrl-C ends it)", stderr=as_json)
        if browse and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        with suppress(KeyboardInterrupt):
            viewer.serve_forever()


def copy(
    source: Annotated[str, Argument(metavar="FROM", help="A SQLite file or a PostgreSQL URL.")],
    target: Annotated[str, Argument(metavar="TO", help="Another. What it holds is kept.")],
    as_json: AsJson = False,
) -> None:
    """Copy all runs, evals and memories from one store to another."""
    done = Store(source).copy_to(target)
    if as_json:
        print_json(asdict(done))
    echo(
        f"Now in both: runs {done.runs:,}, evals {done.evals:,}, memory entries {done.memories:,}."
    )
    for id in done.conflicts:
        echo(f"{id} was not copied: the other store has a different one by that id.", "yellow")
    raise typer.Exit(bool(done.conflicts))


def delete(
    ids: Annotated[list[str], Argument(metavar="ID...", help="The runs or evals to delete.")],
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Delete runs, or evals with their runs, permanently."""
    Store(store).delete(*ids)
    if as_json:
        print_json({"deleted": ids})
    echo(f"Deleted {', '.join(ids)}.", "dim")
