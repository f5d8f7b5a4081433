"""Native calls on the real engine. The 135M model was not trained on them, but copies a pattern."""

import asyncio
import json
import re
from pathlib import Path
from typing import Literal
from unittest.mock import ANY

import platformdirs
import pytest

from bethink import Agent, Environment, LocalModel, SetupError, tool
from bethink.core.messages import Message, RawCall
from bethink.core.model import Prompt
from bethink.models.local.call_format import BARE, TAGGED
from bethink.models.local.engine import Engine
from bethink.models.local.files import find_gguf
from bethink.models.local.grammar import native_grammar
from bethink.models.local.metadata import Metadata
from bethink.models.local.template import ChatTemplate

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN = Path(__file__).parent / "data" / "templates" / "qwen.jinja"


@tool(effect="read")
def paint(colour: Literal["red", "blue"], coats: int):
    """Paint the door."""
    return "Painted."


@pytest.fixture(autouse=True)
def user_cache(monkeypatch):
    monkeypatch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))


@pytest.fixture
def engine(monkeypatch):
    """As if its file had Qwen's template."""
    engine = asyncio.run(LocalModel(SMALL)._loaded())
    monkeypatch.setattr(engine, "template", ChatTemplate(QWEN.read_text(encoding="utf-8")))
    monkeypatch.setattr(engine, "has_tools", True)
    return engine


def copied(engine, text, call_format, schema=None, thought=False):
    """What is left of a text when the model copies it under the grammar."""
    body = {
        "prompt": f"Copy:\n{text}\n###\n" * 3 + "Copy:\n",
        "grammar": native_grammar(call_format, (paint,), schema, thought=thought),
        "stop": ["\n###", "\nCopy"],
        "temperature": 0,
        "max_tokens": 80,
    }
    return asyncio.run(engine.send(body))[0]["choices"][0]["text"].strip()


@pytest.mark.parametrize("call_format", [TAGGED, BARE])
def test_the_grammar_allows_an_answer_or_several_calls_and_no_bad_call(engine, call_format):
    red, blue, green = (
        call_format.write("paint", json.dumps({"colour": colour, "coats": 2}))
        for colour in ("red", "blue", "green")
    )
    for text in ("<b>No</b> tool.", '{"name": "Kim"}', f"Like so:\n{red}\nShall I?"):
        assert copied(engine, text, call_format) == text
    assert copied(engine, f"{red}\n{blue}", call_format).startswith(f"{red}\n{blue}")
    untagged = green.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")
    assert "green" not in copied(engine, untagged, call_format)
    assert copied(engine, green, call_format).startswith((red, blue))
    # Once it is forced off the text, how many coats it writes varies with the processor.
    after_text = re.sub(
        r'"coats": \d+', '"coats": 2', copied(engine, f"Sure.\n{green}", call_format)
    )
    assert after_text in (f"Sure.\n{red}", f"Sure.\n{blue}")


def test_real_schemas_make_a_grammar(engine, shared):
    lines = [line for file in sorted((shared / "bfcl").glob("*.jsonl")) for line in file.open()]
    tools = [tool(dict, schema=one) for line in lines[::10] for one in json.loads(line)["function"]]
    for start in range(0, len(tools), 200):
        grammar = native_grammar(TAGGED, tuple(tools[start : start + 200]))
        [response] = asyncio.run(engine.send({"prompt": "Go", "grammar": grammar, "max_tokens": 1}))
        assert response["usage"]["completion_tokens"] == 1


def test_a_call_comes_back_as_a_call_and_is_not_streamed(engine):
    messages, deltas = [], []
    for id in "ab":
        messages += [
            Message("user", "Paint it red."),
            Message("assistant", "", (RawCall(id, "paint", '{"colour": "red", "coats": 1}'),)),
        ]
    engine.template = ChatTemplate(QWEN.read_text(encoding="utf-8").replace("enable_thinking", "1"))
    prompt = Prompt(
        (*messages, messages[0]), (paint,), max_tokens=60, on_delta=lambda *d: deltas.append(d)
    )
    [reply] = asyncio.run(LocalModel(SMALL).complete(prompt)).replies
    assert [(call.name, json.loads(call.arguments)["colour"]) for call in reply.calls] == [
        ("paint", "red")
    ]
    assert (reply.text, deltas) == ("", [])


def test_only_an_environments_valid_actions_can_be_written(engine):
    class Door:
        def reset(self, seed):
            return "A door.", {"valid_actions": ["turn the brass key", "lift the latch"]}

        def step(self, action):
            return "It opens.", 1, True, False, {}

    model = LocalModel(SMALL)
    result = Agent(model, [Environment(Door)], max_steps=1).run("Say hello.")
    [call] = result.steps[-1].calls
    assert call.args["action"] in ("turn the brass key", "lift the latch")


