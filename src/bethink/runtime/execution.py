"""Running a tool's function, and putting whatever comes of it into words."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bethink.core import threads
from bethink.core.errors import NoOutcomeError, ToolError
from bethink.core.messages import Call, encodable
from bethink.core.redaction import redact
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime.observations import observation_of
from bethink.runtime.stop import StopRun


async def execute(tool: Tool, call: Call, context: Context, timeout: float | None) -> Observation:
    try:
        return observation_of(await _run(tool.function, tool, call, context, timeout))
    except (NoOutcomeError, StopRun):
        raise
    except Exception as error:
        if tool.effect == "external" and _comes_of_a_timeout(error):
            raise NoOutcomeError(f"timed out ({shorten(_in_words(error), 200)})") from error
        return replace(observation_of(f"Error: {_in_words(error)}"), error=True)


def _comes_of_a_timeout(error: object, depth: int = 0) -> bool:
    """By name, since HTTP clients each have a time-out error of their own, with no common base."""
    if not isinstance(error, BaseException) or depth > 6:
        return False
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args
    wrapped = [error.__cause__ or error.__context__, *grouped]
    return "Timeout" in type(error).__name__ or any(
        _comes_of_a_timeout(e, depth + 1) for e in wrapped
    )


def _in_words(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_in_words, error.exceptions))
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return redact(encodable(text))


async def reconcile(
    tool: Tool, call: Call, context: Context, timeout: float | None
) -> tuple[bool, Observation | None]:
    """Whether the tool can tell if the call took effect, and its result if it did."""
    if tool.reconcile is None:
        return False, None
    try:
        found = await _run(tool.reconcile, tool, call, context, timeout)
    except Exception:
        return False, None
    return True, None if found is None or found is False else observation_of(found)


async def _run(
    function: Callable[..., Any], tool: Tool, call: Call, context: Context, timeout: float | None
) -> Any:
    args, kwargs = tool.bind(call.args, context)
    timeout = tool.timeout or timeout
    task = threads.start(function, *args, **kwargs)
    try:
        if not task.done():
            await asyncio.wait([task], timeout=timeout)
        if not task.done():
            raise NoOutcomeError(f"gave no result in {timeout:g} s")
        if task.cancelled():
            raise NoOutcomeError("was cancelled")
        return task.result()
    finally:
        task.cancel()  # and not awaited, since a function may ignore it
