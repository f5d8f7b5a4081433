"""Where runs are kept."""

import os
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.events import Journal
from bethink.core.settings import default_store

Store = str | os.PathLike[str] | None


def open_journal(store: Store) -> Journal:
    """Nothing is touched until the journal is first used."""
    from bethink.journal.sqlite import SqliteJournal

    location = os.fspath(store or default_store())
    if "://" in location:
        raise SetupError(
            f"a store is the path of a SQLite file, not a {location.split(':')[0]} URL"
        )
    if location == ":memory:":
        return SqliteJournal.temporary()
    return SqliteJournal(Path(location))
