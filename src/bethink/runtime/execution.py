"""Running one of a tool's functions, within its timeout."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bethink.core import threads
from bethink.core.errors import NoOutcomeError, ToolError
from bethink.core.messages import Call, encodable
from bethink.core.redaction import redact
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime.observations import observation_of


async def invoke(
    function: Callable[..., Any], tool: Tool, call: Call, context: Context, timeout: float | None
) -> Any:
    """Call the tool's function, or another that takes the same arguments."""
    try:
        args, kwargs = tool.bind(call.args, context)
    except ValueError as error:  # the reader checks a model's calls, but not a strategy's own
        raise ToolError(f"{call.tool} does not take those arguments: {error}") from None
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
        # It is not awaited, since a function may ignore that. A specialist has a call to finish.
        if task.cancel() and tool._is_nested:
            await uninterrupted(task)


async def uninterrupted(task: "asyncio.Future[Any]") -> None:
    """Wait for it to end, however often the waiter is cancelled. Its outcome is dropped."""
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    if not task.cancelled():
        task.exception()


async def reconcile(
    tool: Tool, call: Call, context: Context, timeout: float | None
) -> Observation | None:
    """The call's result, if the tool can confirm that it took effect."""
    if tool.reconcile is None:
        return None
    try:
        found = await invoke(tool.reconcile, tool, call, context, timeout)
    except Exception:
        return None
    return None if found is None or found is False else observation_of(found)


def describe_error(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_error, error.exceptions))
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return redact(encodable(text))
