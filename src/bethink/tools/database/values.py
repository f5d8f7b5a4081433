"""Finding where a query's strings are stored, after it has failed or found nothing.

The usual causes are a filter on the wrong column, and a value in the wrong case.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from bethink.tools.database.engine import Rows, Table, literal
from bethink.tools.database.schema import Schema, shown_columns

_MAX_VALUES, _MAX_COLUMNS, _MAX_ROWS = 5, 100, 10_000  # that are searched
_MAX_PLACES = 3  # that are named, for each value
_STRING = re.compile(r"'((?:[^']|'')*)'")
_OPERATORS = {"not", "in", "is", "like", "ilike", "lower", "upper"}
_TEXT_TYPE = re.compile(r"(\w*text|\w*char[\w ]*|clob|string)?(\(\d+\))?", re.I)


def found_nothing(result: Rows) -> bool:
    """There is no row, or only an aggregate over none."""
    return len(result.rows) <= 1 and all(cell in (None, 0) for row in result.rows for cell in row)


def locate(sql: str, schema: Schema, query: Callable[[str], Rows]) -> Iterator[str]:
    """A sentence for each string that is stored, but not in that form where `sql` looks for it."""
    if not (values := dict(islice(_comparisons(sql), _MAX_VALUES))):
        return
    used = schema.named_in(sql)
    columns = [
        (table, column.name)
        for table in dict.fromkeys([*used, *schema.tables])
        for column in shown_columns(table)
        if _TEXT_TYPE.fullmatch(column.type)
    ][:_MAX_COLUMNS]
    if not columns:
        return
    rows = query(_search([*values], columns)).rows
    for value, word in values.items():
        places = [(*columns[n], text) for n, text in rows if _key(text) == _key(value)]
        places = [place for place in places if place[0] in used] or places
        filtered = [p for p in places if p[0] in used and _last_word(p[1]) == word]
        if places and all(text != value for _, _, text in filtered):
            named = (
                f"{table.name}.{column}" + f" as {literal(str(text))}" * (text != value)
                for table, column, text in (filtered or places)[:_MAX_PLACES]
            )
            yield f"The value {literal(value)} is in {', '.join(named)}."


def _comparisons(sql: str) -> Iterator[tuple[str, str]]:
    """Each string, with the last word before it, which is as a rule the name of a column."""
    parts, word = _STRING.split(sql), ""
    for before, string in zip(parts[::2], parts[1::2], strict=False):
        word = _last_word(before) or word
        if string.strip() and "%" not in string and len(string) <= 100:
            yield string.replace("''", "'"), word


def _last_word(text: str) -> str:
    words: list[str] = re.findall(r"\w+", text.casefold())
    return next((word for word in reversed(words) if word not in _OPERATORS), "")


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
