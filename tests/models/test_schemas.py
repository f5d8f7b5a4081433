"""Schemas that a service refuses or cuts down are sent in a form that it takes."""

import enum
import json

import jsonschema
import pytest
from pydantic import BaseModel, Field

import bethink
from bethink import Agent, Call
from bethink.models.hosted import schemas

pytest_plugins = ["services.fixtures"]

TEXT = {"type": "string"}
EITHER = {
    "type": "object",
    "properties": {"id": TEXT, "url": TEXT},
    "anyOf": [{"required": ["id"]}, {"required": ["url"]}],
}


class Unit(enum.Enum):
    METRES = "metres"


class Route(BaseModel):
    unit: Unit
    stops: int = Field(3, le=9)
    detour: "Route | None" = None


def plan(start: tuple[float, str], route: Route, tags: list | None = None):
    """Plan a trip."""
    return "Planned."


def with_schema(parameters):
    return bethink.tool(lambda **given: "Fetched.", name="fetch", schema=parameters)


def test_tuples_references_and_unions_reach_every_service(service):
    trip = {"start": [1.5, "north"], "route": {"unit": "metres"}}
    service.script = [Call("fetch", {}), Call("plan", trip), "Done."]
    result = Agent(service.connect(), [plan, with_schema(EITHER)]).run("Go").raise_for_status()
    assert [step.observations[0].error for step in result.steps[:2]] == [True, False]
    sent = service.requests[0]
    jsonschema.validate(trip, sent.tools["plan"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(trip | {"route": {"unit": "feet"}}, sent.tools["plan"])
    assert "(id) or (url)" in json.dumps(sent.body)


def test_a_root_union_keeps_its_branches_arguments():
    def branch(kind, name):
        return {"properties": {"kind": {"const": kind}, name: TEXT}, "required": ["kind", name]}

    union = {"type": "object", "oneOf": [{"$ref": "#/$defs/A"}, branch("b", "y")]}
    sent = schemas.function(with_schema(union | {"$defs": {"A": branch("a", "x")}}))
    kind = {"anyOf": [{"const": "a"}, {"const": "b"}]}
    assert sent["parameters"]["properties"] == {"kind": kind, "x": TEXT, "y": TEXT}
    assert sent["parameters"]["required"] == ["kind"]
    assert sent["description"].endswith('(kind="a", x) or (kind="b", y).')


def test_a_root_intersection_requires_what_each_part_does():
    parts = [{"properties": {name: TEXT}, "required": [name]} for name in "xy"]
    sent = schemas.function(with_schema({"type": "object", "allOf": parts}))["parameters"]
    assert (sent["properties"], sent["required"]) == ({"x": TEXT, "y": TEXT}, ["x", "y"])


def test_ollama_is_told_in_words_what_it_would_drop():
    route = schemas.ollama_function(bethink.tool(plan))["parameters"]["properties"]["route"]
    assert json.loads(route["properties"]["stops"]["description"]) == {"default": 3, "maximum": 9}
    assert route["properties"]["detour"]["anyOf"] == [{"type": "object"}, {"type": "null"}]
