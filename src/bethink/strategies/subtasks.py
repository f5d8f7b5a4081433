"""Work that has a state of its own inside a larger one: an item of a plan, or a trial."""

from collections.abc import Awaitable
from dataclasses import replace

from bethink.core.state import ELSEWHERE, Receipt, State
from bethink.core.stop import StopRun


async def attempt(work: Awaitable[State], start: State) -> tuple[State, StopRun | None]:
    """The state that the work reached from `start`, and what stopped it, if anything did."""
    try:
        return await work, None
    except StopRun as stop:
        return stop.state or start, stop


def inherit_receipts(part: State, whole: State) -> State:
    """With the external calls that the other parts have made, which it may not repeat unasked."""
    news = (receipt for receipt in _beyond(whole, part) if receipt.effect == "external")
    return replace(part, receipts=(*news, *part.receipts))


def merge_receipts(whole: State, start: State, end: State) -> State:
    """With the calls that a part made on its way from `start` to `end`."""
    return replace(whole, receipts=(*whole.receipts, *_beyond(end, start)))


def effects(state: State) -> str:
    """For a model that is about to do more. Empty if there were none."""
    made = [r.brief(300) for r in state.receipts if r.took_effect and not r.observation.error]
    return "\n".join(["These calls were made, and must not be repeated:", *made]) if made else ""


def _beyond(state: State, other: State) -> list[Receipt]:
    """The receipts that the other lacks. Two calls may be equal, and still be two."""
    known = {id(receipt.observation) for receipt in other.receipts}
    return [replace(r, step=ELSEWHERE) for r in state.receipts if id(r.observation) not in known]
