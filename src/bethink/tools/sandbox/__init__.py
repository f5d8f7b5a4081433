"""`run_python` and `run_rust`: tools that run a model's code in a sandbox."""

import asyncio
import logging
import math
import os
import threading
from collections.abc import Iterator

from bethink.core.errors import SetupError, ToolError
from bethink.core.threads import in_thread
from bethink.core.tool import Effect, Observation, Tool
from bethink.tools.define import tool
from bethink.tools.folder import existing_folder
from bethink.tools.sandbox import bubblewrap, languages, unconfined
from bethink.tools.sandbox.limits import MB, Limits, Outcome

_MAX_CODE = 1_000_000  # characters

log = logging.getLogger("bethink")


class Sandbox:
    """Tools that run code: `Agent(model, tools=[Sandbox()])`.

    Args:
        folder: Where the code works, and may change files. By default each call has an empty
            folder, which is then thrown away.
        timeout: Seconds that a program may take. Keep it under the agent's `tool_timeout`.
        memory: Megabytes that a program may use.
        approval: A person must approve each program.
        unsafe: Where there is no sandbox, run the code with none, and warn.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        timeout: float = 30,
        memory: int = 1024,
        approval: bool = False,
        unsafe: bool = False,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise SetupError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if not (isinstance(memory, int) and 32 <= memory <= 2**22):
            raise SetupError(f"memory must be from 32 to {2**22:,} megabytes, not {memory!r}")
        self._folder = None if folder is None else existing_folder(folder)
        self._limits = Limits(timeout, memory * MB)
        self._confined = _can_confine(unsafe)
        self._languages = {"python": languages.python()}
        methods = {"run_python": self._run_python}
        if rust := languages.rust():
            self._languages["rust"], methods["run_rust"] = rust, self._run_rust
        effect: Effect = "read" if self._confined and not self._folder else "external"
        self._tools = [
            tool(
                method,
                name=name,
                description=f"{method.__doc__} {self._persistence_note()}",
                effect=effect,
                approval=approval,
                # Running a program again is ordinary work, unless it can reach the network.
                once=False if self._confined else None,
            )
            for name, method in methods.items()
        ]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    async def _run_python(self, code: str) -> Observation:
        """Run a whole Python program, and give what it prints."""
        return self._observation(await self._execute(code, "python"))

    async def _run_rust(self, code: str) -> Observation:
        """Compile and run a Rust program that has `fn main` and no crates. Give what it prints."""
        return self._observation(await self._execute(code, "rust"))

    async def _execute(self, code: str, language: str = "python") -> Outcome:
        """When it returns or is cancelled, the program has ended."""
        if language not in self._languages:
            raise SetupError(f"{language} cannot be run here, only {' and '.join(self._languages)}")
        if len(code) > _MAX_CODE:
            raise ToolError(f"The code is longer than {_MAX_CODE:,} characters.")
        run = bubblewrap.run if self._confined else unconfined.run
        source, cancelled = code.encode(errors="replace"), threading.Event()
        running = asyncio.ensure_future(
            in_thread(run, self._languages[language], source, self._folder, self._limits, cancelled)
        )
        try:
            return await asyncio.shield(running)
        finally:
            cancelled.set()
            await asyncio.wait([running])

    def _persistence_note(self) -> str:
        kept = (
            "It runs in the working folder, whose files are kept between calls; variables are not."
            if self._folder
            else "Neither files nor variables are kept between calls."
        )
        return f"{kept} There is no network." if self._confined else kept

    def _observation(self, outcome: Outcome) -> Observation:
        if outcome.exit_code == 0:
            return Observation(outcome.output.rstrip() or "It ended well, and printed nothing.")
        limits = self._limits
        reason = {
            None: f"It failed with exit code {outcome.exit_code}.",
            "time": f"It was stopped after {limits.seconds:g} s, the limit on time.",
            "memory": f"It was stopped for using more than {limits.memory // MB} MB of memory.",
            "output": f"It was stopped for printing more than {limits.output:,} bytes.",
        }[outcome.stopped]
        return Observation(f"{reason}\n{outcome.output}".rstrip(), error=True)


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
