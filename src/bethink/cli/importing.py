"""The `import` command."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from bethink import SetupError, evals
from bethink.cli.flags import AsJson, StorePath
from bethink.cli.terminal import echo, print_json
from bethink.core.messages import Json
from bethink.journal import open_journal
from bethink.tools.decoding import UnreadableError, json_records

_MAX_METADATA = 1000  # characters of one value


def import_conversations(
    file: Annotated[
        Path, Argument(help="JSON or JSON Lines: messages, or records that have `messages`.")
    ],
    id: Annotated[
        str | None,
        Option("--id", help="For the first run. Several conversations get ID-1, ID-2 and so on."),
    ] = None,
    read_only: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Tools that only read, such as 'get_*'. May be repeated."),
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Store conversations in the OpenAI message format as runs, to view and diagnose."""
    records, journal = _conversations(file), open_journal(store)
    imported, errors = [], []
    for number, record in enumerate(records, 1):
        try:
            if not isinstance(record, dict) or "messages" not in record:
                raise SetupError("it has no `messages`")
            turns = evals.import_messages(
                record["messages"],
                store=journal,
                id=f"{id}-{number}" if id and len(records) > 1 else id,
                model=model if isinstance(model := record.get("model"), str) else None,
                metadata={name: value for name, value in record.items() if _is_label(value)},
                read_only=read_only or (),
            )
        except SetupError as error:
            errors.append(f"conversation {number} of {file}: {error}")
            echo(errors[-1], "red")
            continue
        imported.append({"id": turns[0].id, "turns": [turn.id for turn in turns]})
        if not as_json:
            echo(turns[-1].id, stderr=False)
    if as_json:
        print_json({"conversations": imported, "errors": errors})
    echo(f"Imported {len(imported)} of {len(records)} conversations.", "dim")
    raise typer.Exit(2 if not imported else bool(errors))


def _conversations(file: Path) -> list[Json]:
    try:
        found = list(json_records(evals.read_text(file)))
    except UnreadableError as error:
        raise SetupError(f"{file} {error}") from None
    if not found:
        raise SetupError(f"{file} holds no conversation")
    values = [value for _, value in found]
    if isinstance(values[0], dict) and "role" in values[0]:
        arrays = [[value for _, value in group] for _, group in groupby(found, lambda one: one[0])]
        values = arrays if len(arrays) < len(values) else [values]  # or a message on each line
    return [{"messages": value} if isinstance(value, list) else value for value in values]


def _is_label(value: Json) -> bool:
    text = str(value) if isinstance(value, str | int | float) else ""
    return 0 < len(text) <= _MAX_METADATA and text not in ("nan", "inf", "-inf")
