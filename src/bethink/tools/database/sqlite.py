"""SQLite: the file is opened read-only, and an authorizer refuses all that is not a query."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bethink.core.errors import ToolError
from bethink.tools.database.engine import (
    READ_ONLY,
    Catalog,
    Column,
    Limits,
    Rows,
    Table,
    collect,
    quote,
)

# Virtual tables prepare writes even when they are only read. Running one fails on the open mode.
_ACTIONS = {
    *(sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE),
    *(sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE),
}
_SCHEMA_PRAGMA = re.compile(r"(table|index)_(x?info|list)|foreign_key_list|data_version", re.I)
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_REFUSAL = re.compile("authoriz|readonly|one statement|may not be modified")
_QUOTED = re.compile(r"""'[^']*'|--.*|/\*[\s\S]*?\*/|"([^"`]+)"(?!")""")
_TABLES = r"""
SELECT name, type = 'view' FROM sqlite_master
WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name
"""


@dataclass(frozen=True)
class SQLite:
    path: Path
    dialect = "SQLite"

    def is_ready(self) -> bool:
        return True

    def catalog(self, limits: Limits) -> Catalog:
        catalog = Catalog([], [])
        with self._connect(limits) as connection:
            internal = {
                row[1] for row in connection.execute("PRAGMA table_list") if row[2] == "shadow"
            }
            for name, is_view in connection.execute(_TABLES).fetchall():
                try:
                    if name not in internal:
                        columns = tuple(_columns(connection, name))
                        catalog.tables.append(Table(_spell(connection, name), columns, is_view))
                except sqlite3.OperationalError as error:  # a broken view, or a missing module
                    catalog.warnings.append(f"{name} cannot be read: {error}")
        return catalog

    def query(self, sql: str, limits: Limits) -> Rows:
        with self._connect(limits) as connection:
            cursor = connection.execute(sql)
            if cursor.description is None:
                raise ToolError(READ_ONLY)
            result = collect([column[0] for column in cursor.description], cursor, limits)
            result.notes.extend(_misquoted(connection, sql))
            return result

    @contextmanager
    def _connect(self, limits: Limits) -> Iterator[sqlite3.Connection]:
        uri, patience = f"{self.path.as_uri()}?mode=ro", min(limits.seconds, 30)
        try:
            with closing(sqlite3.connect(uri, patience, isolation_level=None, uri=True)) as opened:
                opened.text_factory = lambda data: data.decode(errors="replace")
                opened.execute("PRAGMA query_only = ON")
                opened.execute("PRAGMA temp_store = MEMORY")  # a sort must not fill the disk
                opened.execute(f"PRAGMA hard_heap_limit = {limits.memory}")
                opened.set_authorizer(_authorize)
                yield opened
        except sqlite3.Error as error:
            raise ToolError(
                f"{error}. {READ_ONLY}" if _REFUSAL.search(str(error)) else f"{error}."
            ) from None


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        is_reading = first == "page_size" and second is None  # full-text tables ask for it
        is_allowed = is_reading or bool(_SCHEMA_PRAGMA.fullmatch(first or ""))
    elif action == sqlite3.SQLITE_FUNCTION:
        is_allowed = second not in _UNSAFE_FUNCTIONS
    else:
        is_allowed = action in _ACTIONS
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _columns(connection: sqlite3.Connection, table: str) -> Iterator[Column]:
    references = {
        source: _spell(connection, other) + (f"({_spell(connection, target)})" if target else "")
        for _, _, other, source, target, *_ in connection.execute(
            f"PRAGMA foreign_key_list({quote(table)})"
        )
    }
    for _, name, kind, _, _, key, hidden in connection.execute(
        f"PRAGMA table_xinfo({quote(table)})"
    ):
        if hidden != 1:  # generated columns are 2 and 3
            yield Column(_spell(connection, name), kind, key, references.get(name))


def _spell(connection: sqlite3.Connection, name: str) -> str:
    """In quotes only if it needs them. SQLite does not list its keywords, so try the name."""
    try:
        probe = f"SELECT {name} FROM (SELECT 'column' AS {quote(name)})"
        is_plain = name.isidentifier() and connection.execute(probe).fetchone() == ("column",)
    except sqlite3.OperationalError:
        is_plain = False
    return name if is_plain else quote(name)


def _misquoted(connection: sqlite3.Connection, sql: str) -> Iterator[str]:
    """SQLite silently reads a misspelt "name" as a string. In backticks, it is an error."""
    strict = _QUOTED.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], sql)
    try:
        if strict != sql:
            connection.execute(f"EXPLAIN {strict}")
    except sqlite3.Error as error:
        if name := str(error).partition("no such column: ")[2]:
            yield f'There is no column "{name[:200]}", so it was read as a string.'
