"""The embedded model, for real: SmolLM2-135M, fetched and converted once into the user's cache."""

import asyncio
import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Literal

import platformdirs
import psutil
import pydantic
import pytest

from bethink import (
    Agent,
    Documents,
    Lats,
    LocalModel,
    Plan,
    SetupError,
    TreeOfThoughts,
    Value,
    tool,
)
from bethink.core.messages import Message
from bethink.core.model import Prompt, ReplyConstraint, TextFormat
from bethink.events import Replied
from bethink.models.local import files
from bethink.models.local.engine import Engine
from bethink.models.local.grammar import plain_grammar
from bethink.models.replies.reader import read_message

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO = Path(__file__).parents[2] / "demo"


class Guest(pydantic.BaseModel):
    age: int = 0
    with_pet: bool = False


class Tree(pydantic.BaseModel):
    branches: "list[Tree]"


@pytest.fixture(scope="module")
def model():
    model = LocalModel(SMALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
        asyncio.run(model.prepare())
    return model


def test_it_searches_and_reads_no_token_twice(model):
    agent = Agent(model, [Documents(DEMO)], max_steps=6)
    result = agent.run("In which town was the designer of the Harrowgate Light born?")
    assert "Harrowgate Light" in {source.title for source in result.sources}
    assert not any(call.problem for step in result.steps for call in step.calls)
    for before, after in pairwise(result.steps):
        assert after.usage.cached_tokens >= before.usage.input_tokens
    following = agent.run("Who founded the builder of the Petrel?").steps[0].usage
    assert following.input_tokens - following.cached_tokens < 20
    assert agent.replay(result.id) == result


def test_sampled_calls_are_all_well_formed(model):
    @tool
    def book(
        room: Literal["small", "large"], guest: Guest, beds: tuple[int, bool] | None = None
    ): ...

    constraint = ReplyConstraint(thought=False, tools=(book,), answer=False)
    prompt = Prompt((Message("user", "Write a poem."),), constraint=constraint, samples=8)
    replies = asyncio.run(model.complete(prompt)).replies
    calls = [read_message(reply, [book], prose=False).calls[0] for reply in replies]
    assert [(call.tool, call.problem) for call in calls] == [("book", "")] * 8


def test_every_bfcl_schema_makes_a_grammar(model, shared):
    lines = [line for file in sorted((shared / "bfcl").glob("*.jsonl")) for line in file.open()]
    tools = [tool(dict, schema=one) for line in lines for one in json.loads(line)["function"]]
    tools.append(tool(dict, name="grow", schema=Tree.model_json_schema()))
    for start in range(0, len(tools), 200):
        constraint = ReplyConstraint(
            thought=False, tools=tuple(tools[start : start + 200]), answer=False
        )
        prompt = Prompt((Message("user", "Go."),), constraint=constraint, max_tokens=1)
        assert "Action:".startswith(asyncio.run(model.complete(prompt)).replies[0].text)


def test_a_typed_answer_is_written_under_the_grammar_and_streamed(model):
    agent = Agent(model, [Documents(DEMO)], output=Guest, max_steps=6)
    stream = agent.stream("How old is the Harrowgate Light?")
    pieces = [event.text for event in stream if getattr(event, "kind", "") == "answer"]
    assert "".join(pieces) == stream.result.answer
    assert Guest.model_validate_json(stream.result.answer)
    assert stream.result.usage.input_tokens > stream.result.usage.output_tokens > 0
    answer = Agent(model, strategy="io", output=Literal["Paris", "Oslo"]).run("Capital of France?")
    assert answer.output in ("Paris", "Oslo")


def test_a_streamed_prompt_that_is_too_long_fails_clearly(model):
    stream = Agent(model).stream("many words " * 5000)
    assert "do not fit the window" in list(stream)[-1].reason


def test_samples_are_one_batch(model):
    result = Agent(model, strategy="cot-sc", samples=4).run("What is the capital of France?")
    assert len(result.trace[1].replies) == 4
    assert result.trace[1].usage.model_calls == 1
    words = sum(len(reply.text.split()) for reply in result.trace[1].replies)
    assert result.usage.output_tokens >= words


def test_siblings_are_one_batch_and_a_label_is_one_pass(model, monkeypatch):
    bodies, send = [], Engine.send
    monkeypatch.setattr(Engine, "send", lambda *args: bodies.append(args[1]) or send(*args))
    tree = TreeOfThoughts(steps=["Name it."], branches=4)
    agent = Agent(model, strategy=tree)
    result = agent.run("What is the capital of France? One word.")
    assert sorted(body["n"] for body in bodies if "n" in body) == [1, 3]
    judging = [e for e in result.trace if isinstance(e, Replied) and not e.step]
    assert {e.usage.output_tokens for e in judging} == {1}
    assert all(sum(e.odds.values()) == pytest.approx(1) for e in judging)
    assert agent.replay(result.id) == result


def test_short_prompts_decode_side_by_side_and_keep_their_own_replies(model):
    judge = Value("Copy.", labels={"1": 1, "2": 0}, examples={n: f"it is {n}" for n in "35768"})
    tree = TreeOfThoughts(steps=["?"], generate=lambda _: "2121212", judge=judge, merge=False)
    result = Agent(model, strategy=tree).run("?")
    assert [node.score for node in result.tree[1:]] == [0, 1, 0, 1, 0, 1, 0]


def test_it_plans_and_searches_under_its_grammars(model):
    agent = Agent(
        model, [Documents(DEMO)], strategy=Plan(Lats(branches=2, expansions=1)), max_steps=5
    )
    result = agent.run("Who designed the Harrowgate Light?")
    assert re.match(r"1\. \S", result.steps[0].reply)
    assert any(
        node.text.startswith("search(") and 0 < (node.score or 0) < 1 for node in result.tree
    )


def test_label_probabilities(model):
    chances = asyncio.run(model.label_probabilities("The capital of France is", ["Paris", "Oslo"]))
    assert sum(chances.values()) == pytest.approx(1)
    assert chances["Paris"] > 0.9


def test_it_listens_only_in_a_private_folder(model, monkeypatch):
    """In a process of its own, since this one may still have the servers of other tests."""
    monkeypatch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
    program = (
        f"import asyncio, bethink, sys; model = bethink.LocalModel({SMALL!r});"
        "asyncio.run(model.prepare()); print('ready', flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", program], text=True, **pipes) as child:
        assert child.stdout.readline() == "ready\n"
        listening = [c for c in child.net_connections("inet") if c.status == "LISTEN"]
        sockets = [c.laddr for c in child.net_connections("unix") if c.laddr]
        assert listening == []
        folders = {Path(path).parent for path in sockets if path.endswith("s.sock")}
        assert {folder.stat().st_mode & 0o777 for folder in folders if folder.exists()} == {0o700}


