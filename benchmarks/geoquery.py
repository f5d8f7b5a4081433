"""GeoQuery's cases, agent and grader, for the benchmarks that use them.

DATA is a folder with train.jsonl, test.jsonl and geography.sqlite. A record has `question`,
`answer`, which is a list of values, `sql`, and `shape`, a number for the form of that query.
"""

import random
import re
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from sqlite3 import connect

from bethink import Agent, Call, Database
from bethink.evals import Case, Suite, read_records
from bethink.evals.answers import holds

INSTRUCTIONS = (
    "Answer from the database. Give only the value, or all the values with commas between them."
)
MAX_STEPS = 6
_KEYWORD = re.compile(
    r"\b(select|distinct|from|where|and|or|not|in|as|group by|order by|having|desc|limit|count|sum"
    r"|avg|min|max)\b"
)
_NUMBER = re.compile(r"-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")


def cases(data, split, count=None):
    """The first `count` of a fixed shuffle, so that a longer run extends a shorter one."""
    records = list(enumerate(read_records(Path(data, f"{split}.jsonl"))))
    random.Random(0).shuffle(records)
    return [
        Case(
            record["question"],
            ", ".join(map(str, record["answer"])),
            id=f"{split}-{number}",
            data={"values": record["answer"], "shape": record["shape"], "sql": record["sql"]},
        )
        for number, record in records[:count]
    ]


def with_reference(case):
    """With its query as the expected call, less the data set's aliases and capitals."""
    sql = re.sub(r" AS (?!DERIVED)\w+alias\d+|\b(?!DERIVED)\w+alias\d+\.", "", case.data["sql"])
    if re.search(r"FROM \w+ ,|JOIN", sql):  # a join needs them
        sql = case.data["sql"]
    sql = re.sub(r"(?<=\() | (?=[),;])", "", sql.lower().replace('"', "'"))
    return replace(case, calls=[Call("query", {"sql": _KEYWORD.sub(lambda m: m[0].upper(), sql)})])


def agent(data, model=None, **settings):
    settings = {"instructions": INSTRUCTIONS, "max_steps": MAX_STEPS} | settings
    return Agent(model, [Database(Path(data, "geography.sqlite"))], **settings)


def suite(data, split, count=None):
    def values(result, case):
        return is_right(result.answer or "", case.data["values"], case.task, _names(data))

    return Suite("geoquery", cases(data, split, count), {"values": values})


def is_right(answer, values, question, names):
    """It gives every value, and no other name or number of their sort, the question's aside."""
    if not isinstance(values[0], str):
        given = _numbers(answer)
        return all(any(_is_near(one, value) for one in given) for value in values) and all(
            any(_is_near(one, value) for value in values) for one in given - _numbers(question)
        )
    allowed = " ; ".join([question, *values])
    rest = answer.lower()
    for value in sorted(values, key=len, reverse=True):
        rest = rest.replace(value, ";")
    sorts = [column for column in names if {*values} <= column]
    has_others = bool(sorts) and all(
        any(name in rest and holds(rest, name) and not holds(allowed, name) for name in column)
        for column in sorts
    )
    return all(holds(answer, value) for value in values) and not has_others


def _numbers(text):
    return {float(number.replace(",", "")) for number in _NUMBER.findall(text)}


def _is_near(given, value):
    """A fraction may be rounded."""
    return abs(given - value) <= (0 if value == int(value) else abs(value) / 200)


@cache
def _names(data):
    """A set for each sort of name."""
    queries = [
        "SELECT state_name FROM state",
        "SELECT city_name FROM city UNION SELECT capital FROM state",
        "SELECT river_name FROM river",
        "SELECT lake_name FROM lake",
        "SELECT mountain_name FROM mountain",
        "SELECT highest_point FROM highlow UNION SELECT lowest_point FROM highlow",
        "SELECT highest_elevation FROM highlow UNION SELECT lowest_elevation FROM highlow",
    ]
    uri = f"{Path(data, 'geography.sqlite').resolve().as_uri()}?mode=ro"
    with closing(connect(uri, uri=True)) as database:
        return [{str(name) for (name,) in database.execute(query)} for query in queries]
