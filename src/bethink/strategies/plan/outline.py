"""A plan, and its form as text: a numbered list, each item with the earlier ones that it needs."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from bethink.core.state import Slot, State
from bethink.core.text import shorten
from bethink.models.replies.lists import listed

FORMAT = (
    "Write a numbered list, an item on each line. End each with the earlier items that it must "
    'wait for, as "[needs: 1, 2]" or "[needs: none]". Write {1} for the outcome of item 1.'
)

_NEEDS = re.compile(
    r"[- *]*[\[(]\s*needs?\b:?((?:[\s\d#{},]|and|none|nothing|items?)*)[\])][.*]*", re.I
)
_REFERENCE = re.compile(r"(?<![\w\])])\{(\d{1,3})\}")


@dataclass(frozen=True)
class Item:
    text: str
    needs: tuple[int, ...] = ()
    """The indexes of the items that it waits for."""
    work: State | None = None
    """Its state, while it is under way."""
    outcome: str | None = None
    failed: bool = False
    """Its outcome says why the plan cannot go on as it is."""


@dataclass(frozen=True)
class PlanState:
    items: tuple[Item, ...] = ()
    replans: int = 0
    approved: bool = True
    reported: bool = False
    """The outcomes have been put in the history."""


def read(text: str, done: Sequence[Item] = ()) -> tuple[Item, ...]:
    """The items that follow `done`. One that does not say what it needs waits for all before it."""
    places, items = {place + 1: place for place in range(len(done))}, list(done)
    for number, line in listed(text, _NEEDS):
        items.append(_item(line, places, len(items)))
        places[number or len(items)] = len(items) - 1
    return tuple(items)


def _item(line: str, places: dict[int, int], place: int) -> Item:
    """`places` goes from the numbers as they were written, which need not follow on."""

    def renumbered(reference: re.Match[str]) -> str:
        number = int(reference[1])
        return f"{{{places[number] + 1}}}" if number in places else reference[0]

    marked = _NEEDS.search(line)
    text = _NEEDS.sub("", line).strip() or line
    needs: Iterable[int] = range(place)
    if marked:
        named = map(int, [*re.findall(r"\d{1,3}", marked[1]), *_REFERENCE.findall(text)])
        needs = sorted({places[number] for number in named if number in places})
    return Item(_REFERENCE.sub(renumbered, text), tuple(needs))


def filled_in(item: Item, items: Sequence[Item]) -> str:
    """With each {N} replaced by the outcome that it stands for."""
    outcomes = {str(place + 1): items[place].outcome for place in item.needs}
    return _REFERENCE.sub(lambda m: shorten(outcomes.get(m[1]) or m[0], 200), item.text)


def written(plan: PlanState, room: int = 300) -> str:
    lines = []
    for number, item in enumerate(plan.items, 1):
        needs = ", ".join(str(place + 1) for place in item.needs) or "none"
        outcome = f"{'FAILED: ' * item.failed}{shorten(item.outcome or '', room)}"
        ending = f"[needs: {needs}]" if item.outcome is None else f"→ {outcome}"
        lines.append(f"{number}. {' '.join(item.text.split())} {ending}")
    return "\n".join(lines)


def _key(plan: PlanState) -> Hashable:
    return tuple((i.text, i.needs, i.outcome, i.work and i.work.key) for i in plan.items)


def _describe(plan: PlanState, room: int) -> str:
    return "\n".join(
        f"Planned: {i.text} → {shorten(i.outcome or 'to do', room)}" for i in plan.items
    )


PLAN = Slot("Your plan", PlanState(), key=_key, summary=written, describe=_describe)
