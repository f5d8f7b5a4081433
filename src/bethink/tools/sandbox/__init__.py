"""`run_python`, `run_rust` and `run_shell`: tools that run a model's code in a sandbox."""

import asyncio
import logging
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from bethink.core.errors import SetupError, ToolError
from bethink.core.threads import in_thread
from bethink.core.tool import Context, Effect, Observation, Tool
from bethink.tools.agents_md import instructions_of
from bethink.tools.define import tool
from bethink.tools.folder import Folder
from bethink.tools.sandbox import bubblewrap, git, languages, python
from bethink.tools.sandbox.limits import MB, Limits, Outcome
from bethink.tools.sandbox.mounts import Job
from bethink.tools.sandbox.shell import Shell
from bethink.tools.sandbox.workspace import Execution, StrPath, Workspace

_MAX_CODE = 1_000_000  # characters
_DEFAULT_SECONDS = 30
_SETUP_SECONDS = 30  # for scanning the folders, before and after a command

_PLOTS = "Matplotlib figures come back as images."
_VARIABLES = (
    "Variables, functions and imports are kept between calls; open files, connections, "
    "generators and the settings of modules are not."
)

log = logging.getLogger("bethink")


class Sandbox:
    """Tools that run code: `Agent(model, tools=[Sandbox()])`.

    Args:
        folder: Where the code works, and may change files. By default each call has an empty
            folder, which is then thrown away.
        inputs: Folders and files that the code may only read. Each is at `/inputs/ITS-NAME`.
        variables: Keep Python's variables from call to call.
        shell: Offer `run_shell`, in which git can read the folder's repository.
        venv: The virtual environment for the shell. By default, one at the top of the folder.
        agents_md: Add the folder's AGENTS.md to the agent's instructions.
        timeout: Seconds that a program may take. Over 30, it replaces the agent's `tool_timeout`.
        memory: Megabytes that a program may use.
        approval: A person must approve each program.
        unsafe: Where there is no sandbox, run the code with none, and warn.
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        inputs: StrPath | Iterable[StrPath] = (),
        variables: bool = True,
        shell: bool = False,
        venv: StrPath | None = None,
        agents_md: bool = True,
        timeout: float = _DEFAULT_SECONDS,
        memory: int = 1024,
        approval: bool = False,
        unsafe: bool = False,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise SetupError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if not (isinstance(memory, int) and 32 <= memory <= 2**22):
            raise SetupError(f"memory must be from 32 to {2**22:,} megabytes, not {memory!r}")
        if venv is not None and not shell:
            raise SetupError("venv is for the shell: pass shell=True as well")
        limits = Limits(timeout, memory * MB)
        self._workspace = workspace = Workspace(folder, inputs, limits, _can_confine(unsafe))
        self._keeps_variables, self._approval = variables, approval
        self._languages = {"python": languages.python()}
        tools = [self._python_tool()]
        if rust := languages.rust():
            self._languages["rust"] = rust
            tools.append(self._tool(self._run_rust))
        if timeout > _DEFAULT_SECONDS:  # or the agent's `tool_timeout` would cut the call short
            tools = [replace(one, timeout=timeout + _SETUP_SECONDS) for one in tools]
        if shell:
            self._shell = Shell(workspace, venv, rust)
            longest = timeout + git.COPY_SECONDS + _SETUP_SECONDS
            tools.append(replace(self._tool(self._run_shell, self._shell.note), timeout=longest))
        text = instructions_of(Folder(workspace.folder)) if workspace.folder and agents_md else ""
        self._tools = [replace(one, instructions=text, outside=True) for one in tools]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    async def _run_python(self, code: str, context: Context | None = None) -> Observation:
        """Run a Python program, and give what it prints."""
        context = context if self._keeps_variables else None
        return self._describe(await _run(python.run, self._workspace, _encoded(code), context))

    async def _run_rust(self, code: str) -> Observation:
        """Compile and run a Rust program that has `fn main` and no crates. Give what it prints."""
        job = Job(self._languages["rust"], _encoded(code))
        return self._describe(await _run(self._workspace.run, job))

    async def _run_shell(self, command: str) -> Observation:
        """Run a command in a new shell, such as the project's tests, and give what it prints."""
        return self._describe(await _run(self._shell.run, _encoded(command)))

    async def _execute(self, code: str, language: str = "python") -> Outcome:
        """A program alone, with no variables from before and no plots."""
        if language not in self._languages:
            raise SetupError(f"{language} cannot be run here, only {' and '.join(self._languages)}")
        job = Job(self._languages[language], _encoded(code))
        return (await _run(self._workspace.run, job)).outcome

    def _python_tool(self) -> Tool:
        if not self._keeps_variables:
            return self._tool(self._run_python, _PLOTS, "Variables are not kept between calls.")
        made = self._tool(self._run_python, _PLOTS, _VARIABLES)
        effect: Effect = "world" if made.effect == "read" else "external"
        return replace(made, keeps_world=True, effect=effect)

    def _tool(self, method: Callable[..., Any], *notes: str) -> Tool:
        workspace = self._workspace
        sentences = [
            method.__doc__,
            *notes,
            "It runs in the working folder, whose files are kept between calls."
            if workspace.folder
            else "Files are not kept between calls.",
            f"Input to read: {', '.join(workspace.input_paths)}." if workspace.input_paths else "",
            "There is no network." if workspace.is_confined else "",
        ]
        return tool(
            method,
            name=method.__name__.lstrip("_"),
            description=" ".join(filter(None, sentences)),
            effect="read" if workspace.is_confined and not workspace.folder else "external",
            approval=self._approval,
            # Running a program again is ordinary work, unless it can reach the network.
            once=False if workspace.is_confined else None,
        )

    def _describe(self, execution: Execution) -> Observation:
        outcome, count = execution.outcome, len(execution.images)
        if count and not outcome.output.strip():
            outcome = replace(outcome, output=f"It made {count} image{'s' * (count > 1)}.")
        seen = self._observation(outcome)
        text = "\n".join([seen.text, *(f"[{note}]" for note in execution.notes)])
        return replace(seen, text=text, images=execution.images, files=execution.files)

    def _observation(self, outcome: Outcome) -> Observation:
        if outcome.exit_code == 0:
            return Observation(outcome.output.rstrip() or "It ended well, and printed nothing.")
        limits = self._workspace.limits
        reason = {
            None: f"It failed with exit code {outcome.exit_code}.",
            "time": f"It was stopped after {limits.seconds:g} s, the limit on time.",
            "memory": f"It was stopped for using more than {limits.memory // MB} MB of memory.",
            "output": f"It was stopped for printing more than {limits.output:,} bytes.",
        }[outcome.stopped]
        return Observation(f"{reason}\n{outcome.output}".rstrip(), error=True)


async def _run(function: Callable[..., Execution], *args: Any) -> Execution:
    """When it returns or is cancelled, the program has ended."""
    cancelled = threading.Event()
    running = asyncio.ensure_future(in_thread(function, *args, cancelled))
    try:
        return await asyncio.shield(running)
    finally:
        cancelled.set()
        await asyncio.wait([running])


def _encoded(code: str) -> bytes:
    if len(code) > _MAX_CODE:
        raise ToolError(f"The code is longer than {_MAX_CODE:,} characters.")
    return code.encode(errors="replace")


def _can_confine(unsafe: bool) -> bool:
    if not (reason := bubblewrap.unavailable_reason()):
        return True
    if unsafe is not True:
        raise SetupError(
            f"code cannot be run safely, since {reason}. To let the model's code use your "
            "files and your network instead, pass unsafe=True"
        )
    log.warning("Code will run with no sandbox, free to use your files and network: %s", reason)
    return False
