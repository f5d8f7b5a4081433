from __future__ import annotations

import enum
import functools
import sqlite3
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict, Unpack

import pydantic
import pytest

from bethink import Agent, Call, Context, SetupError, tool
from bethink.models import notation
from bethink.testing import ScriptedModel

if TYPE_CHECKING:
    from collections.abc import Sequence
    from decimal import Decimal as Money

    from not_installed import Thing


def observe(function, **args):
    made = tool(function)
    result = Agent(ScriptedModel([Call(made.name, args), "ok"]), [made]).run("Try it")
    return result.steps[0].observations[0].text


def test_types_that_are_imported_only_for_the_type_checker():
    def total(amounts: Sequence[Money], context: Context) -> Thing:
        return f"{context.task}: {sum(amounts)!r}"

    assert observe(total, amounts=["0.1", "0.2"]) == "Try it: Decimal('0.3')"


def test_local_types():
    class Size(enum.Enum):
        SMALL = "small"

    @dataclass
    class Item:
        size: Size

    def order(items: list[Item]):
        return items == [Item(Size.SMALL)]

    assert observe(order, items=[{"size": "small"}]) == "true"


def test_types_in_a_closure_and_in_a_class():
    def make():
        class Item(pydantic.BaseModel):
            sku: str

        def order(item: Item):
            return isinstance(item, Item)

        return order

    class Shop:
        class Line(pydantic.BaseModel):
            count: int

        def date(self, line: Line, day: date):
            return line.count + day.day

    assert observe(make(), item={"sku": "a"}) == "true"
    assert observe(Shop().date, line={"count": 2}, day="2025-03-01") == "3"


def test_variadic_parameters():
    def find(context: Context, table: str, *ids: int, limit: int = 5, **filters: date):
        return repr((table, ids, limit, filters))

    assert observe(find, table="t") == "('t', (), 5, {})"
    seen = observe(find, table="t", ids=["1", 2], filters="2025-03-01")
    assert seen == repr(("t", (1, 2), 5, {"filters": date(2025, 3, 1)}))
    assert "since: Input should be a valid date" in observe(find, table="t", since="soon")
    assert "context: this argument cannot be set" in observe(find, table="t", context="2025-03-01")


def test_a_model_is_told_of_keyword_arguments():
    def find(table: str, **filters: str):
        """Find rows.

        Args:
            **filters: Columns to match.
        """

    assert notation.describe(tool(find)) == (
        '- find({"table": string, "any other name": string}): Find rows.\n'
        "    any other name: Columns to match."
    )


class Filters(TypedDict):
    town: str
    floor: NotRequired[int]


def test_unpacked_keyword_arguments():
    def find(**filters: Unpack[Filters]):
        return filters

    assert tool(find).parameters["required"] == ["town"]
    assert observe(find, town="Ely") == '{"town":"Ely"}'
    assert observe(find, town="Ely", floor="2") == '{"town":"Ely","floor":2}'


def test_strict_types_take_json():
    class Stay(pydantic.BaseModel, strict=True):
        day: date
        rooms: tuple[int, int]

    def book(stay: Stay):
        return f"{stay.day.month} {stay.rooms}"

    assert observe(book, stay={"day": "2025-03-01", "rooms": [1, 2]}) == "3 (1, 2)"
    assert "stay.day" in observe(book, stay={"day": "soon", "rooms": [1, 2]})


def count(shelf: str, word: str, user: str = "nobody", **options):
    """Count a word.

    Args:
        shelf: Where to look.
        word: What to count.
    """
    return f"{shelf} {word} {user}"


def test_partials():
    renamed = functools.update_wrapper(functools.partial(count, "poems", user="kim"), count)
    renamed.__name__, renamed.__doc__ = "count_poems", "Count in poems."
    made = tool(renamed)
    assert (made.name, made.description) == ("count_poems", "Count in poems.")
    assert list(made.properties) == ["word"]
    assert observe(renamed, word="sea") == "poems sea kim"
    assert "cannot be set" in observe(renamed, word="sea", user="ada")
    assert tool(functools.partial(count, shelf="poems")).description == "Count a word."


