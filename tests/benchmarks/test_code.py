"""Unit tests as an evaluator, and the benchmarks that use them, in the real sandbox."""

import json
import shutil
from pathlib import Path

import pytest

from bethink import Agent, Reflexion, Sandbox, SetupError, UnitTests
from bethink.benchmarks import code
from bethink.events import Tried
from bethink.testing import ScriptedModel
from cli.test_cli import as_json

PROMPT = 'import math\n\ndef double(n):\n    """Twice n."""\n'
HIDDEN = "def check(candidate):\n    assert candidate(21) == 42"
WRONG, RIGHT = (
    f"Here:\n```python\ndef double(n):\n    return {body}\n```" for body in ("n * n", "2 * n")
)


def problem(language="python", **record):
    Path("code.jsonl").write_text(
        json.dumps({"task_id": "T/0", "prompt": PROMPT, "test": HIDDEN} | record)
    )
    return code.problems(Path("code.jsonl"), language)[0]


def test_the_model_writes_its_tests_once_and_is_shown_which_failed():
    tests = "1. `assert double(2) == 4`\n2. assert double(3) == 6\nassert double(\nThat is all."
    model = ScriptedModel([WRONG, tests, "Do not square.", RIGHT])
    agent = Agent(model, strategy=Reflexion("io", evaluator=UnitTests()), examples=[])
    result = agent.run("Write double(n)")
    first, second = (event for event in result.trace if isinstance(event, Tried))
    assert (first.score, first.feedback) == (0.5, "Tests failed:\nassert double(3) == 6 gave 9")
    assert (second.passed, result.answer) == (True, RIGHT)
    assert agent.replay(result.id) == result


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("import os\nos._exit(0)", "did not finish"),
        ("def double(n):\n    raise SystemExit(0)", "did not finish"),
        ("def double(n):\n    while True: pass", "the limit on time"),
        ("def double(n) return", "SyntaxError"),
        ("def double(n): return n / 0", "raised ZeroDivisionError"),
    ],
)
def test_code_that_does_not_run_to_the_end_passes_nothing(answer, why):
    tests = UnitTests(
        ["assert double(1) == 2"], sandbox=Sandbox(timeout=2 if "while" in answer else 30)
    )
    agent = Agent(
        ScriptedModel([answer]), strategy=Reflexion("io", evaluator=tests, trials=1), examples=[]
    )
    result = agent.run("Write double(n)")
    assert (result.status, why in result.reason) == ("stuck", True)


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        (RIGHT + "\nUse it so:\n```python\nprint(double(input()))\n```", True),
        ("    return math.floor(2 * n)\n", True),
        ("return 2 * n", True),
        ("def double(n):\n    return 2 * n\nif __name__ == '__main__':\n    input()", True),
        ("from __future__ import annotations\ndef double(n): return 2 * n", True),
        (WRONG, False),
        ("", False),
    ],
)
def test_an_answer_may_be_the_function_or_its_body(answer, passes):
    assert code.passes(answer, problem(), Sandbox()) == passes


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_rust():
    signature, hidden = (
        "fn double(n: i32) -> i32 {\n",
        "}\nfn main() { assert_eq!(double(21), 42); }",
    )
    one = problem("rust", prompt=signature, test=hidden)
    answers = [f"```rust\n{signature}2 * n }}\nfn main() {{}}\n```", "n + n", "n * n }"]
    assert [code.passes(answer, one, Sandbox()) for answer in answers] == [True, True, False]


def test_a_record_with_no_test_is_refused_and_visible_tests_are_named_as_such():
    with pytest.raises(SetupError, match="record 1 needs a test"):
        problem(test="")
    one = problem(test="", visible_tests=["assert double(1) == 2"])
    grade = code.suite("leetcode", [one], Sandbox()).required["passed_visible_tests"]
    assert grade(Agent(ScriptedModel([RIGHT])).run("Write it"), one)


def test_eval_keeps_the_hidden_tests_from_the_agent(server):
    server.script = [WRONG, "assert double(3) == 6", "Do not square.", RIGHT]
    problem()
    report = as_json("eval", "humaneval", "--data", "code.jsonl", "--model", "openai:test")
    assert (report["passed"], report["passed_first_trial"], report["oracle"]) == (1, 0, False)
    assert "42" not in json.dumps(server.requests)
