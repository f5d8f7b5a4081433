"""Code as the action: the model writes a Python program that calls its tools as functions."""

import keyword
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.settings import missing_extra
from bethink.core.tool import Context, Observation, Tool
from bethink.tools.code_mode.stubs import stub
from bethink.tools.define import flattened, gather_tools, tool

_DESCRIPTION = """\
Run a Python program, and get what it prints and the value of its last expression. Use one program \
for many calls, with loops and conditions. Nothing is kept from one program to the next. There are \
no files, no network and no third-party packages; json, math, re and datetime can be imported. \
These functions are defined. Call them without await, and not from a sort key or map. \
One that fails raises RuntimeError."""


class CodeMode:
    """Gives one tool, `run_code`. Each call that a program makes is journaled like any other.

    Args:
        tools: Those that programs can call: functions, tools and sets of tools.
        timeout: Seconds that a program may compute, not counting the time in its calls.
        memory: Megabytes.
        max_calls: How many calls one program may make.
    """

    def __init__(
        self,
        tools: Iterable[Any],
        *,
        timeout: float = 10,
        memory: int = 256,
        max_calls: int = 1000,
    ) -> None:
        if not find_spec("pydantic_monty"):
            raise missing_extra("code", "CodeMode")
        checks.validate(checks.Positive, timeout=timeout)
        checks.validate(checks.Count, memory=memory, max_calls=max_calls)
        self._given, self._limits = tuple(flattened([tools])), (timeout, memory, max_calls)
        _by_identifier(gather_tools(self._given))

    @asynccontextmanager
    async def open_tools(self, conversation: str) -> AsyncIterator[Sequence[Tool]]:
        from bethink.tools.code_mode.interpreter import Limits, check_process, run

        check_process()
        async with AsyncExitStack() as stack:
            tools = [one for one in self._given if isinstance(one, Tool)]
            for toolset in (one for one in self._given if not isinstance(one, Tool)):
                tools += await stack.enter_async_context(toolset.open_tools(conversation))
            functions = _by_identifier(gather_tools(tools))

            async def run_code(code: str, context: Context) -> Observation:
                return await run(code, functions, context, Limits(*self._limits))

            stubs = (stub(name, one) for name, one in functions.items())
            description = "\n\n".join([_DESCRIPTION, *stubs])
            made = tool(run_code, description=description, calls=functions.values())
            instructions = dict.fromkeys(one.instructions for one in tools if one.instructions)
            yield [replace(made, instructions="\n\n".join(instructions))]


def _by_identifier(tools: Iterable[Tool]) -> dict[str, Tool]:
    functions: dict[str, Tool] = {}
    for one in tools:
        if one._opening:
            raise SetupError("an Environment cannot be inside CodeMode: give it to the agent")
        name = re.sub(r"\W|^(?=\d)", "_", one.name) + "_" * keyword.iskeyword(one.name)
        if functions.setdefault(name, one) is not one:
            raise SetupError(f"two tools would be the function {name}: give one another name=")
    return functions
