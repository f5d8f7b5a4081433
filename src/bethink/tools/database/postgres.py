"""PostgreSQL: a cursor in a read-only transaction that is never committed."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from bethink.core.errors import SetupError, ToolError
from bethink.core.redaction import hide_values
from bethink.tools.database.engine import READ_ONLY, Catalog, Column, Limits, Rows, Table, collect
from bethink.tools.database.workers import timed_out

_DEFAULTS = {"connect_timeout": "10", "application_name": "bethink"}
_TERMINATOR = re.compile(r";[\s;]*+(--[^\n']*+\s*+)*+\Z")
_VOLATILE = (
    "The query calls a VOLATILE function, which could have side effects. That includes random(): "
    f"use TABLESAMPLE or md5(). {READ_ONLY}"
)
# Other types stay as the server writes them: Python has no date for "infinity".
_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["int2", "int4", "int8"], int),
    **dict.fromkeys(["float4", "float8"], float),
    "numeric": Decimal,
    "bool": "t".__eq__,
}
_COLUMNS = """
SELECT c.oid::regclass::text, c.relkind IN ('v', 'f'), obj_description(c.oid, 'pg_class'),
    quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
    coalesce((SELECT array_position(k.conkey, a.attnum) FROM pg_constraint k
        WHERE k.conrelid = c.oid AND k.contype = 'p'), 0),
    (SELECT min(format('%s(%I)', k.confrelid::regclass, f.attname))
        FROM pg_constraint k JOIN pg_attribute f ON f.attrelid = k.confrelid
            AND f.attnum = k.confkey[array_position(k.conkey, a.attnum)]
        WHERE k.conrelid = c.oid AND k.contype = 'f' AND k.conparentid = 0),
    col_description(c.oid, a.attnum)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
    AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')
    AND has_column_privilege(c.oid, a.attnum, 'SELECT')
ORDER BY n.nspname, c.relname, a.attnum
"""


@dataclass(frozen=True)
class Postgres:
    settings: dict[str, Any] = field(repr=False)
    dialect = "PostgreSQL"

    @classmethod
    def at(cls, url: str) -> "Postgres":
        # With a bare "@" or "/" in the password, part of it would be looked up as a host.
        if "@" not in re.sub(r"^\w+://([^@/]*@)?", "", url):
            try:
                return cls(_DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"})
            except (psycopg.Error, ValueError):  # its message may quote the password
                pass
        raise SetupError(
            "the database's URL is not of the form postgresql://USER:PASSWORD@HOST/NAME, "
            "with any @, / or % in a value written as %40, %2F or %25"
        )

    def is_ready(self) -> bool:
        return True

    def catalog(self, limits: Limits) -> Catalog:
        with self._connect(limits) as connection:
            rows = connection.execute(_COLUMNS).fetchall()
        tables = [
            Table(name, tuple(Column(*row[3:]) for row in columns), is_view, comment)
            for (name, is_view, comment), columns in groupby(rows, lambda row: row[:3])
        ]
        return Catalog(tables, [])

    def query(self, sql: str, limits: Limits) -> Rows:
        sql = _TERMINATOR.sub("", sql)
        with self._connect(limits) as connection:
            # The server takes one statement in a prepared query, and only a SELECT in a cursor.
            connection.execute(f"DECLARE result NO SCROLL CURSOR FOR {sql}", prepare=True)
            if _is_volatile(connection, sql):
                raise ToolError(_VOLATILE)
            cursor = connection.execute(f"FETCH {limits.rows + 1} FROM result")
            names = [column.name for column in cursor.description or ()]
            return collect(names, _rows(cursor), limits)

    @contextmanager
    def _connect(self, limits: Limits) -> Iterator[psycopg.Connection[Any]]:
        try:
            with closing(psycopg.connect(**self.settings)) as connection:
                connection.read_only = True
                connection.execute(
                    f"SET LOCAL statement_timeout = {max(1, round(limits.seconds * 1000))};"
                    "SET LOCAL cursor_tuple_fraction = 1; SET LOCAL synchronize_seqscans = off"
                )
                yield connection
        except psycopg.errors.QueryCanceled:
            raise timed_out(limits) from None
        except psycopg.Error as error:
            parts = [f"{error.diag.message_primary or error}.", error.diag.message_hint]
            parts += [READ_ONLY] * (error.sqlstate in ("42601", "25006", "0A000"))
            message = " ".join(filter(None, parts))
            raise ToolError(hide_values(message, [self.settings.get("password", "")])[0]) from None


def _is_volatile(connection: psycopg.Connection[Any], sql: str) -> bool:
    """Asks the planner, which inlines a WITH query only if it is free of side effects.

    A read-only transaction does not stop pg_terminate_backend, lo_export, pg_read_file or dblink,
    and set_config can undo a change of role. All are volatile. `sql` must be known to parse alone.
    """
    plan = connection.execute(
        f"EXPLAIN WITH side_effects AS NOT MATERIALIZED ({sql}\n) SELECT FROM side_effects",
        prepare=True,
    )
    return any("CTE Scan on side_effects" in line for (line,) in plan)


def _rows(cursor: psycopg.Cursor[Any]) -> Iterator[list[Any]]:
    result = cursor.pgresult
    assert result is not None
    by_oid = {psycopg.postgres.types[name].oid: parse for name, parse in _PARSERS.items()}
    parsers = [by_oid.get(result.ftype(column), str) for column in range(result.nfields)]
    for row in range(result.ntuples):
        cells = ((parse, result.get_value(row, column)) for column, parse in enumerate(parsers))
        yield [None if data is None else parse(data.decode()) for parse, data in cells]
