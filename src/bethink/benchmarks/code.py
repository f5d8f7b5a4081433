"""Writing functions: HumanEval (Chen et al., 2021), MBPP (Austin et al., 2021), their MultiPL-E
forms (Cassano et al., 2023) and LeetcodeHardGym (Shinn et al., 2023).
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bethink import Agent, Result, Sandbox, SetupError, UnitTests
from bethink.benchmarks.files import unique
from bethink.benchmarks.job import Job, Setup
from bethink.evals import Case, Suite, extract_code, read_records, run_tests, with_evaluator

Language = Literal["python", "rust"]

_TASK = "Complete this function. Reply with the whole function in one code block.\n\n```{}\n{}\n```"


@dataclass(frozen=True, kw_only=True)
class Problem(Case):
    language: Language
    prompt: str
    function: str
    hidden: str
    visible: tuple[str, ...]

    @property
    def setup(self) -> str:
        """The prompt's imports and helpers, which an answer may leave out."""
        return self.prompt if self.language == "python" else ""


def problems(path: Path, language: Language) -> list[Problem]:
    records = enumerate(read_records(path), 1)
    return unique(
        [_problem(one, language, f"{path}: record {n}") for n, one in records], path, "id"
    )


def _problem(record: dict[str, Any], language: Language, place: str) -> Problem:
    id, prompt = record.get("task_id", record.get("name")), record.get("prompt")
    if not isinstance(id, str | int) or not isinstance(prompt, str):
        raise SetupError(f"{place} needs a task_id or a name, and a prompt")
    keyword, test = "def" if language == "python" else "fn", record.get("test", record.get("tests"))
    if not (defined := re.findall(rf"\b{keyword} (\w+)", prompt)):
        raise SetupError(f"{place} has no {language} function in its prompt")
    function, visible = (
        str(record.get("entry_point") or defined[-1]),
        record.get("visible_tests") or [],
    )
    if not isinstance(test or "", str) or not isinstance(visible, list) or not (test or visible):
        raise SetupError(f"{place} needs a test, or a list of visible_tests")
    if test and language == "rust":  # MultiPL-E's own begins with the function's closing brace
        test = test.lstrip().removeprefix("}").replace("fn main(", "fn hidden(") + "\nhidden()"
    elif test and "def check(" in test:
        test += f"\ncheck({function})"
    task, tests = _TASK.format(language, prompt.strip()), tuple(map(str, visible))
    return Problem(
        task,
        id=str(id),
        language=language,
        prompt=prompt,
        function=function,
        hidden=test or "",
        visible=tests,
    )


def passes(answer: str, problem: Problem, sandbox: Sandbox) -> bool:
    """The answer may be the whole function, or only its body."""
    code, tests = extract_code(answer), [problem.hidden] if problem.hidden else problem.visible
    if re.search(rf"^\s*(?:pub )?(?:def|fn) {re.escape(problem.function)}\b", code, re.M):
        return not run_tests(code, tests, sandbox, language=problem.language, setup=problem.setup)
    if problem.language == "rust":
        code = problem.prompt + code + "\n}" * (code.count("{") == code.count("}"))
    else:
        code = f"{problem.prompt}\n{code if code[:1].isspace() else textwrap.indent(code, '    ')}"
    return not run_tests(code, tests, sandbox, language=problem.language)


def suite(source: str, cases: list[Problem], sandbox: Sandbox) -> Suite:
    """Without hidden tests the agent has seen those that score it, so the score's name differs."""

    def agent_for(agent: Agent, case: Problem) -> Agent:
        tests = UnitTests(case.visible, language=case.language, setup=case.setup, sandbox=sandbox)
        return with_evaluator(agent, tests)

    def passed(result: Result, case: Any) -> bool:
        return passes(result.answer or "", case, sandbox)

    name = "passed" if all(problem.hidden for problem in cases) else "passed_visible_tests"
    return Suite(source, cases, {name: passed}, agent_for=agent_for)


def setup(job: Job) -> Setup:
    language: Language = "rust" if job.task.endswith("-rs") else "python"
    cases, sandbox = job.select(problems(job.data, language)), Sandbox(timeout=20)
    if f"run_{language}" not in (tool.name for tool in sandbox):
        raise SetupError(f"{job.task} needs rustc, which is not installed")
    strategy = "reflexion(io)" if job.flags.get("strategy") in (None, "reflexion") else None
    return job.agent(strategy=strategy, examples=()), suite(job.task, cases, sandbox)
