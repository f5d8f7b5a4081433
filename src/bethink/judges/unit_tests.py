"""Unit tests as a judge of code. They are given or written by a model, and run in the sandbox."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.messages import History, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import Judge, State, Verdict
from bethink.judges import own
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import BoundModel, current
from bethink.tools.sandbox import Sandbox, testing

_MOST, _FEW = 6, 2  # that a model writes; a small one is right only about the task's examples
_BRIEF = (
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
        checks.must_be(list | tuple, "a list of statements", tests=self.tests)
        for test in self.tests:
            checks.must_be(str, "text", test=test)
        checks.must_be(str, "text", setup=self.setup)
        checks.one_of("language", self.language, _FORMS)
        checks.must_be(Sandbox, "a Sandbox", sandbox=self.sandbox)
        if self.language not in self.sandbox._languages:
            raise SetupError("tests in Rust need rustc, which is not installed")


def by_tests(settings: UnitTests, speaker: BoundModel | None) -> Judge:
    async def judge(states: Sequence[State]) -> Sequence[Verdict]:
        tests = settings.tests or await _written(states[0], settings.language, speaker)

        async def rate(state: State) -> Verdict:
            code = testing.after(settings.setup, testing.code_in(state.answer or ""))
            faults = await testing.failures(settings.sandbox, settings.language, code, tests)
            shown = faults[:1] if state.model_info.needs_guidance else dict.fromkeys(faults)
            feedback = "\n".join(["Tests failed:", *shown]) if faults else ""
            return Verdict(feedback=feedback, score=1 - len(faults) / max(len(tests), 1))

        return await own.recorded("tests", rate)(states)

    return judge


async def _written(state: State, language: str, speaker: BoundModel | None) -> list[str]:
    """At one path for every trial, so that the later ones find them in the journal."""
    most = _FEW if (speaker or state).model_info.needs_guidance else _MOST
    brief = _BRIEF.format(most=most, form=_FORMS[language])
    asked = Message("user", f"{state.task}\n\n{brief}")  # the task first, as it is in the cache
    request = Request(History().add(asked), text_format=TextFormat(items=most, opening="assert"))
    with current().within(f"{current().path}/tests"):
        [reply] = (await ask(request, step=False, speaker=speaker)).replies
        lines = re.findall(r"(?m)^[\W\d]*?(assert\w*[ !(].*?)[` ]*$", reply.text)
        tests = [line for line in dict.fromkeys(lines) if language == "rust" or _parses(line)]
        if not tests:
            await current().emit_notice("tests", "no test was written, so the code only has to run")
    return tests[:most]


def _parses(statement: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(ast.parse(statement))
    return False
