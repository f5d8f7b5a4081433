"""Keeping an observation that is too large out of the window, but within the model's reach."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from bethink.context import Guard, NextStep, RunContext
from bethink.core.errors import ToolError
from bethink.core.messages import digest
from bethink.core.state import Receipt, State
from bethink.core.text import estimate_tokens
from bethink.core.tool import Context, Tool
from bethink.guards import passages
from bethink.tools.define import tool

READ_MORE = "read_more"
MIN_LIMIT = 600  # characters; less would leave no room beside the notice
_NOTICE = 250


@dataclass(frozen=True)
class Truncation(Guard):
    """Cuts an observation once, as it enters the history."""

    limit: int
    pageable: bool

    name = "bound"

    def tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        """Offered from the first step, since a tool list that changes breaks prompt caches."""
        return [_reader(self.limit)] if self.pageable else []

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        before, known = state.history, len(state.receipts)
        state = await call_next(state)
        new = state.receipts[known:]
        cuts = {r.observation.text: cut for r in new if (cut := await self._cut(r, state, ctx))}
        if not cuts:
            return state
        history, added = state.history.since(before)
        fitted = (replace(one, text=cuts.get(one.text, one.text)) for one in added)
        return replace(state, history=history.add(*fitted))

    async def _cut(self, receipt: Receipt, state: State, ctx: RunContext) -> str | None:
        """None for an observation that fits as it is."""
        text, call = receipt.observation.text, receipt.call
        if len(text) <= MIN_LIMIT or call.tool == READ_MORE:
            return None
        share = ctx.adapter(state).max_observation or _share_of_window(text, state)
        if len(text) <= (room := max(min(self.limit, share), MIN_LIMIT)):
            return None
        await ctx.notify("bound", f"{call.tool} gave {len(text):,} characters; {room:,} are shown")
        notice = (
            f"[This is only part of {len(text):,} characters: the ends, and what bears on the task."
        )
        if self.pageable:
            notice += f' To page or search it, call {READ_MORE} with the handle "{handle(text)}".'
        about = (
            f"{state.task[:2000]} {' '.join(map(str, call.args.values()))[:500]} {state.thought}"
        )
        return f"{extract(text, about, room - _NOTICE)}\n{notice}]"


def _share_of_window(text: str, state: State) -> int:
    """In characters of this text. One step's observations may fill a third of the window."""
    if state.model_info.window is None:
        return len(text)
    per_token = len(text[:5000]) / estimate_tokens(text[:5000])
    return int(state.model_info.window / 3 / max(len(state.latest), 1) * per_token)


def extract(text: str, about: str, room: int) -> str:
    found = passages.bearing_on(about, text, room * 2 // 3)
    left = room - sum(end - start + 8 for start, end in found)
    return passages.show(text, [(0, left * 2 // 3), *found, (len(text) - left // 3, len(text))])


def handle(text: str) -> str:
    return digest(text)[:6]


@cache
def _reader(limit: int) -> Tool:
    def read_more(context: Context, handle: str = "", query: str = "", page: int = 1) -> str:
        """Read an observation that was cut short: a page of it, or what matches a query."""
        text, size = _whole(handle, context), min(limit, context.room) - 50
        if query.strip():
            found = passages.bearing_on(query, text, size * 9 // 10)
            return passages.show(text, found) if found else "Nothing in it matches those words."
        pages = math.ceil(len(text) / size)
        if not 1 <= page <= pages:
            raise ToolError(f"It has pages 1 to {pages}.")
        return f"{text[(page - 1) * size : page * size]}\n[Page {page} of {pages}]"

    return replace(tool(read_more, effect="read", bounded=True), _origin="nowhere")


def _whole(wanted: str, context: Context) -> str:
    """With no handle, all that has been observed."""
    texts = [observation.text for observation in context.observations]
    if text := next((t for t in texts if handle(t) == wanted), "") if wanted else "\n".join(texts):
        return text
    raise ToolError("No observation of this task has that handle.")
