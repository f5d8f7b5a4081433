"""The `memory` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bethink import Memory, SetupError, Store
from bethink.cli.flags import AsJson, StorePath
from bethink.cli.terminal import echo, print_json
from bethink.core.memory import Remembered
from bethink.core.messages import Json
from bethink.core.text import shorten

Name = Annotated[str, Argument(metavar="NAME", help="The memory, as --memory named it.")]

app = typer.Typer(no_args_is_help=True, add_completion=False, help="Manage long-term memories.")


@app.command("list")
def list_(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="With none, the memories.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List the memories, or the entries of one."""
    if name is not None:
        return _show(_existing(store, name).entries(), as_json)
    sizes = Store(store).memories()
    if as_json:
        return print_json({"memories": sizes})
    for one, size in sizes.items():
        echo(f"{one}  {size:,}", stderr=False)
    return None if sizes else echo("There are no memories yet.", "dim")


@app.command()
def search(
    name: Name,
    text: Annotated[str, Argument(help="A task, or some words.")],
    limit: Annotated[int, Option(min=1, metavar="N", help="The most to show.")] = 10,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show what could be recalled for a task, the most relevant first."""
    _show(_existing(store, name).search(text, limit), as_json)


@app.command()
def add(
    name: Name,
    lesson: str,
    task: Annotated[str, Option(metavar="TEXT", help="A task that it applies to.")] = "",
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Add a lesson of your own."""
    id = Store(store).memory(name).add(lesson, task)
    _done(f"It is entry {id}.", {"id": id}, as_json)


@app.command()
def edit(name: Name, id: int, text: str, store: StorePath = None, as_json: AsJson = False) -> None:
    """Change an entry's text. Its record starts again, so a retired one comes back."""
    _existing(store, name).edit(id, text)
    _done(f"Changed entry {id}.", {"id": id}, as_json)


@app.command()
def delete(
    name: Name,
    ids: Annotated[list[int] | None, Argument(metavar="[ID...]")] = None,
    delete_all: Annotated[bool, Option("--all", help="The whole memory.")] = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Delete entries permanently."""
    if bool(ids) == delete_all:
        raise SetupError("give the ids of the entries to delete, or else --all")
    memory = _existing(store, name)
    deleted = ids or [entry.id for entry in memory.entries()]
    memory.delete(*ids) if ids else memory.clear()
    _done(f"Entries deleted: {len(deleted):,}.", {"deleted": deleted}, as_json)


@app.command()
def undo(name: Name, id: str, store: StorePath = None, as_json: AsJson = False) -> None:
    """Delete the entries that an improvement, an eval or a run added."""
    deleted = _existing(store, name).undo(id)
    _done(f"Entries deleted: {len(deleted):,}.", {"deleted": deleted}, as_json)


@app.command()
def export(name: Name, file: Path, store: StorePath = None, as_json: AsJson = False) -> None:
    """Write a memory to a file of JSON Lines."""
    count = _existing(store, name).export(file)
    _done(f"Entries written to {file}: {count:,}.", {"exported": count}, as_json)


@app.command("import")
def import_(name: Name, file: Path, store: StorePath = None, as_json: AsJson = False) -> None:
    """Merge an exported file into a memory."""
    count = Store(store).memory(name).load(file)
    _done(f"Entries read from {file}: {count:,}.", {"imported": count}, as_json)


def _existing(location: str | None, name: str) -> Memory:
    store = Store(location)
    if name not in (names := store.memories()):
        known = shorten(", ".join(names), 200) or "none"
        raise SetupError(f"there is no memory {name!r}; the store has {known}")
    return store.memory(name)


def _show(entries: list[Remembered], as_json: bool) -> None:
    if as_json:
        return print_json({"entries": [asdict(one) | {"retired": one.retired} for one in entries]})
    for one in entries:
        label = f"{one.id} {one.kind} "
        echo(shorten(one.text, 800), "dim" * one.retired, label=label, stderr=False)
        echo(_record(one), "dim", label=" ", stderr=False)
    return None if entries else echo("No entry matches.", "dim")


def _record(entry: Remembered) -> str:
    if entry.kind == "routine":
        stage = "in use" if entry.in_use else "retired" if entry.retired else "not yet in use"
        return f"used {entry.helped}, unused {entry.harmed} · {stage}"
    counts = f"helped {entry.helped}, harmed {entry.harmed}{', retired' * entry.retired}"
    origin = f"from run {entry.run}" if entry.run else "added by hand"
    if entry.kind == "note":
        return f"for every task · {origin}"
    return f"{counts} · {origin} · {shorten(entry.task, 80)}"


def _done(words: str, fields: dict[str, Json], as_json: bool) -> None:
    if as_json:
        print_json(fields)
    echo(words, "dim")
