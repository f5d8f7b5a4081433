import asyncio
import concurrent.futures
import itertools
import json
import sqlite3
import sys
import threading
from collections import deque, namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy
import pydantic
import pytest

from bethink import Agent, Call, Image, Observation, Source, tool
from bethink.core import results
from bethink.testing import ScriptedModel

PNG = b"\x89PNG\r\n\x1a\n\0" + bytes(range(256))
FIRST, SECOND = Image.of(PNG), Image.of(PNG + b"2")


def observe(function, **options):
    made = tool(function, name="probe", effect="read", **options)
    result = Agent(ScriptedModel([Call("probe", {}), "ok"]), [made]).run("Try it")
    assert result.status == "done"
    return result.steps[0].observations[0]


class Order:
    def __init__(self):
        self.id, self.api_key, self._cents, self.same = 17, "hunter2", 1990, self

    @property
    def total(self):
        return Decimal(self._cents).scaleb(-2)


class Slotted:
    __slots__ = ("town", "unset")

    def __init__(self):
        self.town = "Ely"

    def __repr__(self):
        return "<Slotted>"


class Named:
    def __str__(self):
        return "Ely, by train"


class Lazy:
    def __iter__(self):
        return iter(range(30))

    def __repr__(self):
        return "<Lazy [0, 1, ...]>"


@dataclass
class Scan:
    pages: list


class Report(pydantic.BaseModel):
    cover: Image
    raw: bytes = b""


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (lambda: Decimal("1.234567890123456789"), "1.234567890123456789"),
        (lambda: {"a", "c", "b"}, ["a", "b", "c"]),
        (lambda: map(str, range(2)), ["0", "1"]),
        (
            lambda: {"rows": (n for n in range(2)), "keys": {1: 2}.keys()},
            {"rows": [0, 1], "keys": [1]},
        ),
        (lambda: deque([namedtuple("Point", "x y")(1, 2)]), [{"x": 1, "y": 2}]),
        (lambda: numpy.arange(2000), list(range(2000))),
        (lambda: {numpy.int64(1): numpy.array(["2025-03-01"], "M8[D]")}, {"1": ["2025-03-01"]}),
        (lambda: {date(2025, 3, 1): [b"text"]}, {"2025-03-01": ["text"]}),
        (lambda: sqlite3.connect(":memory:").execute("select 41"), [[41]]),
        (
            Order,
            {"id": 17, "api_key": "[redacted]", "same": "[circular reference]", "total": "19.90"},
        ),
        (lambda: SimpleNamespace(n=numpy.arange(2)), {"n": [0, 1]}),
        (lambda: {Path("a"): 1, (1, 2): "\ud800"}, {"a": 1, "1,2": "?"}),
        (Slotted, {"town": "Ely"}),
        (lambda: [Named(), KeyError("k")], ["Ely, by train", "KeyError: 'k'"]),
        (Lazy, list(range(30))),
    ],
)
def test_a_result_arrives_whole(make, data):
    text = observe(lambda: make()).text
    assert (text if isinstance(data, str) else json.loads(text)) == data


def test_tables_keep_every_row_and_label():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"id": range(100), "note": ["x" * 80] * 100})
    lines = observe(lambda: frame).text.splitlines()
    assert lines == ["100 rows, as CSV:", "id,note", *(f"{n},{'x' * 80}" for n in range(100))]
    totals = pandas.Series([3, 4], ["Ely", "Rye"], name="sold")
    assert observe(lambda: totals).text == "2 rows, as CSV:\n,sold\nEly,3\nRye,4\n"
    assert observe(lambda: [pandas.NaT, pandas.NA]).text == "[null,null]"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ([FIRST, SECOND], '["[image 1]","[image 2]"]'),
        ({"front": PNG, "back": [SECOND]}, '{"front":"[image 1]","back":["[image 2]"]}'),
        (Scan([FIRST, SECOND]), '{"pages":["[image 1]","[image 2]"]}'),
        (Report(cover=FIRST, raw=PNG + b"2"), '{"cover":"[image 1]","raw":"[image 2]"}'),
    ],
)
def test_images_are_attached_wherever_they_are(result, text):
    seen = observe(lambda: result)
    assert (seen.text, seen.images) == (text, (FIRST, SECOND))


