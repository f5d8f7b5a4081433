"""A call with a made-up argument is not made. The engine is scripted, with each token's odds."""

import json
import math
import re
from pathlib import Path

import pytest

from bethink import Agent, Call, Example, LocalModel, Move, ask_user, tool
from bethink.core.messages import Message, RawCall
from bethink.models.local.call_format import TAGGED
from bethink.models.local.guesses import Evidence
from bethink.models.local.template import ChatTemplate

SOURCE = (Path(__file__).parent / "data/templates/smollm3.jinja").read_text(encoding="utf-8")


def tokens(text, probability):
    return [{"token": one, "logprob": math.log(probability)} for one in re.findall(r"\w+|\W", text)]


def call(name, **arguments):
    return TAGGED.write(name, json.dumps(arguments))


class ScriptedEngine:
    template, has_tools, window, taught_on = ChatTemplate(SOURCE), True, 4096, None

    def __init__(self, texts):
        self.texts, self.bodies = list(texts), []

    async def preload(self, prefix):
        return 0

    async def send(self, body, on_delta=None, should_abort=None):
        if body["max_tokens"] == 1:
            return [{"choices": [{"text": self.texts[0][0], "finish_reason": "length"}]}]
        self.bodies.append(body)
        text = self.texts.pop(0)
        logprobs = {"content": tokens(text, 0.5)}
        return [{"choices": [{"text": text, "finish_reason": "stop", "logprobs": logprobs}]}]


@tool(effect="read")
def orders(customer: str):
    """List a customer's orders."""
    return ["A-17"]


@tool
def refund(order_id: str, amount: int = 0):
    """Pay an order back."""
    return "Paid."


@tool
def wipe(customer: str):
    """Delete a customer."""


def run(task, texts, tools=(orders, refund, wipe), **settings):
    model = LocalModel()
    model._engine = engine = ScriptedEngine(texts)
    result = Agent(model, tools, **settings).run(task)
    assert engine.texts == []
    return result, [str(call) for step in result.steps for call in step.calls], engine.bodies


@pytest.mark.parametrize(
    ("said", "name", "value", "probability", "is_guess"),
    [
        ("Wake me.", "hour", 7, 0.5, True),
        ("Wake me at 7 pm.", "hour", 19, 0.99, False),
        ("Wake me at 07:00.", "hour", 7, 0.5, False),
        ("At 09:00.", "time", "14:00", 0.5, True),
        ("Heat it.", "room", "kitchen", 0.5, True),
        ("Heat the Kitchen.", "room", "kitchen", 0.5, False),
        ("Close it.", "ticketId", 123, 1, True),
        ("Close 1234.", "ticket_id", 123, 1, True),
        ("Close 123.", "ticket_id", "#123", 0.5, False),
        ("The office heater.", "device_id", "office_heater", 1, True),
        ("Write to Bob.", "to", "bob@example.com", 1, True),
        ("What is here?", "command", "ls", 0.5, False),
        ("Greet her.", "note", "Good morning to you all", 0.5, False),
        ("Dim it.", "on", False, 0.5, False),
    ],
)
def test_what_is_a_guess(said, name, value, probability, is_guess):
    schema = {"type": "object", "properties": {name: {}}, "required": [name]}
    evidence = Evidence([Message("user", said)], [tool(dict, name="do", schema=schema)])
    written = json.dumps({name: value})
    found = evidence.guessed(RawCall("a", "do", written), tokens(written, probability))
    assert found == [name] * is_guess


def test_a_choice_that_the_user_leaves_to_the_model_is_not_asked_for_again():
    turns = [Message("assistant", "Could you tell me the customer?"), Message("user", "Any.")]
    written = '{"customer": "Kim"}'
    assert not Evidence(turns, [wipe]).guessed(RawCall("a", "wipe", written), tokens(written, 0.5))


def test_a_missing_id_is_looked_up_with_a_tool_that_only_reads():
    texts = [call("refund", order_id="1"), call("orders", customer="Kim")]
    _, calls, bodies = run("Refund Kim.", [*texts, call("refund", order_id="A-17"), "Done."])
    assert calls == ['orders(customer="Kim")', 'refund(order_id="A-17")']
    assert [name in bodies[1]["grammar"] for name in ("orders", "wipe", "read_more")] == [1, 0, 0]


def test_the_user_is_asked_where_the_lookup_would_be_a_guess_too():
    texts = [call("refund", order_id="1"), call("orders", customer="John")]
    result, calls, _ = run("Refund me.", texts)
    assert (result.answer, calls) == ("Could you tell me the order id?", [])


def test_with_ask_user_the_run_waits_for_the_answer():
    result, _, _ = run("Refund me.", [call("refund", order_id="1")], [refund, ask_user])
    assert (result.status, result.question.text) == ("waiting", "Could you tell me the order id?")


def test_a_typed_answer_takes_the_place_of_the_question():
    result, calls, _ = run("Refund me.", [call("refund", order_id="1"), "0"], [refund], output=int)
    assert (result.output, calls) == (0, [])


def test_the_calls_before_a_guess_are_made_and_none_after_it():
    three = [
        call("orders", customer="Kim"),
        call("refund", order_id="1"),
        call("wipe", customer="Kim"),
    ]
    _, calls, _ = run("Refund Kim, then delete her.", ["\n".join(three), "So far so good."])
    assert calls == ['orders(customer="Kim")']


def test_an_example_is_shown_as_turns_and_is_no_evidence():
    example = Example("Delete Kim.", (Move("", Call("wipe", {"customer": "Kim"}), "Gone."),), "Ok.")
    result, _, bodies = run(
        "Delete her.", [call("wipe", customer="Kim")], [wipe], examples=[example]
    )
    assert call("wipe", customer="Kim") in bodies[0]["prompt"]
    assert result.answer == "Could you tell me the customer?"


def test_only_a_model_that_makes_no_call_is_shown_how_to_answer_without_one():
    [talking] = run("Hello.", ["Hello."])[2]
    calling, _ = run("Kim's orders?", [call("orders", customer="Kim"), "A-17."])[2]
    assert ["spider" in body["prompt"] for body in (talking, calling)] == [True, False]
