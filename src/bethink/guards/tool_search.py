"""Offers a few tools, and a way to find the rest, when there are too many to offer at once.

The offered tools are chosen once for a context, since a list that changes breaks prompt caches.
Other definitions are appended to the history, and the model calls those through `call_tool`. Such
a call is unwrapped before it is read, so the rest of the run sees an ordinary call of the tool.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace

from bethink.context import Guard, NextModel, NextStep, RunContext
from bethink.core.errors import ReplyError, ToolError
from bethink.core.events import Entry, Guarded
from bethink.core.messages import History, Json, Message, RawCall
from bethink.core.model import Completion, Request
from bethink.core.state import Slot, State
from bethink.core.text import estimate_tokens
from bethink.core.tool import Tool
from bethink.guards.truncation import READ_MORE
from bethink.models.replies.arguments import find_tool
from bethink.models.replies.values import read_whole
from bethink.retrieval import default_embedder
from bethink.tools import catalog
from bethink.tools.define import tool

MIN_TOOLS = 20
"""Up to this many are always all offered."""
_MAX_TOOLS = 128  # the most that OpenAI takes
_ASSUMED_WINDOW = 128_000
_FOR_A_TASK, _FOR_A_QUERY = 10, 5
_ALWAYS_OFFERED = (READ_MORE, "ask_user")
_DEFINED = re.compile(r'^\{"name": "([^"]+)"', re.M)

# Keys of `Message.native`, which lasts across turns as a slot does not. No provider reads them.
_OFFERED = "tool_search.offered"
_AS_WRITTEN = "tool_search.calls"
_SEARCHED: Slot[bool] = Slot("tools searched", False)


class ToolSearch(Guard):
    name = "tool-search"

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._all = tuple(one for one in tools if one.name not in _ALWAYS_OFFERED)
        self._size = sum(map(_size, self._all))
        taken = {one.name for one in tools}
        self._find = _search_tool(self._find_tools, "find_tools", taken)
        self._call = _search_tool(self._call_tool, "call_tool", taken)

    def tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        return [self._find, self._call]

    def _find_tools(self, query: str) -> str:
        """Search for tools that are not listed here. Gives the definitions of the best matches.

        Args:
            query: What the tool should do, in a few words, or its name.
        """
        found = catalog.search(self._all, query, _FOR_A_QUERY, default_embedder())
        return "\n".join(map(catalog.definition, found)) or "No tool matches. Try other words."

    def _call_tool(self, name: str, arguments: dict[str, Json]) -> None:
        """Call a tool that is not listed here, once you have seen its definition."""
        # It runs only if it was not unwrapped: the name is unknown, or the call was in text.
        if find_tool(name, self._all):
            raise ToolError(f"Nothing was done. Call {name} directly, as you would a listed tool.")
        raise ToolError(f"There is no tool called {name[:80]!r}. Search with {self._find.name}.")

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        window, offered = state.model_info.window or _ASSUMED_WINDOW, _offered(state.history)
        count = len({*ctx.tools} - {self._find, self._call})
        is_needed = count > _MAX_TOOLS or self._size > window / 3
        is_done = offered is not None and state.get(_SEARCHED)
        if state.held or is_done or not (is_needed or offered is not None):
            return await call_next(state)
        names = await ctx.child(self.name).record(
            "likely tools", self._likely, state.task, window // 6
        )
        if offered is None:
            await ctx.notify(self.name, f"of {len(self._all):,} tools, {len(names)} are offered")
            text = f"Only some of your tools are listed. {self._find.name} searches all of them."
            state = state.add(Message("note", text, native={_OFFERED: names}))
        elif new := set(names) - {*offered, *_defined(state.history)}:
            lines = (catalog.definition(one) for one in self._all if one.name in new)
            state = state.note("\n".join(["More tools that may help:", *lines]))
        return await call_next(state.set(_SEARCHED, True))

    def _likely(self, task: str, max_tokens: int) -> list[str]:
        found = catalog.search(self._all, task, _FOR_A_TASK, default_embedder())
        while len(found) > 1 and sum(map(_size, found)) > max_tokens:
            found.pop()
        return [one.name for one in found]

    async def around_model(
        self, request: Request, ctx: RunContext, call_next: NextModel
    ) -> Completion:
        offered = _offered(request.history) if request.tools else None
        if offered is None:
            own = {self._find.name, self._call.name}
            listed = callable_ = {one.name for one in request.tools} - own
        else:
            listed = {*offered, *_ALWAYS_OFFERED, self._find.name, self._call.name}
            callable_ = (listed - {self._call.name}) | _defined(request.history)
        constraint = replace(request.constraint, tools=_only(request.constraint.tools, callable_))
        completion = await call_next(
            replace(
                request,
                history=_as_written(request.history),
                tools=_only(request.tools, listed),
                constraint=constraint,
            )
        )
        if offered is None:
            return completion
        replies = tuple(self._unwrap_reply(reply, request.tools) for reply in completion.replies)
        return replace(completion, replies=replies)

    def _unwrap_reply(self, reply: Message, tools: Sequence[Tool]) -> Message:
        calls = tuple(self._unwrap(call, tools) for call in reply.calls)
        if calls == reply.calls:
            return reply
        written = [list(astuple(call)) for call in reply.calls]
        return replace(reply, calls=calls, native=reply.native | {_AS_WRITTEN: written})

    def _unwrap(self, call: RawCall, tools: Sequence[Tool]) -> RawCall:
        called = find_tool(call.name, tools)
        if called is None:  # the reader's own error would list every tool
            unknown = json.dumps({"name": call.name, "arguments": {}})
            return RawCall(call.id, self._call.name, unknown)
        if called.name != self._call.name:
            return call
        try:
            given = read_whole(call.arguments)
        except ReplyError:
            return call
        match given:
            case {"name": str(name), **rest} if rest.keys() <= {"arguments"}:
                if find_tool(name, tools):
                    args = rest.get("arguments") or {}
                    return RawCall(
                        call.id, name, args if isinstance(args, str) else json.dumps(args)
                    )
        return call


def has_begun(history: History, entries: Sequence[Entry]) -> bool:
    """In this conversation, or in a part of this run that has a history of its own."""
    notices = (entry.event for entry in entries if isinstance(entry.event, Guarded))
    return _offered(history) is not None or any(one.guard == ToolSearch.name for one in notices)


def _offered(history: History) -> list[str] | None:
    return next((one.native[_OFFERED] for one in history if _OFFERED in one.native), None)


def _defined(history: History) -> set[str]:
    """The tools whose definitions the model has been shown."""
    return {name for message in history for name in _DEFINED.findall(message.text)}


def _as_written(history: History) -> History:
    """A provider must get its replies back as it wrote them."""

    def restore(message: Message) -> Message:
        if not (written := message.native.get(_AS_WRITTEN)):
            return message
        native = {key: value for key, value in message.native.items() if key != _AS_WRITTEN}
        return replace(message, calls=tuple(RawCall(*call) for call in written), native=native)

    if not any(_AS_WRITTEN in message.native for message in history):
        return history
    return History().add(*map(restore, history))


def _only(tools: Sequence[Tool], names: set[str]) -> tuple[Tool, ...]:
    return tuple(one for one in tools if one.name in names)


def _size(one: Tool) -> int:
    return estimate_tokens(catalog.definition(one))


def _search_tool(function: Callable[..., object], name: str, taken: set[str]) -> Tool:
    while name in taken:
        name += "_"
    return replace(tool(function, name=name, effect="read"), _finds_tools=True)