def test_a_prompt_that_is_too_long_fails_clearly(model):
    result = Agent(model).run("many words " * 5000)
    assert (result.status, "do not fit the window" in result.reason) == ("failed", True)


def test_a_file_that_is_no_model_is_named():
    Path("notes.gguf").write_text("Not a model.")
    with pytest.raises(SetupError, match=r"notes\.gguf is not a GGUF"):
        Agent("local:notes.gguf").run("?")


def test_an_interrupted_conversion_leaves_no_model():
    def interrupted(scratch):
        scratch.write_text("half")
        raise KeyboardInterrupt

    def whole(scratch):
        scratch.write_text("whole")
        return scratch

    with pytest.raises(KeyboardInterrupt):
        files._cached("model", interrupted)
    assert files._cached("model", whole).read_text() == "whole"


def test_two_processes_convert_once():
    program = (
        "import time; from bethink.models.local.files import _cached\n"
        "def make(path): print('made'); time.sleep(1); path.write_text('whole'); return path\n"
        "print(_cached('model', make).read_text())"
    )
    both = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in "ab"]
    assert sorted(b"".join(p.communicate()[0] for p in both).split()) == [
        b"made",
        b"whole",
        b"whole",
    ]


def test_a_missing_extra_says_how_to_get_it():
    program = "import sys; sys.modules['gguf'] = None; from bethink.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "ask", "?"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert 'pip install ".[local]"' in done.stderr


@pytest.mark.parametrize(
    ("shape", "pattern"),
    [
        ({"text_format": TextFormat(items=12, opening="assert")}, r"1\. assert"),
        ({"text_format": TextFormat(brief=True, opening="Next time,")}, "Next time,"),
        ({"text_format": TextFormat(code=True)}, "```[a-z]"),
        ({"constraint": ReplyConstraint(True, calls=("act()",), answer=False)}, "Thought: "),
    ],
)
def test_llama_takes_each_kind_of_grammar(model, shape, pattern):
    messages = (Message("system", "Help."), Message("user", "Write add(a, b)."))
    [reply] = asyncio.run(model.complete(Prompt(messages, max_tokens=8, **shape))).replies
    assert re.match(pattern, reply.text)


def test_a_lesson_keeps_the_spaces_between_its_sentences(model):
    lesson = "Next time, look it up. Then answer."
    body = {
        "prompt": f"Copy:\n{lesson}\n" * 3 + "Copy:\n",
        "grammar": plain_grammar(TextFormat(brief=True, opening="Next time,")),
        "temperature": 0,
        "max_tokens": 10,
    }
    [response] = asyncio.run(asyncio.run(model._loaded()).send(body))
    assert response["choices"][0]["text"].startswith(lesson)


def test_code_that_goes_in_circles_is_cut_off_early(model):
    function = "def twice(number):\n    return number + number + 0 * number\n\n"
    asked = Message("user", f"Copy this out, all of it:\n```python\n{function * 12}```")
    completion = asyncio.run(model.complete(Prompt((asked,), text_format=TextFormat(code=True))))
    [reply] = completion.replies
    assert (reply.cut, reply.text.count("return number")) == (True, 4)
    assert 50 < completion.usage.output_tokens < 100 < completion.usage.input_tokens