def test_images_past_the_limit_are_named():
    seen = observe(lambda: [FIRST] * 21)
    assert len(seen.images) == 20
    assert "image 21, not shown" in seen.text


def test_a_generator_runs_to_its_end_and_its_return_value_counts():
    def refuses():
        return "REFUSED"
        yield

    def works():
        progress = {}
        for progress["done"] in (1, 2):
            yield progress
        return "sent"

    async def cites():
        yield "looking"
        await asyncio.sleep(0)
        yield Observation("found", sources=(Source("Ely", "ely.txt"),))

    assert observe(refuses).text == "REFUSED"
    assert observe(works).text == '{"yielded":[{"done":1},{"done":2}],"returned":"sent"}'
    for function in (cites, lambda: cites()):
        assert observe(function) == Observation('["looking","found"]', (Source("Ely", "ely.txt"),))


def test_a_failure_while_iterating_is_the_calls_failure():
    def breaks():
        yield 1
        raise ValueError("jammed")

    async def breaks_later():
        yield 1
        raise ValueError("jammed")

    async def returns_one():
        return {"rows": breaks()}

    for function in (breaks, breaks_later, returns_one):
        assert observe(function) == Observation("Error: ValueError: jammed", error=True)


def test_work_that_was_never_started_is_no_success():
    async def send():
        yield "sent"

    seen = observe(lambda: [send()])
    assert seen.error
    assert "never awaited" in seen.text


def test_a_generator_is_timed_out_and_stopped():
    stopped = threading.Event()

    def endless():
        try:
            while True:
                yield stopped.wait(0.01)
        finally:
            stopped.set()

    assert "gave no result" in observe(endless, timeout=0.05).text
    assert stopped.wait(10)


def test_an_endless_iterator_is_visibly_bounded(monkeypatch):
    monkeypatch.setattr(results, "MAX_ITEMS", 3)
    note, *items = json.loads(observe(lambda: itertools.count()).text)
    assert (note, items) == ("[Incomplete: it was stopped after these 3 items.]", [0, 1, 2])


@pytest.mark.parametrize(
    "error",
    [
        SystemExit(2),
        asyncio.CancelledError(),
        concurrent.futures.CancelledError(),
        BaseExceptionGroup("both", [SystemExit(2), KeyError("k")]),
    ],
    ids=repr,
)
def test_control_flow_exceptions_are_the_calls_failure(error):
    def fails():
        raise error

    async def fails_later():
        await asyncio.sleep(0)
        raise error

    async def fails_midway():
        yield 1
        raise error

    for function in (fails, fails_later, fails_midway):
        seen = observe(function)
        assert seen.error
        assert "SystemExit(2)" in seen.text or "CancelledError" in seen.text


def test_cancelling_the_run_still_cancels_the_tool():
    async def scenario():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def waits():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        agent = Agent(ScriptedModel([Call("waits", {})]), [tool(waits, effect="read")])
        run = asyncio.create_task(agent.arun("Go"))
        await started.wait()
        run.cancel()
        await asyncio.wait([run])
        await asyncio.wait_for(cancelled.wait(), 10)
        return run.cancelled()

    assert asyncio.run(scenario())


@pytest.mark.parametrize("fail", [{}.__getitem__, sys.exit, abs])
def test_any_exception_from_an_output_validator_rejects_that_answer(fail):
    class Pick(pydantic.BaseModel):
        file: str

        @pydantic.field_validator("file")
        @classmethod
        def known(cls, value):
            return value if value == "f1" else fail(value)

    model = ScriptedModel(['{"file": "f9"}', '{"file": "f1"}'])
    assert Agent(model, output=Pick).run("Pick.").output == Pick(file="f1")
    assert "does not fit" in model.prompts[-1][-1].text


def test_a_decimal_in_a_typed_answer_keeps_its_digits():
    class Bill(pydantic.BaseModel):
        total: Decimal
        note: str

    answer = '{"total": 1.234567890123456789, "note": "a \\"b\\", c"}'
    output = Agent(ScriptedModel([answer]), output=Bill).run("Bill?").output
    assert output == Bill(total="1.234567890123456789", note='a "b", c')
