"""Makes the reads that usually follow a result, without asking the model."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bethink.context import Guard, NextStep, RunContext
from bethink.core.messages import ROUTINE_ID, Call, Message, RawCall, digest
from bethink.core.state import Receipt, Slot, State
from bethink.guards.routines.rules import MAX_READS, Routine, fields_of, is_allowed

ROUTINES: Slot[tuple[Routine, ...]] = Slot("routines", (), inherit=True)
_MAX_IN_A_STEP = 2 * MAX_READS


class Routines(Guard):
    name = "routine"

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        known = len(state.receipts)
        state = await call_next(state)
        last = len(state.receipts) + _MAX_IN_A_STEP
        while state.get(ROUTINES) and not state.at_rest and (new := state.receipts[known:]):
            known = len(state.receipts)
            reads = list(_unmade(new, state, ctx))
            if reads and known + len(reads) <= last:
                state = await self._read(reads, state, ctx)
        return state

    async def _read(self, reads: Sequence[Call], state: State, ctx: RunContext) -> State:
        """The model is shown them as calls of its own, so that their results are only data."""
        calls = [replace(c, id=ROUTINE_ID + digest(state.history.digest, c.key)) for c in reads]
        names = {tool.name: tool.wire_name for tool in ctx.tools}
        raw = tuple(RawCall(call.id, names[call.tool], json.dumps(call.args)) for call in calls)
        # As speculative work, a call that a guard would put to a person is held, and dropped here.
        after = await ctx.child(speculative=True).execute(
            state.add(Message("assistant", "", raw)), calls
        )
        if after.held:
            return state
        await ctx.notify(self.name, f"read without asking the model: {'; '.join(map(str, calls))}")
        return after


def _unmade(results: Sequence[Receipt], state: State, ctx: RunContext) -> Iterator[Call]:
    tools = {tool.name: tool for tool in ctx.tools if is_allowed(tool)}
    made = {receipt.call.key for receipt in (*ctx.earlier_calls, *state.receipts)}
    for receipt in results:
        routines = [r for r in state.get(ROUTINES) if r.after == receipt.call.tool]
        fields = fields_of(receipt) if routines else {}
        for routine in (routine for routine in routines if routine.tool in tools):
            for call in routine.calls(fields, tools[routine.tool]):
                if call.key not in made:
                    made.add(call.key)
                    yield call
