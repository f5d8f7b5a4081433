"""The calls that a tool makes through `Context.call`.

They take the same path as the model's own, in a scope beside the outer call's. On a resume the tool
runs again from its start, and the calls that it had made are answered from the journal.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bethink.core.errors import SetupError, ToolError
from bethink.core.events import Observed
from bethink.core.messages import Call, Json, storable
from bethink.core.state import Receipt, State, changes_in
from bethink.core.stop import StopRun
from bethink.core.tool import Observation, Tool
from bethink.runtime.log import INNER
from bethink.runtime.scope import RunScope

_MAX_LISTED = 20


class InnerCalls:
    def __init__(self, run: RunScope, state: State, tool: Tool) -> None:
        self._run, self._tools = run.at(f"{run.path}{INNER}", is_inner=True), tool.calls
        self._start = self._state = state
        self._receipts: list[Receipt] = []
        self._lock = asyncio.Lock()
        self.stop: StopRun | None = None
        """What has paused or ended the run. It stands even if the tool catches it."""

    async def call(self, name: str, args: dict[str, Json]) -> Json:
        try:
            call = Call(name, storable(args))
        except (TypeError, ValueError) as error:
            raise SetupError(f"the arguments of {name} must be JSON: {error}") from None
        async with self._lock:
            receipt = await self._make(call)
        seen = receipt.observation
        # An earlier run's result lets this one catch up. One of its own would be stale.
        made = (one.call for one in self._receipts if one.took_effect)
        is_stale = receipt.outcome == "repeat" and any(
            tool._is_same(call, other)
            for other in made
            for tool in self._tools
            if tool.name == name
        )
        self._receipts.append(receipt)
        if seen.error or is_stale:
            raise ToolError(seen.text.removeprefix("Error: "))
        return seen._returned[0] if seen._returned else value_in(seen.text)

    async def _make(self, call: Call) -> Receipt:
        if self.stop:
            raise self.stop
        try:
            after = await self._run.execute(self._run, self._state, call, self._tools)
        except StopRun as stop:
            self.stop, stop.state = stop, None
            raise
        if after.held:
            raise ToolError(f"{call} needs a person, who cannot be asked during a search")
        receipt = after.receipts[-1]
        kept = after.receipts if receipt.effect == "external" else self._state.receipts
        self._state = replace(self._state, world=after.world, receipts=kept)
        return receipt

    def complete(self, observed: Observed) -> Observed:
        """The outer call's outcome, with what its calls changed and what the model must know."""
        seen = [receipt.observation for receipt in self._receipts]
        outer, lines = observed.observation, [observed.observation.text]
        if repeats := [one for one in self._receipts if one.outcome == "repeat"]:
            lines += _listed("These calls had been made before, and were not made again:", repeats)
        if outer.error and (made := [one for one in self._receipts if one.took_effect]):
            lines += _listed("These calls were made before the error:", made)
        observation = replace(
            outer,
            text="\n".join(lines),
            sources=tuple(dict.fromkeys(s for one in (*seen, outer) for s in one.sources)),
            files=tuple(dict.fromkeys(path for one in (*seen, outer) for path in one.files)),
        )
        world, removed = changes_in(self._start.world, self._state.world)
        return replace(observed, observation=observation, world=world, removed=removed)


def _listed(heading: str, receipts: Sequence[Receipt]) -> list[str]:
    more = [f"and {len(receipts) - _MAX_LISTED} more"] if len(receipts) > _MAX_LISTED else []
    return [heading, *(str(receipt.call)[:200] for receipt in receipts[:_MAX_LISTED]), *more]


def with_value(observation: Observation, result: object) -> Observation:
    """The text is for a model, and may be reworded. A program needs the value itself."""
    try:
        value = storable(observation._returned[0] if observation._returned else result)
    except (TypeError, ValueError):
        value = value_in(observation.text)
    return replace(observation, _returned=(value,))


def value_in(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            return json.loads(text)
    return text
