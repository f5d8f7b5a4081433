"""Finding where a query's strings are stored, after it has failed or found nothing.

The usual causes are a filter on the wrong column, and a value in the wrong case.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from bethink.tools.database.engine import Rows, Table, literal
from bethink.tools.database.schema import Schema, is_named_in, shown_columns

_MAX_VALUES, _MAX_COLUMNS, _MAX_ROWS = 3, 100, 10_000  # that are searched
_MAX_PLACES = 3  # that are named, for each value
_STRING = re.compile(r"'((?:[^']|'')*)'")
_TEXT_TYPE = re.compile(r"(\w*text|\w*char[\w ]*|clob|string)?(\(\d+\))?", re.I)


def found_nothing(result: Rows) -> bool:
    """There is no row, or only an aggregate over none."""
    return len(result.rows) <= 1 and all(cell in (None, 0) for row in result.rows for cell in row)


def locate(sql: str, schema: Schema, query: Callable[[str], Rows]) -> Iterator[str]:
    """A sentence for each string that is stored, but not as it is in a column that `sql` names."""
    strings = dict.fromkeys(one.replace("''", "'") for one in _STRING.findall(sql))
    values = [one for one in strings if one.strip() and "%" not in one and len(one) <= 100]
    used = schema.named_in(sql)
    columns = [
        (table, column.name)
        for table in dict.fromkeys([*used, *schema.tables])
        for column in shown_columns(table)
        if _TEXT_TYPE.fullmatch(column.type)
    ][:_MAX_COLUMNS]
    if not (values and columns):
        return
    rows = query(_search(values[:_MAX_VALUES], columns)).rows
    for value in values[:_MAX_VALUES]:
        places = [(*columns[n], text) for n, text in rows if _key(text) == _key(value)]
        places = [place for place in places if place[0] in used] or places
        filtered = [p for p in places if p[0] in used and is_named_in(p[1], sql)]
        if places and all(text != value for _, _, text in filtered):
            named = (
                f"{table.name}.{column}" + f" as {literal(str(text))}" * (text != value)
                for table, column, text in (filtered or places)[:_MAX_PLACES]
            )
            yield f"The value {literal(value)} is in {', '.join(named)}."


def _search(values: Sequence[str], columns: Sequence[tuple[Table, str]]) -> str:
    wanted = ", ".join(f"lower(trim({literal(value)}))" for value in values)
    selects = (
        f"SELECT {number}, CAST(cell AS TEXT) "
        f"FROM (SELECT {column} AS cell FROM {table.name} LIMIT {_MAX_ROWS}) AS first_rows "
        f"WHERE lower(trim(cell)) IN ({wanted})"
        for number, (table, column) in enumerate(columns)
    )
    return f"SELECT DISTINCT * FROM ({' UNION ALL '.join(selects)}) AS found ORDER BY 1, 2"


def _key(text: object) -> str:
    return str(text).strip().lower()
