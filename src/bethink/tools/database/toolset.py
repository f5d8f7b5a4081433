"""`Database`: read-only SQL over SQLite, PostgreSQL, or CSV, Parquet and Excel files."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from bethink.core import checks
from bethink.core.errors import SetupError, ToolError
from bethink.core.settings import cache_folder, missing_extra
from bethink.core.tool import Tool
from bethink.tools.database.engine import Catalog, Engine, Limits, Rows, Table, file_type
from bethink.tools.database.schema import SAMPLE_ROWS, Schema, describe, sample_query
from bethink.tools.database.sqlite import SQLite
from bethink.tools.database.values import found_nothing, locate
from bethink.tools.database.workers import Workers
from bethink.tools.decoding import valid_encoding
from bethink.tools.define import tool

_MAX_SQL = 100_000  # characters
_MAX_TABLES, _MAX_COLUMNS = 40, 300  # of a schema that is shown whole
_MAX_NAMES = 2000  # characters for the table names of a larger one
_SEARCH_RESULTS = 5
_CATALOG_SECONDS = 600  # files are imported in this time

log = logging.getLogger("bethink")


class Database:
    """Read-only SQL as a tool: `Agent(model, tools=[Database("shop.sqlite")])`.

    Args:
        source: A SQLite file, a postgresql:// URL, or a CSV, Parquet or Excel file or a folder
            of them.
        timeout: Seconds that a query may take.
        max_rows: The most rows that a query returns.
        memory_mb: Memory that a query may use on this machine.
        samples: Show a few values of each column with the schema, and where the strings of a
            query that found nothing are stored.
        prefix: Put before the tools' names, to tell several databases apart.
        encoding: Of CSV files that are not Unicode. By default it is detected.
        decimal: The decimal separator in files, where their values do not show it.
        day_first: Whether 01/02/2024 is in February, where a file's other dates do not show it.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        timeout: float = 10,
        max_rows: int = 200,
        memory_mb: int = 1024,
        samples: bool = True,
        prefix: str = "",
        encoding: str | None = None,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
    ) -> None:
        if not (isinstance(source, str | os.PathLike) and source):  # not quoted: it may be secret
            raise SetupError("a database is given as a path or a postgresql:// URL")
        checks.validate(checks.Positive, timeout=timeout)
        checks.validate(checks.Count, max_rows=max_rows, memory_mb=memory_mb)
        checks.validate(bool | None, samples=samples, day_first=day_first)
        checks.validate(Literal[".", ","] | None, decimal=decimal)
        self._engine = _engine(os.fspath(source), valid_encoding(encoding), decimal, day_first)
        self._limits = Limits(min(timeout, 86_400), max_rows, memory_mb * 2**20)
        self._samples = samples
        self._workers = Workers()
        try:
            catalog = self._read_catalog()
        except ToolError as error:
            raise SetupError(f"cannot read the database: {error}") from None
        if not catalog.tables:
            causes = "".join(f"; {warning}" for warning in catalog.warnings[:3])
            raise SetupError(f"the database has no table that can be read{causes}")
        self._tools = self._define_tools(catalog, prefix)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    @property
    def schema(self) -> str:
        """What the system prompt says of the database. It never changes."""
        return self._tools[0].instructions

    def _define_tools(self, catalog: Catalog, prefix: str) -> list[Tool]:
        tables, dialect = catalog.tables, self._engine.dialect
        define = partial(tool, effect="read", timeout=self._limits.seconds + 60)
        description = (
            f"Run one read-only {dialect} SELECT statement. Returns `columns` and `rows` (at most "
            f"{self._limits.rows}), and a `note` if anything is left out."
        )
        tools = [define(self._query, name=f"{prefix}query", description=description)]
        parts = [f"The tool {prefix}query reads a {dialect} database."]
        if len(tables) <= _MAX_TABLES and sum(len(t.columns) for t in tables) <= _MAX_COLUMNS:
            parts += map(self._describe, tables)
        else:
            tools.append(define(self._find_tables, name=f"{prefix}find_tables"))
            names = ", ".join(table.name for table in tables)
            parts.append(
                f"It has {len(tables):,} tables{f': {names}' if len(names) <= _MAX_NAMES else ''}. "
                f"Before you write a query, look up the ones you need with {prefix}find_tables."
            )
        instructions = "\n".join([*parts, *(f"-- {warning}" for warning in catalog.warnings[:10])])
        return [replace(one, instructions=instructions) for one in tools]

    def _query(self, sql: str) -> dict[str, Any]:
        if not sql.strip() or "\0" in sql or len(sql) > _MAX_SQL:
            raise ToolError(f"Give one SELECT statement of at most {_MAX_SQL:,} characters.")
        self._refresh()
        try:
            result = self._workers.call(partial(self._engine.query, sql), self._limits)
        except ToolError as error:
            hint = self._schema.hint(str(error), sql)
            places = self._locate(sql) if hint else []
            raise ToolError(" ".join([f"{error}{hint}", *places])) from None
        note = " ".join([*result.notes, *(self._locate(sql) if found_nothing(result) else ())])
        return {"columns": result.columns, "rows": result.rows} | ({"note": note} if note else {})

    def _locate(self, sql: str) -> list[str]:
        def query(search: str) -> Rows:
            limits = replace(self._limits, seconds=min(self._limits.seconds, 1), rows=200)
            return self._workers.call(partial(self._engine.query, search), limits)

        with suppress(ToolError):  # it is only a hint
            return [*locate(sql, self._schema, query)] if self._samples else []
        return []

    def _find_tables(self, search: str) -> str:
        """Find tables in the database, and show their columns.

        Args:
            search: The names of tables, or words for what they hold.
        """
        self._refresh()
        found = self._schema.search(search, 4 * _SEARCH_RESULTS)
        parts = list(map(self._describe, found[:_SEARCH_RESULTS]))
        if others := ", ".join(table.name for table in found[_SEARCH_RESULTS:]):
            parts.append(f"Other matches: {others}")
        return "\n".join(parts) or "No table matches. Try other words."

    def _describe(self, table: Table) -> str:
        if self._samples and (sql := sample_query(table)):
            limits = replace(self._limits, rows=SAMPLE_ROWS)
            with suppress(ToolError):  # a locked table still has its columns
                sample = self._workers.call(partial(self._engine.query, sql), limits)
                return describe(table, sample.rows)
        return describe(table)

    def _refresh(self) -> None:
        if not self._engine.is_ready():
            self._read_catalog()

    def _read_catalog(self) -> Catalog:
        limits = replace(
            self._limits, seconds=_CATALOG_SECONDS, memory=max(self._limits.memory, 2**32)
        )
        catalog = self._workers.call(self._engine.catalog, limits)
        for warning in catalog.warnings:
            log.warning("%s", warning)
        self._schema = Schema(catalog)
        return catalog


def _engine(
    source: str, encoding: str | None, decimal: str | None, day_first: bool | None
) -> Engine:
    source = re.sub(r"^(postgres(?:ql)?)\+\w+(?=://)|^sqlite:///", r"\1", source.strip())
    if source.startswith(("postgresql://", "postgres://")):
        try:
            from bethink.tools.database.postgres import Postgres
        except ImportError:
            raise missing_extra("database", "A PostgreSQL database") from None
        return Postgres.at(source)
    path = Path(source).expanduser().resolve()
    if not (path.is_file() or path.is_dir()):
        if re.search(r"\w\w:/|[=@]", source):  # not quoted: it may hold a password
            raise SetupError("the database is neither an existing path nor a postgresql:// URL")
        raise SetupError(f"there is no file or folder {source}")
    # By name, since to open and close the file would drop the locks of the program's connections.
    if path.is_file() and not file_type(path):
        return SQLite(path)
    try:
        from bethink.tools.database.duckdb import DuckDB
        from bethink.tools.database.importing import Options
    except ImportError:
        raise missing_extra("database", "A database of CSV, Parquet or Excel files") from None
    return DuckDB(path, Options(encoding, decimal, day_first), cache_folder().absolute() / "tables")
