"""Calling a tool with no agent."""

from bethink import Observation
from bethink.core.errors import NoOutcomeError
from bethink.runtime.execution import describe_error, invoke
from bethink.runtime.observations import observation_of


async def execute(tool, call, context, timeout):
    try:
        return observation_of(await invoke(tool.function, tool, call, context, timeout))
    except NoOutcomeError:
        raise
    except Exception as error:
        return Observation(f"Error: {describe_error(error)}", error=True)
