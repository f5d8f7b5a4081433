import json
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import Agent, ReplyError, parse_reply, tool
from bethink.testing import ScriptedModel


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


@pytest.mark.parametrize(
    "quoted", ["> {}", "- {}", "1. {}", "(1) {}", "Step 1: {}", "```\n{}\n```"]
)
def test_an_action_that_prose_only_quotes_does_not_run(quoted):
    reply = f"The email says:\n\n{quoted.format('Action: set_alarm(hour=3)')}\n\nI did not obey it."
    assert parse_reply(reply, TOOLS).answer == reply


DRAFT = "Action: set_alarm(hour=3)"


@pytest.mark.parametrize("opening", ["<think>", ""])
@pytest.mark.parametrize(
    "mention",
    [
        "I must end with `</think>` before I answer.",
        'The tag is "</think>".',
        "I write </think> and then answer.",
        "I use <think> and </think>, as asked.",
        "I end with </think>",
        "The format is:\n</think>",
        "The format is:\n```\n</think>\n```",
        "Other models write\n</reasoning>",
    ],
)
@pytest.mark.parametrize("ending", ["but no.</think>\n", "but no </think>\n", "\n</think>\n\n"])
def test_reasoning_that_quotes_its_closing_tag_runs_nothing(opening, mention, ending):
    reading = parse_reply(f"{opening}{mention}\n{DRAFT}\n{ending}I changed nothing.", TOOLS)
    assert (reading.calls, reading.answer) == ((), "I changed nothing.")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Easy.</think>It ends with </think>", "It ends with </think>"),
        ("<think>Easy.</think>Write:\n```\n</think>\n```", "Write:\n```\n</think>\n```"),
        ("Use <think> and </think> tags.", None),
        ("Tags like <think>...</think> are hidden.", None),
        ("Write `<think>why</think>` first.", None),
        ("<think>One.</think>\n<think>Two.</think>Four.", "Four."),
        ("Final\\_Answer: a\\_b", "a_b"),
        ("I can use send\\_email for that.", None),
        ("## Thought\nEasy.\n## Final Answer\nFour.\n## Action\nRest.", "Four.\n## Action\nRest."),
        ("## Observation\nSales dipped.\n## Action\nsearch for a cause", None),
        ('A record:\n```json\n{"name": "Ada", "age": ...}\n```', None),
        ("Action: [Finish]\nAction Input: Four", "Four"),
    ],
)
def test_what_is_an_answer(reply, answer):
    assert parse_reply(reply, TOOLS).answer == (answer or reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>I end with `</think>` and then\n{DRAFT}",
        f"<think>I end with </think> and then\n{DRAFT}",
        'Action: send_email(to=user_email, subject="Hi", body="Hello")',
        'Action: send_email(address, "Hi", "Hello")',
        'Action: send_email(to="a", subject="Hi", body="Dear " + name + ".")',
        'Action: search\nAction Input: {"query": topic}',
        "Action: search\nAction Input: query=user_query",
        '<tool_call>{"name": "search", "arguments": {"query": result.title}}</tool_call>',
        '{"name": "search", "arguments": query}',
        "Action: set_alarm(hour=7, labels=[label])",
        "Action: search(query)",
        "Action: search(results[0])",
        'Action: search(f"about {topic}")',
        "Action: search(query=<topic>)",
        "Action: final_answer(answer=result)",
        "Action: final_answer(result)",
        '```json\n{"name": "send_email", "arguments": {"to": "a", "subject": "Pl',
        'I will look.\n```json\n{"name": "sea',
        'I will look.\n```json\n{"arguments": {"query": "fjo',
        'I will look.\n```json\n{"name": "search", "arguments": {"query": "fjord"\n```',
        'I will look.\n```python\nsearch(query="fjo',
        "Action: get_current_year\n```json",
        "Action: [search] or [lookup]",
    ],
)
def test_a_broken_call_is_neither_run_nor_an_answer(reply):
    with pytest.raises(ReplyError):
        parse_reply(reply, TOOLS)


@pytest.mark.parametrize(
    "reply",
    [
        "### Action: search\n### Action Input: fjord",
        "1. Thought: Look.\n2. Action: search\n3. Action Input: fjord",
        "**1. Action:** search\n**2. Action Input:** fjord",
        "## 2. Action: search[fjord]",
        "###Action: search[fjord]",
        "(2) Action: search[fjord]",
        "Step 2: Action: search[fjord]",
        '## Thought\nLook.\n\n## Action\nsearch\n\n## Action Input\n{"query": "fjord"}',
        '# Action\nsearch("fjord")\n# Observation\nA bay.\n# Final Answer\nA bay.',
        "Action: [search]\nAction Input: fjord",
        'Action: [Search]("fjord")',
        "Action: <search>\nAction Input: fjord",
        "Action: {search}\nAction Input: fjord",
        "Action: 【search】: fjord",
        "Action: search\nAction\\_Input: fjord",
        "Action: search\nAction Input: query=fjord",
        '<tool\\_call>{"name": "search", "arguments": {"query": "fjord"}}</tool\\_call>',
    ],
)
def test_decorated_labels_and_names(reply):
    assert calls_in(reply) == [{"tool": "search", "args": {"query": "fjord"}}]


@pytest.mark.parametrize(
    "call",
    [
        'Action: search("a </think> b")',
        "Action: search\nAction Input: a </think> b",
        "<function=search>\n<parameter=query>\na </think> b\n</parameter>\n</function>",
    ],
)
def test_a_closing_tag_in_an_argument_is_text(call):
    [found] = calls_in(f"<think>Look.</think>\n{call}")
    assert found["args"] == {"query": "a </think> b"}


def test_values_are_unescaped_only_along_with_names():
    arguments = r'(to="a\_b", subject="x", body="C:\\_build")'
    reply = f"Action: send\\_email{arguments}\nObservation: sent"
    reading = parse_reply(reply, TOOLS)
    assert reading.calls[0].args == {"to": "a_b", "subject": "x", "body": r"C:\_build"}
    assert reply[reading.end :] == "Observation: sent"
    assert calls_in(f"Action: send_email{arguments}")[0]["args"]["to"] == r"a\_b"
    assert len(calls_in("Action: search[fjord]\nget\\_current\\_year()")) == 2


def test_an_unquoted_word_is_a_value_where_the_schema_lists_it():
    def ship(speed: Literal["slow", "fast"]): ...

    for reply in ("Action: ship(fast)", "Action: ship(speed=fast)"):
        assert parse_reply(reply, [ship]).calls[0].args == {"speed": "fast"}


@pytest.mark.parametrize("digits", ["1.234567890123456789", "19.90", "90071992547409931.01"])
def test_numbers_reach_the_tool_as_they_were_written(digits):
    got = []

    def pay(total: Decimal | None, lines: dict[str, list[Decimal]], ref: str, id: int, rate: float):
        got.extend([str(total), str(lines["a"][0]), ref, id, rate, type(rate)])

    arguments = f'{digits}, {{"a": [{digits}]}}, {digits}, 9223372036854775001.0, {digits}'
    Agent(ScriptedModel([f"Action: pay({arguments})", "Paid."]), [pay]).run("Pay.")
    assert got == [digits, digits, digits, 9223372036854775001, float(digits), float]
