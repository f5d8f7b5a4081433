"""Files as tables. They are imported into a cached DuckDB file, and queries can reach only that."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import duckdb
from filelock import FileLock

from bethink.core.errors import ToolError
from bethink.tools.credentials import is_private
from bethink.tools.database.engine import (
    READ_ONLY,
    Catalog,
    Column,
    Limits,
    Rows,
    Table,
    collect,
    file_type,
    literal,
    quote,
)
from bethink.tools.database.importing import VERSION, Options, import_files
from bethink.tools.database.workers import out_of_memory

_MAX_FILES = 2000
_NOT_SEARCHED = re.compile(r"\..*|~\$.*|__\w+|node_modules|site-packages")  # "~$" is Excel's lock
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": min(4, os.cpu_count() or 1),
}
_LOCKED = {"temp_directory": "", "enable_external_access": False, "lock_configuration": True}
_COLUMNS = """
SELECT table_name, t.comment, column_name, data_type, c.comment
FROM duckdb_tables() t JOIN duckdb_columns() c USING (table_name, table_oid)
ORDER BY table_name, column_index
"""


@dataclass(frozen=True)
class DuckDB:
    source: Path
    options: Options
    cache: Path
    dialect = "DuckDB"

    def is_ready(self) -> bool:
        return self._copy_of(self._files()).exists()

    def catalog(self, limits: Limits) -> Catalog:
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy = self._copy_of(files := self._files())
        with FileLock(copy.parent.with_suffix(".lock")):
            if not copy.exists():
                self._import(files, copy, limits)
            with _connect(copy, limits) as connection:
                tables = list(_tables(connection))
            return Catalog(tables, json.loads(copy.with_suffix(".json").read_bytes()))

    def query(self, sql: str, limits: Limits) -> Rows:
        if not (copy := self._copy_of(self._files())).exists():
            raise ToolError("The files are being changed. Try again.")
        with _connect(copy, limits) as connection:
            kinds = [statement.type.name for statement in connection.extract_statements(sql)]
            if kinds != ["SELECT"]:
                raise ToolError(READ_ONLY)
            connection.execute(sql)
            names = [column[0] for column in connection.description]
            return collect(names, iter(connection.fetchone, None), limits)

    def _files(self) -> dict[str, Path]:
        """By relative name. No link leads out of the folder, and no private file is included."""
        if not self.source.is_dir():
            return {self.source.name: self.source}
        files = {}
        for folder, folders, names in os.walk(self.source):
            folders[:] = filter(_is_searched, folders)
            for path in (Path(folder, name) for name in filter(_is_searched, names)):
                if file_type(path) and path.is_file():
                    real = path.resolve()
                    is_inside = real.is_relative_to(self.source)
                    if is_inside and all(map(_is_searched, real.relative_to(self.source).parts)):
                        files[path.relative_to(self.source).as_posix()] = real
            if len(files) > _MAX_FILES:
                raise ToolError(f"The folder has more than {_MAX_FILES:,} data files.")
        return dict(sorted(files.items()))

    def _copy_of(self, files: dict[str, Path]) -> Path:
        stats = ((name, path.stat()) for name, path in files.items())
        state = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
        folder = _digest(self.source, self.options, VERSION, duckdb.__version__)
        return self.cache / folder / f"{_digest(state)}.duckdb"

    def _import(self, files: dict[str, Path], copy: Path, limits: Limits) -> None:
        shutil.rmtree(copy.parent, ignore_errors=True)  # outdated copies
        copy.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
            settings = _SETTINGS | {"memory_limit": f"{limits.memory // 2}B"}
            with duckdb.connect(
                built := Path(scratch, "imported.duckdb"), config=settings
            ) as connection:
                warnings = import_files(connection, files, self.options, Path(scratch))
            copy.with_suffix(".json").write_text(json.dumps(warnings))
            built.replace(copy)


@contextmanager
def _connect(copy: Path, limits: Limits) -> Iterator[duckdb.DuckDBPyConnection]:
    settings = _SETTINGS | {"memory_limit": f"{limits.memory}B"}
    try:
        with duckdb.connect(copy, read_only=True, config=settings) as connection:
            for name, value in _LOCKED.items():
                connection.execute(f"SET {name} = {literal(str(value))}")
            yield connection
    except duckdb.OutOfMemoryException:
        raise out_of_memory(limits) from None
    except duckdb.PermissionException:
        raise ToolError("A query cannot open files. Use the tables by their names.") from None
    except duckdb.Error as error:
        raise ToolError(str(error).partition("\n\nLINE")[0]) from None


def _tables(connection: duckdb.DuckDBPyConnection) -> Iterator[Table]:
    keywords = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    reserved = {word for (word,) in connection.execute(keywords).fetchall()}

    def spell(name: str) -> str:
        return name if name.isidentifier() and name.lower() not in reserved else quote(name)

    for (name, comment), rows in groupby(connection.execute(_COLUMNS).fetchall(), lambda r: r[:2]):
        columns = tuple(Column(spell(row[2]), row[3], comment=row[4]) for row in rows)
        yield Table(spell(name), columns, comment=comment)


def _is_searched(name: str) -> bool:
    return not (_NOT_SEARCHED.fullmatch(name) or is_private(name))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]
