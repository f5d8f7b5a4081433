"""Running tests on code: each independently, but all in one program."""

import re
from collections.abc import Sequence

from bethink.core.errors import ToolError
from bethink.core.messages import new_id
from bethink.core.text import ends, shorten
from bethink.tools.sandbox import Sandbox

_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.S | re.M)
_DEFINES = re.compile(r"^(?:pub |async )?(?:def|class|fn|struct) ", re.M)
_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.M)

# The code is not the main module, so a demonstration under `if __name__` does not run.
_PYTHON = """\
import ast, sys, types
module = sys.modules["solution"] = types.ModuleType("solution")
names = vars(module)
code = compile({code!r}, "solution.py", "exec")
exec(code, names)
for number, test in enumerate({tests!r}):
    fault = ""
    try:
        exec(test, names)
    except AssertionError:
        fault = "is not so"
        first, *others = ast.parse(test).body
        if not others and isinstance(claim := getattr(first, "test", None), ast.Compare):
            fault = "gave " + repr(eval(compile(ast.Expression(claim.left), "", "eval"), names))
    except Exception as error:
        fault = "raised " + repr(error)
    print("\\n{marker}", number, " ".join(fault.split())[:300], file=sys.__stdout__)
"""
_RUST = """\
#![allow(warnings)]
{code}

fn main() {{
    std::panic::set_hook(Box::new(|_| {{}}));
    let tests: Vec<fn()> = vec![{tests}];
    for (number, test) in tests.into_iter().enumerate() {{
        let fault = std::panic::catch_unwind(test).err().map_or(String::new(), |panic| {{
            format!("panicked: {{}}", panic.downcast_ref::<String>().map_or("", |text| text))
        }});
        println!("\\n{marker} {{}} {{}}", number, fault.replace('\\n', " "));
    }}
}}
"""


def after(setup: str, code: str) -> str:
    """Prepends `setup`, keeping `__future__` imports at the top."""
    return "\n".join([*_FUTURE.findall(code), setup, _FUTURE.sub("", code)])


def code_in(answer: str) -> str:
    """The fenced blocks that define something, or else the first, or else all of it."""
    blocks = _FENCED.findall(answer)
    return "\n".join([block for block in blocks if _DEFINES.search(block)] or blocks[:1]) or answer


async def failures(sandbox: Sandbox, language: str, code: str, tests: Sequence[str]) -> list[str]:
    """A message for each failing test. A test must report its pass, so exiting early fails."""
    marker, tests = new_id(), list(tests) or ["()"]
    if language == "python":
        program = _PYTHON.format(code=code, tests=tests, marker=marker)
    else:
        closures = ", ".join(f"|| {{ {test}\n; }}" for test in tests)
        program = _RUST.format(
            code=re.sub(r"\bfn main\(", "fn shown(", code), tests=closures, marker=marker
        )
    try:
        outcome = await sandbox._execute(program, language)
    except ToolError as error:
        return [str(error)] * len(tests)
    reported = {
        int(n): fault for n, fault in re.findall(rf"(?m)^{marker} (\d+) (.*)", outcome.output)
    }
    rest = ends(re.sub(rf"\n{marker} .*\n", "", sandbox._observation(outcome).text), 600)
    return [
        f"{shorten(test, 300)} {reported[number]}"
        if number in reported
        else f"The tests did not finish. {rest}"
        for number, test in enumerate(tests)
        if reported.get(number) != ""
    ]
