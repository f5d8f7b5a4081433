"""Unit tests as a judge of code. They are given or written by a model, and run in the sandbox."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from bethink.context import RunContext
from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import History, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import State, Verdict
from bethink.judges import Judge, callbacks
from bethink.tools.sandbox import Sandbox, testing

_PROMPT = (
    "Do not write that code yet. Write up to {most} tests for it, each on one line, in the form "
    "{form}. Begin with the task's own examples, and add only tests whose result you are sure of."
)
_FORMS = {"python": "assert f(1) == 2", "rust": "assert_eq!(f(1), 2);"}


@dataclass(frozen=True)
class UnitTests:
    """Scores the code in an answer by the share of the tests that it passes.

    Args:
        tests: Statements, such as "assert add(1, 2) == 3". With none, a model writes them, once,
            from the task alone.
        setup: Code that comes before the answer's, such as imports.
        model: The one that writes them. By default the agent's.
        sandbox: By default one with 10 seconds for all of the tests.
    """

    tests: Sequence[str] = ()
    _: KW_ONLY
    language: Literal["python", "rust"] = "python"
    setup: str = ""
    model: str | Model | None = None
    sandbox: Sandbox = field(default_factory=lambda: Sandbox(timeout=10))

    def __post_init__(self) -> None:
        checks.validate_fields(self)
        if self.language not in self.sandbox._languages:
            raise SetupError("tests in Rust need rustc, which is not installed")


def by_tests(settings: UnitTests) -> Judge:
    async def judge(states: Sequence[State], ctx: RunContext) -> Sequence[Verdict]:
        # One path for every trial, so that the later ones find the tests in the journal.
        tests = settings.tests or await _write_tests(settings, states[0], ctx.child("tests"))

        async def rate(state: State) -> Verdict:
            code = testing.after(settings.setup, testing.code_in(state.answer or ""))
            faults = await testing.failures(settings.sandbox, settings.language, code, tests)
            shown = list(dict.fromkeys(faults))[: ctx.adapter(state).max_failures]
            feedback = "\n".join(["Tests failed:", *shown]) if faults else ""
            return Verdict(feedback=feedback, score=1 - len(faults) / max(len(tests), 1))

        return await callbacks.recorded("tests", rate)(states, ctx)

    return judge


async def _write_tests(settings: UnitTests, state: State, ctx: RunContext) -> list[str]:
    model, is_rust = settings.model, settings.language == "rust"
    most = (await ctx.adapter_of(model) if model else ctx.adapter(state)).max_tests
    prompt = _PROMPT.format(most=most, form=_FORMS[settings.language])
    asked = Message("user", f"{state.task}\n\n{prompt}")  # the task first, as it is in the cache
    request = Request(History().add(asked), text_format=TextFormat(items=most, opening="assert"))
    written = (await ctx.complete(request, model=model)).text
    lines = re.findall(r"(?m)^[\W\d]*?(assert\w*[ !(].*?)[` ]*$", written)
    if not (tests := [line for line in dict.fromkeys(lines) if is_rust or _parses(line)]):
        await ctx.notify("tests", "no test was written, so the code only has to run")
    return tests[:most]


def _parses(statement: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(ast.parse(statement))
    return False
