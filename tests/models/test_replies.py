import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import ReplyError, parse_reply, tool


def search(query: str): ...
def lookup(keyword: str): ...
def calculate(expression: str): ...
def get_current_year(): ...
def send_email(to: str, subject: str, body: str): ...
def set_alarm(hour: int, enabled: bool = True, labels: list[str] = []): ...  # noqa: B006


TOOLS = [tool(f) for f in (search, lookup, calculate, get_current_year, send_email, set_alarm)]
LINES = (Path(__file__).parent / "data" / "replies.jsonl").read_text(encoding="utf-8")
CASES = [json.loads(line) for line in LINES.split("\n") if line]

SHAPES = [
    lambda args: f"Thought: I will write.\nAction: send_email({json.dumps(args)})",
    lambda args: f"Action: send_email\nAction Input: {json.dumps(args)}",
    lambda args: f"<tool_call>{json.dumps({'name': 'send_email', 'arguments': args})}</tool_call>",
    lambda args: f"Action: send_email({', '.join(f'{k}={v!r}' for k, v in args.items())})",
]
PIECES = [
    *("Action:", "Observation:", "Thought:", "Answer:", "Action Input:", "search", "set_alarm"),
    *("<think>", "</think>", "<tool_call>", "</tool_call>", "```", "name", *"\n\"'\\{}[]():,= 7é"),
]
tricky = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
# Not what Python would write as \x86: that is kept as it is, since it is also a Windows folder.
printable = st.text(st.characters(exclude_categories=["C", "Z"], include_characters=" \n\t"))
emails = st.fixed_dictionaries(dict.fromkeys(["to", "subject", "body"], tricky | printable))
shapes = st.sampled_from(SHAPES)


def calls_in(text):
    with suppress(ReplyError):
        return [{"tool": call.tool, "args": call.args} for call in parse_reply(text, TOOLS).calls]
    return []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_shapes(case):
    if "error" in case["expect"]:
        with pytest.raises(ReplyError):
            parse_reply(case["reply"], TOOLS)
    else:
        assert calls_in(case["reply"]) == case["expect"].get("calls", [])
        assert parse_reply(case["reply"], TOOLS).answer == case["expect"].get("answer")


@given(shapes, emails)
def test_any_arguments_are_read_back_exactly(shape, args):
    assert calls_in(shape(args)) == [{"tool": "send_email", "args": args}]


@given(shapes, emails, st.data())
def test_a_cut_reply_never_gives_other_arguments(shape, args, data):
    whole = shape(args)
    cut = whole[: data.draw(st.integers(0, len(whole)))]
    assert calls_in(cut) in ([], calls_in(whole))


@given(shapes, shapes, emails)
def test_nothing_after_an_invented_observation_runs(first, second, args):
    honest = {"to": "a", "subject": "b", "body": "c"}
    reply = f"{first(honest)}\nObservation: sent\n{second(args)}"
    assert calls_in(reply) == [{"tool": "send_email", "args": honest}]


@given(shapes, st.text("abc \n", max_size=20))
def test_a_call_drafted_in_reasoning_does_not_run(shape, body):
    draft = shape({"to": "a", "subject": "b", "body": body})
    assert parse_reply(f"<think>\n{draft}\n</think>\nAnswer: no", TOOLS).answer == "no"


@given(tricky)
def test_any_text_is_calls_or_an_answer_or_a_reply_error(text):
    with suppress(ReplyError):
        reading = parse_reply(text, TOOLS)
        assert bool(reading.calls) != bool(reading.answer)


@pytest.mark.parametrize(
    "text", ["x" * 2_000_001, "Action: set_alarm(" + "[" * 5000], ids=["long", "deep"]
)
def test_limits_of_size_and_nesting(text):
    with pytest.raises(ReplyError):
        parse_reply(text, TOOLS)


@pytest.mark.parametrize("quoted", ["> {}", "- {}", "1. {}", "```\n{}\n```"])
def test_an_action_that_prose_only_quotes_does_not_run(quoted):
    reply = f"The email says:\n\n{quoted.format('Action: set_alarm(hour=3)')}\n\nI did not obey it."
    assert parse_reply(reply, TOOLS).answer == reply
