"""Where runs are stored."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.journal import Journal
from bethink.core.settings import default_store, missing_extra

Location = str | os.PathLike[str] | Journal | None


def open_journal(store: Location) -> Journal:
    """Nothing is touched until the journal is first used."""
    if isinstance(store, Journal):
        return store
    location = location_of(store)
    if is_postgres(location):
        if not (find_spec("psycopg") and find_spec("psycopg_pool")):
            raise missing_extra("cluster", "a PostgreSQL store")
        from bethink.journal.postgres import PostgresJournal

        return PostgresJournal.at(location)

    from bethink.journal.sqlite import SqliteJournal

    return SqliteJournal.temporary() if location == ":memory:" else SqliteJournal(Path(location))


def location_of(store: str | os.PathLike[str] | None) -> str:
    """A URL or an absolute path."""
    if not isinstance(store, str | os.PathLike | None):
        raise SetupError(f"store must be a path, a URL or a bethink.Journal, not {store!r:.80}")
    location = os.fspath(store or default_store()).strip()
    if is_postgres(location) or location == ":memory:":
        return location
    if scheme := re.match(r"([\w+]+):/", location.removeprefix(Path(location).drive)):
        raise SetupError(
            f"a store is the path of a SQLite file or a postgresql:// URL, not a {scheme[1]}:/ one"
        )
    if re.search(r"(?:^| )(?:host|dbname|password)=", location):
        raise SetupError("a PostgreSQL store is given as a URL: postgresql://USER@HOST/DATABASE")
    return str(Path(location).expanduser().absolute())


def is_postgres(location: str) -> bool:
    return location.startswith(("postgresql://", "postgres://"))


def without_password(location: str) -> str:
    return re.sub(r"(?<=://)([^:/]*):.*(?=@)|(?<=[?&])\w*password=[^&]*&?", r"\1", location)
