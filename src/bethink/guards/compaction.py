"""Starting a new context when the old one nears the end of the window.

The new one is put together by rule, because a model's summary could drop a payment or a user's
instruction, or invent a result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from bethink.core.errors import ContextOverflowError
from bethink.core.messages import History, Message
from bethink.core.state import Receipt, State, Step
from bethink.core.text import ends, estimate_tokens, shorten
from bethink.guards import bounding, condensing, passages
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.strategies.plan import outline

_TRIES = 3
_SMALLEST_GUESS = 2048  # tokens
_LINE = 200  # characters for one earlier call
_HEADING = "The work so far no longer fits. This is a record of it"


def compacting(turn: Step, threshold: float, *, pageable: bool) -> Step:
    async def step(state: State) -> State:
        if state.held:  # its reply is still waiting for the observations
            return await turn(state)
        window = state.model_info.window
        if window and _tokens(state) > threshold * window:
            smaller = _compacted(state, window // 2, pageable)
            if _size(smaller.history) < 0.7 * _size(state.history):  # or it would be every step
                await current().emit_notice(
                    "compact", f"the window of {window:,} tokens was nearly full"
                )
                state = smaller
        for attempt in range(_TRIES):
            try:
                return await turn(state)
            except ContextOverflowError as error:
                await current().emit_notice("compact", str(error))
                window = error.window or max(_tokens(state) * 3 // 4, _SMALLEST_GUESS)
                state = replace(state, model_info=replace(state.model_info, window=window))
                state = _compacted(
                    state, min(window, _tokens(state) + 1000) // 2 >> attempt, pageable
                )
        try:
            return await turn(state)
        except ContextOverflowError as error:
            reason = f"the task and the tools alone do not fit the window: {error}"
            raise StopRun("failed", reason) from error

    return step


def _tokens(state: State) -> int:
    """What the server counted at the last reply, and a guess for what has been added since."""
    return state.tokens + _size(_since_reply(state))


def _since_reply(state: State) -> list[Message]:
    newest_first = takewhile(lambda message: message.role != "assistant", reversed(state.history))
    return list(newest_first)[::-1]


def _size(messages: Iterable[Message]) -> int:
    parts = (part for m in messages for part in (m.text, *(call.arguments for call in m.calls)))
    return sum(estimate_tokens(part) + 4 for part in parts)


def _compacted(state: State, room: int, pageable: bool) -> State:
    """`room` is half the window, of which the effects may take 60% and the user's words 30%."""
    effect_tokens, user_tokens = room * 3 // 5, room * 3 // 10
    room = min(max(room, 400), 40_000)  # as characters, for the parts that matter less
    before, older = (
        current().conversation,
        state.receipts[: len(state.receipts) - len(state.latest)],
    )
    made = [*before.effects, *filter(_is_effect, older)]
    feedback = [m.text for m in _since_reply(state) if m.role == "note" and _HEADING not in m.text]
    sections = {
        "Calls that have taken effect, and must not be repeated": (
            condensing.effects(made, effect_tokens) if made else ""
        ),
        "Other calls": _listed(
            [*before.reads, *(r for r in older if not _is_effect(r))], room // 5
        ),
        "From their results": _bearing_on(state.task, older, room // 4),
        "Lessons from earlier tries": ends("\n".join(state.lessons), room // 4),
        "Your plan": ends(outline.written(state.plan), room // 4) if state.plan else "",
        "Your last thought": shorten(state.thought, room // 8),
        "Your last answer": shorten(state.rejected or "", room // 8),
        "The latest step": "\n".join(
            _in_full(r, state.task, room // 2 // len(state.latest), pageable) for r in state.latest
        ),
    }
    reach = f" {bounding.READ_MORE} with no handle searches all the results." if pageable else ""
    record = [f"{_HEADING}, of {state.steps} steps.{reach}"]
    record += (f"{heading}:\n{text}" for heading, text in sections.items() if text)
    *earlier, task = state.history.through_task()
    system = [message for message in earlier if message.role == "system"]
    notes = ["\n".join(record), *(ends(text, room // 4) for text in feedback)]
    history = History().add(
        *system, *condensing.conversation(earlier, user_tokens, room // 16), task
    )
    return replace(state, history=history.add(*(Message("note", n) for n in notes)), tokens=0)


def _is_effect(receipt: Receipt) -> bool:
    return receipt.effect == "external" and receipt.outcome == "made"


def _listed(receipts: Sequence[Receipt], room: int) -> str:
    """The newest that fit, and a count of the rest."""
    lines: list[str] = []
    length = max(room // max(len(receipts), 1), _LINE // 2)
    for receipt in reversed(receipts):
        line = receipt.brief(min(length, _LINE))
        if (room := room - len(line)) < 0:
            names = ", ".join(sorted({r.call.tool for r in receipts[: len(receipts) - len(lines)]}))
            lines.append(f"({len(receipts) - len(lines)} earlier calls of {names})")
            break
        lines.append(line)
    return "\n".join(reversed(lines))


def _bearing_on(task: str, receipts: Sequence[Receipt], room: int) -> str:
    text = "\n".join(receipt.observation.text for receipt in receipts)
    found = passages.bearing_on(task[:2000], text, room)
    return passages.show(text, found) if found else ""


def _in_full(receipt: Receipt, task: str, room: int, pageable: bool) -> str:
    text = whole = receipt.observation.text
    if len(whole) > room:
        text = bounding.extract(whole, task[:2000], room)
        text += f'\n[Cut short. Its handle is "{bounding.handle(whole)}".]' if pageable else ""
    return f"{shorten(str(receipt.call), _LINE)}\nObservation: {text}"
