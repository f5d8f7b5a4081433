"""Running a program in Monty, an interpreter that can reach nothing but the functions given to it.

No snapshot is stored. A resume runs the program again, with the same clock and the same random
numbers, and its calls are answered from the journal until it reaches a new one.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pydantic_core
import pydantic_monty as monty

from bethink.core.errors import SetupError, ToolError
from bethink.core.tool import Context, Observation, Tool
from bethink.tools.code_mode.stubs import parameters

_MAX_OUTPUT = 1_000_000  # bytes

_used_by: set[int] = set()


@dataclass(frozen=True)
class Limits:
    seconds: float
    megabytes: int
    calls: int


def check_process() -> None:
    """Monty's threads do not survive a fork, and a program would wait for them for ever."""
    if _used_by - {os.getpid()}:
        raise SetupError(
            "CodeMode cannot run in a process that was forked after its parent had run a program: "
            "fork before the first run, or start workers with spawn"
        )


async def run(
    code: str, functions: Mapping[str, Tool], context: Context, limits: Limits
) -> Observation:
    _used_by.add(os.getpid())
    printed, now = monty.CollectString(_MAX_OUTPUT), datetime.fromtimestamp(context.started)
    try:
        async with (
            monty.AsyncMonty(max_processes=1) as pool,
            pool.checkout(
                script_name="program.py",
                limits={
                    "max_feed_duration_secs": limits.seconds,
                    "max_total_sleep_secs": limits.seconds,
                    "max_memory": limits.megabytes << 20,
                    "max_suspensions": 2 * limits.calls + 100,
                },
                os_policy={"datetime": now.astimezone(), "random_start": {"seed": context.key}},
            ) as session,
        ):
            # With these, a function can also be assigned to a variable.
            names = {name: _placeholder(name) for name in functions}
            step = await session.feed_start(code, external_lookup=names, print_callback=printed)
            calls = 0
            while not isinstance(step, monty.MontyComplete):
                if isinstance(step, monty.AsyncFunctionSnapshot) and step.function_name in names:
                    if (calls := calls + 1) > limits.calls:
                        return _failure(
                            printed, f"a program may make {limits.calls:,} calls at most"
                        )
                    step = await step.resume(await _call(step, functions, context))
                else:
                    step = await step.resume_auto()
            value = step.output
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        return _failure(printed, error.display("traceback"))
    except monty.MontyError as error:
        return _failure(printed, str(error))
    shown = "" if value is None else value if isinstance(value, str) else repr(value)
    return Observation(
        f"{printed.output}{shown}".strip() or "The program ended, and printed nothing."
    )


def _placeholder(name: str) -> Any:
    def function() -> None:
        """Never called: only its name crosses into the interpreter."""

    function.__name__ = name
    return function


async def _call(
    step: monty.AsyncFunctionSnapshot, functions: Mapping[str, Tool], context: Context
) -> monty.ExternalResult:
    tool = functions[str(step.function_name)]
    names = parameters(tool)
    args = dict(zip(names.values(), step.args, strict=False))
    named = {names.get(name, name): value for name, value in step.kwargs.items()}
    try:
        if len(step.args) > len(names) or args.keys() & named.keys():
            raise ValueError(f"its parameters are {', '.join(names) or 'none'}")
        given = pydantic_core.to_jsonable_python(args | named)
    except ValueError as error:
        return {"exception": TypeError(f"bad arguments for {step.function_name}: {error}")}
    try:
        return {"return_value": await context.call(tool.name, given)}
    except ToolError as error:
        return {"exception": RuntimeError(str(error))}


def _failure(printed: monty.CollectString, error: str) -> Observation:
    return Observation(f"{printed.output}Error: {error}", error=True)
