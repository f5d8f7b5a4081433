"""The commands that read or delete what is in a store."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from bethink.cli import views
from bethink.cli.flags import AsJson, RunId, StorePath
from bethink.cli.terminal import emit, say
from bethink.core.text import shorten
from bethink.store import Store


def runs(
    limit: Annotated[int, Option(min=0, metavar="N", help="0 for all.")] = 50,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List runs, the newest first."""
    found = Store(store).runs(limit + 1 if limit else None)
    if limit and len(found) > limit:
        found.pop()
        say(f"These are the newest {limit}; --limit 0 lists all.", "dim")
    if as_json:
        return emit({"runs": [asdict(run) for run in found]})
    width = max((len(run.id) for run in found), default=0)
    for run in found:
        when = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
        say(f"{run.id:<{width}}  {when}  {run.status:<10}  {shorten(run.task, 70)}", stderr=False)
    if not found:
        say("There are no runs yet.", "dim")
    return None


def show(
    id: RunId,
    whole: Annotated[bool, Option("--whole", help="Shorten nothing.")] = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show what happened in a run, step by step."""
    result = Store(store).result(id)
    if as_json:
        emit(views.as_json(result))
    else:
        narrate = views.Narrator(whole=whole, stderr=False)
        for event in result.trace:
            narrate(event)
        narrate.trees.close()
        views.conclude(result, store, stderr=False)
        if result.answer is not None:
            say(result.answer, "bold green", stderr=False)
    raise typer.Exit(result.status != "done")


def delete(
    ids: Annotated[list[str], Argument(metavar="ID...", help="The runs to delete.")],
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Delete runs, for good."""
    Store(store).delete(*ids)
    if as_json:
        emit({"deleted": ids})
    say(f"Deleted {', '.join(ids)}.", "dim")
