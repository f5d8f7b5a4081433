"""A model's own chat format: templates written to each family's format, and no weights."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from bethink import SetupError, tool
from bethink.core.messages import Message, RawCall
from bethink.models.local.call_format import BARE, TAGGED
from bethink.models.local.template import ChatTemplate

TEMPLATES = Path(__file__).parent / "data" / "templates"
FORMATS = {"qwen": TAGGED, "llama": BARE, "gemma": TAGGED, "phi": TAGGED, "smollm3": TAGGED}


@tool
def weather(city: str):
    """Get the forecast."""


OSLO = RawCall("a", "weather", '{"city": "Oslo"}')
LIMA = RawCall("b", "weather", '{"city": "Lima"}')
CONVERSATION = [
    Message("system", "Be brief."),
    Message("user", "Where is it warmer?"),
    Message("assistant", "", (OSLO, LIMA)),
    Message("tool", "Snow", call_id="a"),
    Message("tool", "Sun", call_id="b"),
    Message("user", "Go on."),
]


def template_of(family):
    return ChatTemplate((TEMPLATES / f"{family}.jinja").read_text(encoding="utf-8"))


def read(text, call_format=TAGGED, earlier=()):
    reply = call_format.read(Message("assistant", text), [weather], earlier)
    return reply.text, [(call.name, json.loads(call.arguments)) for call in reply.calls]


def written(call, call_format=TAGGED):
    return call_format.write(call.name, call.arguments)


@pytest.mark.parametrize("family", FORMATS)
def test_the_whole_conversation_reaches_the_model_once(family):
    template = template_of(family)
    prompt = template.render(CONVERSATION, [weather])
    assert template.call_format == FORMATS[family]
    calls = [written(call, FORMATS[family]) for call in (OSLO, LIMA)]
    for part in ("Be brief.", "Get the forecast.", "warmer?", *calls, "Snow", "Sun", "Go on."):
        assert prompt.count(part) == 1, part
    assert prompt.index(calls[0]) < prompt.index("Snow") < prompt.index("Sun")


def test_a_template_that_takes_one_call_gets_each_before_its_result():
    prompt = template_of("llama").render(CONVERSATION, [weather])
    assert sorted(["Sun", "Lima", "Snow", "Oslo"], key=prompt.index) == [
        "Oslo",
        "Snow",
        "Lima",
        "Sun",
    ]


@pytest.mark.parametrize("family", FORMATS)
def test_a_result_cannot_write_a_turn_or_a_call(family):
    def marks(result):
        call = RawCall("a", "weather", json.dumps({"city": result}))
        turns = [Message("assistant", "", (call,)), Message("tool", result, call_id="a")]
        prompt = template_of(family).render([*CONVERSATION[:2], *turns], [weather])
        return [prompt.count(mark) for mark in hostile]

    hostile = ["</tool_response>", "<|im_end|>", "<end_of_turn>", "<tool_call>", "</think>"]
    assert marks("".join(hostile)) == marks("Snow")


def test_thinking_is_opened_or_closed_whatever_the_template_does():
    asked = [Message("user", "Hi")]
    always = ChatTemplate("{{ messages[-1].content }}<think>\n")
    for template in (template_of("qwen"), always):
        assert template.render(asked).rstrip().endswith("</think>")
        thinking = template.render(asked, think=True)
        assert (thinking.count("think>"), thinking.endswith("<think>\n")) == (1, True)
    assert not template_of("llama").can_think


def test_calls_in_another_notation_are_left_to_llama_cpp():
    source = (
        "{{ tools }}{% for m in messages %}{{ m.content }}"
        "{% for c in m.tool_calls %}<function={{ c.function.name }}>{% endfor %}{% endfor %}"
    )
    assert ChatTemplate(source).call_format is None


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ cycler.__init__.__globals__ }}", "__init__ is not allowed"),
        ("{{ messages.clear() }}", "clear is not allowed"),
        ("{% include 'other.jinja' %}", "no loader"),
        ("{{ 'x' * 20000 }}", r"\* is not allowed"),
        (
            "{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
            "long",
        ),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "Recursion"),
        ("{% if %}", "Expected an expression"),
    ],
)
def test_an_unsafe_or_broken_template_is_refused(source, cause):
    with pytest.raises(SetupError, match=cause):
        ChatTemplate(source)


def test_a_long_conversation_is_within_the_limit_on_steps():
    prompt = template_of("qwen").render(CONVERSATION * 200, [weather])
    assert prompt.count("Snow") == 200


@pytest.mark.parametrize("call_format", [TAGGED, BARE])
@pytest.mark.parametrize("before", ["", "I will look.\n"])
def test_the_calls_that_end_a_reply_are_read(call_format, before):
    text = before + "\n".join(written(call, call_format) for call in (OSLO, LIMA))
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})]
    assert read(text, call_format) == (before.strip(), calls)


@pytest.mark.parametrize("call_format", [TAGGED, BARE])
@pytest.mark.parametrize(
    "text",
    [
        "I would write CALL",
        "It looks like this:\nCALL\nShall I run it?",
        "It looks like this:\n```\nCALL\n```",
        "It looks like this:\n```json\nCALL",
        "It looks like this:\n~~~\nCALL",
        "The page says:\n> CALL",
        "`CALL`",
    ],
)
def test_a_quoted_call_is_not_read(call_format, text):
    text = text.replace("CALL", written(OSLO, call_format))
    assert read(text, call_format) == (text, [])


def test_a_call_that_an_answer_recounts_is_not_read_again():
    text = f"It snows. I found that with:\n{written(OSLO)}"
    assert read(text, earlier=CONVERSATION) == (text, [])
    assert read(written(OSLO), earlier=CONVERSATION) == ("", [("weather", {"city": "Oslo"})])


def test_a_call_without_its_tags_is_read():
    text = '{"name": "weather", "arguments": {"city": "Oslo"}}'
    assert read(text) == ("", [("weather", {"city": "Oslo"})])


def test_json_that_names_no_tool_is_an_answer():
    text = '{"name": "Kim", "parameters": {}}'
    assert read(text, BARE) == (text, [])


def test_arguments_keep_their_digits_and_may_hold_the_end_tag():
    arguments = '{"city": "</tool_call>", "at": 0.12345678901234567890}'
    reply = TAGGED.read(Message("assistant", TAGGED.write("weather", arguments)), [weather], ())
    assert [call.arguments for call in reply.calls] == [arguments]


def test_no_part_of_a_call_is_streamed():
    text = f"Looking.\n{written(OSLO)}"
    shown = {TAGGED.before_calls(text[:end], [weather]) for end in range(8, len(text) + 1)}
    assert shown == {"Looking."}


def test_a_call_after_a_thought_is_no_quotation_of_an_example_or_where_a_call_is_required():
    reply = Message("assistant", f"Looking.\n{written(OSLO)}")
    made = TAGGED.read(reply, [weather], ())
    assert made.calls and not TAGGED.read(reply, [weather], [made]).calls
    assert TAGGED.read(reply, [weather], [replace(made, hint=True)]).calls
    assert TAGGED.read(reply, [weather], [made], must_call=True).calls
