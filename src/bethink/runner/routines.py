"""Learning routines from a conversation, and keeping count of how often each is of use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from bethink.core.events import Entry, Observed, Replied, Started
from bethink.core.journal import memories_of
from bethink.core.memory import Remembered
from bethink.core.messages import Call
from bethink.core.state import Receipt
from bethink.core.tool import Tool
from bethink.guards.routines import rules
from bethink.guards.routines.rules import Fields, Routine
from bethink.retrieval.terms import terms
from bethink.runtime.conversation import entries_before
from bethink.runtime.log import INNER
from bethink.runtime.scope import RunScope

_TURNS = 6  # earlier ones that are looked at
_ITEMS = 100  # messages and calls that are looked at
_MAX_ROUTINES = 200  # in a memory
_MAX_TEXT = 5000  # characters of a message that are compared


@dataclass(frozen=True)
class _Item:
    """A message of the user or the model, or a call with its result."""

    text: str
    """What was said, or the call's arguments."""
    receipt: Receipt | None = None
    is_users: bool = False

    @cached_property
    def fields(self) -> Fields:
        return rules.fields_of(self.receipt) if self.receipt else {}

    @cached_property
    def said(self) -> set[str]:
        return set(terms(self.text[:_MAX_TEXT]))

    @cached_property
    def shown(self) -> set[str]:
        """The words of its result, without the names of the fields."""
        values = [v for path, found in self.fields.items() if path[0] == "r" for v in found]
        whole = self.receipt.observation.text if self.receipt else ""
        return set(terms((" ".join(map(str, values)) or whole)[:_MAX_TEXT]))


async def learn(name: str, run: RunScope, tools: Sequence[Tool]) -> None:
    """Call it once a turn is done. Calling it again changes nothing."""
    allowed = {tool.name: tool for tool in tools if rules.is_allowed(tool)}
    new = list(_items(run.log.entries))[-_ITEMS:]
    if not allowed or not (run.conversation.reads or any(item.receipt for item in new)):
        return
    items = [*_items(await entries_before(run.journal, run.started, _TURNS)), *new][-_ITEMS:]
    start, memories = len(items) - len(new), memories_of(run.journal)
    entries = await memories.entries(name, "routine")
    known = {routine: one for one in entries if (routine := rules.parse(one.text))}
    for routine in _discovered(items, start, allowed):
        if routine not in known and len(known) < _MAX_ROUTINES:
            [id] = await memories.add(name, [entry := Remembered(str(routine), kind="routine")])
            known[routine] = replace(entry, id=id)
    for routine, entry in known.items():
        if tool := allowed.get(routine.tool):
            for number, is_used in enumerate(_outcomes(routine, tool, items, start)):
                await memories.credit(name, f"{run.id}\t{entry.id}\t{number}", [entry], is_used)


def _items(entries: Sequence[Entry]) -> Iterator[_Item]:
    for entry in (entry for entry in entries if INNER not in entry.path):
        match entry.event:
            case Started(task=task):
                yield _Item(task, is_users=True)
            case Replied(step=True, replies=replies):
                yield _Item(" ".join(reply.text for reply in replies))
            case Observed(call=call, observation=observation, outcome="made"):
                arguments = " ".join(map(str, call.args.values()))
                yield _Item(arguments, Receipt(call, observation, "read", 0))


def _discovered(items: Sequence[_Item], start: int, tools: Mapping[str, Tool]) -> Iterator[Routine]:
    """For each read that the model chose in this turn, a routine from the first call to hold it."""
    for at, item in enumerate(items[start:], start):
        read = item.receipt
        if read and read.call.tool in tools and not read.call.by_routine:
            yield from islice(_explaining(read.call, tools[read.call.tool], items, at), 1)


def _explaining(read: Call, tool: Tool, items: Sequence[_Item], at: int) -> Iterator[Routine]:
    for index, item in enumerate(items[:at]):
        after = item.receipt.call.tool if item.receipt else ""
        for routine in rules.candidates(after, item.fields, read, tool):
            if _used_at(_predicted(routine, tool, items, index), items, index) is not None:
                yield routine


def _outcomes(routine: Routine, tool: Tool, items: Sequence[_Item], start: int) -> Iterator[bool]:
    """False each time that it applied in this turn, and True each time that it proved of use.

    No turn is known to be the last, so a routine's reads count as unused until they are used.
    """
    for index, item in enumerate(items):
        is_trigger = item.receipt and item.receipt.call.tool == routine.after
        if is_trigger and (calls := _predicted(routine, tool, items, index)):
            if index >= start:
                yield False
            if (used_at := _used_at(calls, items, index)) is not None and used_at >= start:
                yield True


def _predicted(routine: Routine, tool: Tool, items: Sequence[_Item], index: int) -> list[Call]:
    made = {item.receipt.call.key for item in items[: index + 1] if item.receipt}
    return [call for call in routine.calls(items[index].fields, tool) if call.key not in made]


def _used_at(calls: Sequence[Call], items: Sequence[_Item], index: int) -> int | None:
    """Where the model had made half of these reads itself, or used one that was made for it."""
    keys, chosen, uses = {call.key for call in calls}, list[int](), list[int]()
    for at, item in enumerate(items[index + 1 :], index + 1):
        if item.receipt and (call := item.receipt.call).key in keys:
            keys.remove(call.key)
            if item.receipt.observation.error:
                continue
            if call.by_routine:
                uses += _quoted_at(items, at)
            else:
                chosen.append(at)
    return min([*uses, *chosen[(len(calls) - 1) // 2 :]], default=None)


def _quoted_at(items: Sequence[_Item], at: int) -> Iterator[int]:
    """The later replies and calls that have a word which this result was the first to show."""
    new = items[at].shown.difference(items[at].said, *(i.said | i.shown for i in items[:at]))
    later = enumerate(items[at + 1 :], at + 1)
    return (index for index, item in later if not item.is_users and new & item.said)
