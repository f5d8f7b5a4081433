"""Starting a new context when the old one nears the end of the window.

The new one is put together by rule, because a model's summary could drop a payment or a user's
instruction, or invent a result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from bethink.context import Guard, NextStep, RunContext
from bethink.core.errors import ContextOverflowError
from bethink.core.messages import ROUTINE_ID, History, Message, digest
from bethink.core.model import Model
from bethink.core.state import Receipt, Slot, State
from bethink.core.stop import StopRun
from bethink.core.text import ends, estimate_tokens, shorten
from bethink.guards import condensing, passages, truncation

_TRIES = 3
_SMALLEST_GUESS = 2048  # tokens
_LINE = 200  # characters for one earlier call
_HEADING = "The work so far no longer fits. This is a record of it"
_SUMMARIZE = (
    "Summarize the conversation above for an assistant that must continue it: what was found, "
    "what was decided and what is left to do. Keep names, numbers and ids exactly, and add nothing."
)
_OWN_NOTES: Slot[tuple[Message, ...]] = Slot("compaction notes", ())


@dataclass(frozen=True)
class Compaction(Guard):
    threshold: float
    pageable: bool
    summarizer: bool | str | Model

    name = "compact"

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        if state.held:  # its reply is still waiting for the observations
            return await call_next(state)
        window = state.model_info.window
        if window and _tokens(state) > self.threshold * window:
            smaller = _compacted(state, ctx, window // 2, self.pageable)
            if _size(smaller.history) < 0.7 * _size(state.history):  # or it would be every step
                await ctx.notify("compact", f"the window of {window:,} tokens was nearly full")
                state = await self._summarized(state, smaller, ctx)
        for attempt in range(_TRIES):
            try:
                return await call_next(state)
            except ContextOverflowError as error:
                await ctx.notify("compact", str(error))
                window = error.window or max(_tokens(state) * 3 // 4, _SMALLEST_GUESS)
                state = replace(state, model_info=replace(state.model_info, window=window))
                room = min(window, _tokens(state) + 1000) // 2 >> attempt
                state = await self._summarized(
                    state, _compacted(state, ctx, room, self.pageable), ctx
                )
        try:
            return await call_next(state)
        except ContextOverflowError as error:
            reason = f"the task and the tools alone do not fit the window: {error}"
            raise StopRun("failed", reason, cause="context_overflow") from error

    async def _summarized(self, whole: State, compacted: State, ctx: RunContext) -> State:
        """The summary goes beside the record, so nothing that it gets wrong can replace that."""
        if not self.summarizer:
            return compacted
        window = whole.model_info.window or _SMALLEST_GUESS
        said = "\n".join(
            f"{message.role}: {' '.join(_texts(message))}" for message in whole.history
        )
        prompt = f"{ends(said, 2 * window)}\n\n{_SUMMARIZE}"
        model = None if self.summarizer is True else self.summarizer
        try:
            summary = await ctx.child(f"summary:{digest(prompt)}").complete(prompt, model=model)
        except ContextOverflowError:
            return compacted
        text = f"A summary of the earlier work:\n{ends(summary.text, window // 4)}"
        note, (before, notes) = (
            Message("note", text),
            compacted.history.since(compacted.history.through_task()),
        )
        return replace(compacted, history=before.add(note, *notes)).set(
            _OWN_NOTES, (note, notes[0])
        )


def _tokens(state: State) -> int:
    """What the server counted at the last reply, and a guess for what has been added since."""
    return state.tokens + _size(_since_reply(state))


def _since_reply(state: State) -> list[Message]:
    return list(takewhile(lambda message: not _is_reply(message), reversed(state.history)))[::-1]


def _is_reply(message: Message) -> bool:
    return message.role == "assistant" and not any(
        call.id.startswith(ROUTINE_ID) for call in message.calls
    )


def _size(messages: Iterable[Message]) -> int:
    return sum(estimate_tokens(text) + 4 for message in messages for text in _texts(message))


def _texts(message: Message) -> list[str]:
    return [message.text, *(c.arguments for c in message.calls), *(f.text for f in message.files)]


def _compacted(state: State, ctx: RunContext, room: int, pageable: bool) -> State:
    """`room` is half the window, of which the effects may take 60% and the user's words 30%."""
    effect_tokens, user_tokens = room * 3 // 5, room * 3 // 10
    room = min(max(room, 400), 40_000)  # as characters, for the parts that matter less
    older = state.receipts[: len(state.receipts) - len(state.latest)]
    calls = [*ctx.earlier_calls, *older]
    made, others = [r for r in calls if r.took_effect], [r for r in calls if not r.took_effect]
    own = state.get(_OWN_NOTES)
    feedback = [m.text for m in _since_reply(state) if m.role == "note" and m not in own]
    sections = {
        "Calls that have taken effect, and must not be repeated": (
            condensing.effects(made, effect_tokens) if made else ""
        ),
        "Other calls": _listed(others, room // 5),
        "From their results": _bearing_on(state.task, older, room // 4),
        "Lessons from earlier tries": ends("\n".join(state.lessons), room // 4),
        **{name: ends(text, room // 4) for name, text in state.summaries.items()},
        "Your last thought": shorten(state.thought, room // 8),
        "Your last answer": shorten(state.rejected or "", room // 8),
        "The latest step": "\n".join(
            _in_full(r, state.task, room // 2 // len(state.latest), pageable) for r in state.latest
        ),
    }
    reach = f" {truncation.READ_MORE} with no handle searches all the results." if pageable else ""
    lines = [f"{_HEADING}, of {state.steps} steps.{reach}"]
    lines += (f"{heading}:\n{text}" for heading, text in sections.items() if text)
    *earlier, task = state.history.through_task()
    system = [message for message in earlier if message.role == "system"]
    record = Message("note", "\n".join(lines))
    notes = [record, *(Message("note", ends(text, room // 4)) for text in feedback)]
    history = History().add(
        *system, *condensing.conversation(earlier, user_tokens, room // 16), task
    )
    return replace(state, history=history.add(*notes), tokens=0).set(_OWN_NOTES, (record,))


def _listed(receipts: Sequence[Receipt], room: int) -> str:
    """The newest that fit, and a count of the rest."""
    lines: list[str] = []
    length = max(room // max(len(receipts), 1) - len(" → "), _LINE // 2)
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
        text = truncation.extract(whole, task[:2000], room)
        text += f'\n[Cut short. Its handle is "{truncation.handle(whole)}".]' if pageable else ""
    return f"{shorten(str(receipt.call), _LINE)}\nObservation: {text}"
