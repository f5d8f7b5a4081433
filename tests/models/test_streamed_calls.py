"""The calls that are run are those that the model made, digit for digit, however they arrive."""

import json
from decimal import Decimal

import pytest

from bethink import Agent, Call
from bethink.core.model import Prompt
from bethink.models import chat
from live import cases
from live.cases import ADA, BOB, LAST, TASK, locker_of
from services import Anthropic, Reply
from services.fixtures import only

pytest_plugins = ["services.fixtures"]

A, B = '{"n": 1}', '{"n": 2}'


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


FRAGMENTS = {
    "whole calls": ([part("f", A), part("f", B)], [A, B]),
    "the same call twice": ([part("f", A), part("f", A)], [A, A]),
    "objects": ([part("f", {"n": 1}), part("f", {"n": 2})], [A, B]),
    "names, then arguments": ([part("f", ""), part(None, A), part("f"), part(None, B)], [A, B]),
    "a name on every piece": ([part("f", p) for p in ("", A[:3], A[3:], B[:3], B[3:])], [A, B]),
    "a name again at the end": ([part("f", A), part("f", "")], [A]),
    "empty ids": ([part("f", A, id=""), part("f", B, id="")], [A, B]),
    "one id for all": ([part("f", A, id="x"), part("f", B, id="x")], [A, B]),
    "a call sent again": ([part("f", A[:3], id="x"), part(None, A[3:]), part("f", A, id="x")], [A]),
    "an id on every piece": (
        [part("f", A[:3], id="x"), part(None, A[3:], id="y"), part(id="z")],
        [A],
    ),
    "a late id": ([part("f", A[:3]), part("f", A[3:], id="x")], [A]),
    "an id before its name": ([part("f", A, id="x"), part(id="y"), part("f", B)], [A, B]),
    "interleaved by id": (
        [part("f", id="x"), part("f", id="y"), part(None, B, id="y"), part(None, A, id="x")],
        [A, B],
    ),
    "no arguments": ([part("g", ""), part("f", A), part("g", "{}")], ["{}", A, "{}"]),
    "a broken call first": ([part("g", A[:3]), part("f", B)], [A[:3], B]),
}


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "one index"])
@pytest.mark.parametrize("case", FRAGMENTS)
def test_fragments_with_no_useful_index_are_joined(case, index):
    fragments, expected = FRAGMENTS[case]
    chunks = [{"choices": [{"delta": {"tool_calls": [one | index]}}]} for one in fragments]
    chunks.append({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})
    calls = chat.read_completion(chunks, Prompt(())).replies[0].calls
    assert [call.arguments for call in calls] == expected
    assert len({call.id for call in calls}) == len(calls)


@only(Anthropic)
def test_blocks_that_share_an_index_and_have_no_ids_are_told_apart(service):
    service.sloppiness, service.script = "one index", [Reply("Both.", ADA, BOB), LAST]
    assert cases.calls_in(Agent(service.connect(), [locker_of]).run(TASK)) == [ADA, BOB]


def test_no_digit_is_lost_on_the_way_in_or_back(service, run):
    def pay(account: int, amounts: list[Decimal]):
        """Pay."""

    numbers = {"account": 2**64 + 1, "amounts": [Decimal("1.234567890123456789")]}
    service.script = [Reply(Call("pay", numbers), thought="Pay."), "Paid."]
    result = run(service.connect(), [pay]).raise_for_status()
    [call] = next(event for event in result.trace if hasattr(event, "replies")).replies[0].calls
    assert json.loads(call.arguments, parse_float=Decimal) == numbers
    sent_back = json.dumps(service.requests[-1].body)
    assert str(numbers["account"]) in sent_back and "1.234567890123456789" in sent_back
