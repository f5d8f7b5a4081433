import enum
import json
from datetime import date

import pydantic
import pytest

from bethink import Agent, Call, SetupError, ToolError, calculate, today, tool
from bethink.testing import ScriptedModel


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(pydantic.BaseModel):
    town: str
    floor: int = 0


async def ship(to: Address, speed: Speed = Speed.SLOW, boxes: int = 1):
    """Send a parcel.

    Args:
        to: Where it goes.
        boxes: How many.
    """
    return {"town": to.town, "is_fast": speed is Speed.FAST, "boxes": boxes}


def observe(function, **args):
    made = function if hasattr(function, "effect") else tool(function)
    result = Agent(ScriptedModel([Call(made.name, args), "ok"]), [made]).run("Try it")
    assert result.status == "done"
    return result.steps[0].observations[0]


def test_a_signature_and_docstring_become_the_schema():
    made = tool(ship)
    assert (made.name, made.description, made.effect) == ("ship", "Send a parcel.", "external")
    assert made.parameters["required"] == ["to"]
    assert made.properties["boxes"] == {"type": "integer", "default": 1, "description": "How many."}


def test_arguments_arrive_as_the_declared_types():
    seen = observe(ship, to={"town": "Ely"}, speed="fast", boxes="2")
    assert json.loads(seen.text) == {"town": "Ely", "is_fast": True, "boxes": 2}


@pytest.mark.parametrize(
    ("args", "named"),
    [({}, "to"), ({"to": {"town": "Ely"}, "speed": "warp"}, "speed"), ({"to": {}, "x": 1}, "x")],
)
def test_wrong_arguments_are_named(args, named):
    seen = observe(ship, **args)
    assert seen.error
    assert f"{named}:" in seen.text


@pytest.mark.parametrize(
    ("raised", "said"),
    [
        (KeyError("k"), "KeyError: 'k'"),
        (ToolError("Shut."), "Error: Shut."),
        (SystemExit(), "Exit"),
    ],
)
def test_an_exception_is_an_observation(raised, said):
    def fail():
        raise raised

    seen = observe(fail)
    assert seen.error
    assert said in seen.text


@pytest.mark.parametrize("nothing", [None, "", " \n", [], {}])
def test_an_empty_result_says_so(nothing):
    assert "result is empty" in observe(tool(lambda: nothing, name="probe")).text


def test_a_tool_from_a_schema_checks_its_arguments():
    schema = {"properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    double = tool(lambda n: n * 2, name="double", schema=schema)
    assert observe(double, n=4).text == "8"
    assert "minimum" in observe(double, n=0).text


def test_all_bfcl_schemas_load(shared):
    lines = [line for file in (shared / "bfcl").glob("*.jsonl") for line in file.open()]
    schemas = [schema for line in lines for schema in json.loads(line)["function"]]
    assert len(schemas) > 1000
    assert [tool(dict, schema=one).name for one in schemas] == [one["name"] for one in schemas]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: tool(ship, effect="write"),
        lambda: tool(lambda: 1),
        lambda: tool(ship, schema={"type": "object", "required": 3}),
        lambda: Agent("local", [ship, tool(ship)]),
        lambda: Agent("local", ["ship"]),
    ],
)
def test_mistakes_in_defining_tools_are_refused(mistake):
    with pytest.raises(SetupError):
        mistake()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1756 + (1827 - 1770)", "1813"),
        ("0.1 + 0.2", "0.3"),
        ("2^10", "1024"),
        ("1,200 × 3 =", "3600"),
        ("max(1,200)", "200"),
        ("max(1,200, 950)", "1200"),
        ("sqrt(1,000,000) * 1,000", "1000000"),
        ("round(sqrt(2), 3)", "1.414"),
    ],
)
def test_the_calculator(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "factorial(10**9)", "round(1, -10**9)", "1/0", "(-1)**0.5", "1e308*10", ""),
        *("__import__('os')", "(1).real", "'a' * 9", "[1] * 9", "(" * 400 + "1" + ")" * 400),
    ],
)
def test_the_calculator_refuses(expression):
    with pytest.raises(ToolError):
        calculate(expression)


def test_today():
    before = date.today()
    assert date.fromisoformat(today()[:10]) in (before, date.today())