def test_callable_objects():
    @dataclass
    class Stock:
        counts: dict

        def __iter__(self):
            return iter(self.counts)

        async def __call__(self, sku: str):
            """How many are in stock.

            :param sku: The product's code.
            """
            return self.counts[sku]

    made = tool(stock := Stock({"lamp": 3}))
    assert (made.name, made.description) == ("Stock", "How many are in stock.")
    assert made.properties["sku"]["description"] == "The product's code."
    model = ScriptedModel([Call("Stock", {"sku": "lamp"}), "ok"])
    assert Agent(model, [stock]).run("Lamps?").steps[0].observations[0].text == "3"


def test_defaults_that_are_not_for_the_model():
    db, seen = sqlite3.connect(":memory:", check_same_thread=False), []

    def ask(n: int, a: sqlite3.Connection = db, b=db, log: list = seen, api_key: str = "hunter2"):
        log.append((n, a is db, b is db, api_key))

    assert list(tool(ask).properties) == ["n", "log", "api_key"]
    assert "hunter2" not in str(tool(ask).parameters)
    observe(ask, n=1)
    assert seen == [(1, True, True, "hunter2")]


def test_descriptions_in_annotations():
    def pay(
        account: Annotated[str, pydantic.Field(description="An IBAN.")],
        amount: Annotated[int, "In pence."],
        note: Annotated[str, "Shown to the payee."] | None = None,
        days: int = pydantic.Field(3, description="Until it is due."),
    ):
        """Pay.

        Args:
            amount: How much.
            days: A term.
        """
        return days

    assert [one["description"] for one in tool(pay).properties.values()] == [
        *("An IBAN.", "How much. In pence.", "Shown to the payee.", "A term. Until it is due.")
    ]
    assert observe(pay, account="GB", amount=1) == "3"


@pytest.mark.parametrize(
    ("parameters", "rest"),
    [
        (
            "Args:\n    order (int): Its number,\n        in full.",
            "Returns:\n    The amount, in pence.\n\nWarning:\n    order: never a shipped one.",
        ),
        ("Args:\n    order: Its number,\n        in full.", "Never for a shipped order."),
        (
            "Parameters\n----------\norder : int\n    Its number,\n    in full.",
            "Returns\n-------\nint\n    Pence.\n\nWarnings\n--------\nNever twice.",
        ),
        (
            ":param order: Its number,\n    in full.\n:type order: int",
            ":returns: Pence.\n:raises KeyError: If it was shipped.",
        ),
    ],
)
def test_every_part_of_a_docstring_is_given_once(parameters, rest):
    def refund(order: int): ...

    refund.__doc__ = f"Pay back.\n\nAt once.\n\n{parameters}\n\n{rest}"
    made = tool(refund)
    assert made.description == f"Pay back.\n\nAt once.\n\n{rest}"
    assert made.properties["order"]["description"] == "Its number,\nin full."


def test_a_function_with_a_schema_may_take_the_context():
    def weather(town, context: Context):
        return f"{town}: {context.task}"

    assert observe(tool(weather, schema={"properties": {"town": {}}}), town="Ely") == "Ely: Try it"


def undecorated():
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    function = count
    return wrapper


def unknown(thing: Thing): ...
def connected(db: sqlite3.Connection): ...


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: unknown, "parameter thing .*top of the module"),
        (lambda: connected, "parameter db .*functools.partial"),
        (undecorated, "functools.wraps"),
        (lambda: max, "schema="),
        (lambda: tool(connected, schema={"properties": {"town": {}}}), "does not fit its schema"),
    ],
)
def test_what_cannot_work_is_refused_with_what_to_write(mistake, advice):
    with pytest.raises(SetupError, match=advice):
        Agent(ScriptedModel([]), [mistake()])