def test_thinking_stops_at_its_budget_and_the_reply_follows(engine):
    deltas = {"reasoning": "", "text": ""}

    def on_delta(piece, text):
        deltas[piece] += text

    asked = (Message("user", "Why is the sky blue?"),)
    prompt = Prompt(asked, (paint,), max_tokens=5, on_delta=on_delta)
    completion = asyncio.run(LocalModel(SMALL, thinking=7).complete(prompt))
    [reply] = completion.replies
    assert (completion.usage.output_tokens, completion.usage.model_calls) == (12, 1)
    assert "" != reply.reasoning == deltas["reasoning"].strip()
    assert "" != reply.text == deltas["text"]
    assert asyncio.run(LocalModel(SMALL).complete(prompt)).replies[0].reasoning == ""


def test_a_typed_answer_is_held_to_its_schema(engine):
    schema = {"properties": {"is_open": {"type": "boolean"}}, "required": ["is_open"]}
    written = copied(engine, '{"is_open": "true"}', TAGGED, schema)
    assert json.loads(written) in ({"is_open": True}, {"is_open": False})
    reasoned = 'The light is on.\nAnswer: {"is_open": true}'
    assert copied(engine, reasoned, TAGGED, schema, thought=True) == reasoned


def test_an_agent_runs_a_call_once_and_not_its_quotation(engine, monkeypatch):
    call = TAGGED.write("paint", '{"colour": "red", "coats": 1}')
    answer = f"Done. For blue I would write:\n{call.replace('red', 'blue')}\nShall I?"
    texts, prompts = [call, answer], []

    async def send(engine, body, *_):
        if body["max_tokens"] == 1:
            return [{"choices": [{"text": "<tool_call>", "finish_reason": "length"}]}]
        prompts.append(body["prompt"])
        return [{"choices": [{"text": texts.pop(0), "finish_reason": "stop"}]}]

    monkeypatch.setattr(Engine, "send", send)
    agent = Agent(LocalModel(SMALL), [paint])
    result = agent.run("Paint it red, 1 coat.")
    assert [call.args["colour"] for step in result.steps for call in step.calls] == ["red"]
    assert (result.answer, call in prompts[1], "Painted." in prompts[1]) == (answer, True, True)
    assert agent.replay(result.id) == result


def test_the_state_of_a_long_prefix_is_restored_by_a_new_engine(tmp_path, monkeypatch):
    path = find_gguf(SMALL)
    monkeypatch.setenv("BETHINK_CACHE", str(tmp_path))
    prefix = "Words that every prompt starts with.\n" * 12
    body = {"prompt": f"{prefix}Words that", "max_tokens": 4, "temperature": 0}

    def start():
        engine = Engine(path, 512)
        read = asyncio.run(engine.preload(prefix))
        [response] = asyncio.run(engine.send(body))
        assert response["timings"]["prompt_n"] < 5
        return read > 80, response["choices"][0]["text"]

    assert [start(), start()] == [(True, " every prompt starts with"), (False, ANY)]
    [state] = (tmp_path / "prompts").iterdir()
    state.write_bytes(state.read_bytes()[:5000])
    assert [start(), start()] == [(True, ANY), (False, " every prompt starts with")]


def test_a_stream_keeps_the_probabilities_of_its_tokens(engine):
    body = {"prompt": "One, two,", "max_tokens": 3, "temperature": 0, "n_probs": 1}
    [response] = asyncio.run(engine.send(body, lambda *_: None))
    [choice] = response["choices"]
    tokens = [token["token"] for token in choice["logprobs"]["content"]]
    assert ("".join(tokens), len(tokens)) == (choice["message"]["content"], 3)


def test_a_typed_answer_with_no_tools_is_held_to_its_schema(engine):
    result = Agent(LocalModel(SMALL), strategy="io", output=Literal["Paris", "Oslo"]).run("Sing.")
    assert (result.output in ("Paris", "Oslo"), len(result.steps)) == (True, 1)


def test_special_tokens_are_read_from_the_file():
    metadata = Metadata(find_gguf(SMALL))
    assert [metadata.token(name) for name in ("eos", "mask")] == ["<|im_end|>", ""]


@pytest.mark.parametrize("thinking", [-1, "high", 0.5])
def test_a_bad_thinking_setting_is_refused(thinking):
    with pytest.raises(SetupError, match="thinking"):
        LocalModel(SMALL, thinking=thinking)
