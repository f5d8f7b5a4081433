"""Putting into words why some work failed."""

from bethink.core.errors import ContextOverflowError
from bethink.core.events import Learned
from bethink.core.messages import History, Message
from bethink.core.model import Request, TextFormat
from bethink.core.state import State
from bethink.core.text import ends, shorten
from bethink.judges.account import account, with_task
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import BoundModel, current

_BRIEF = (
    "A try at a task has failed. In two or three sentences, say what went wrong and what to do "
    "differently. Be specific, and write so that it also helps with a similar task."
)
_OPENING = "Next time,"  # or a small model only says again that it failed
_LONGEST = 800  # characters


async def reflect(state: State, feedback: str, speaker: BoundModel | None) -> list[str]:
    """The lesson, if one comes."""
    why = f"Why it failed: {ends(feedback, 2 * state.model_info.room)}"
    request = Request(_case(state, why), text_format=TextFormat(brief=True, opening=_OPENING))
    try:
        [reply] = (await ask(request, step=False, speaker=speaker)).replies
    except ContextOverflowError:
        await current().emit_notice("reflection", "the work does not fit the reflector's window")
        return []
    if lesson := shorten(reply.text, _LONGEST):
        await current().mark(Learned(lesson))
    return [lesson] if lesson else []


def _case(state: State, why: str) -> History:
    """A small model is slow to read, and has work that is only a reply in its cache already."""
    if (
        state.model_info.needs_guidance
        and state.answer
        and not (state.receipts or state.thoughts or state.plan)
    ):
        return state.note(f"{why}\n\n{_BRIEF}").history
    told = (f"It had been told: {lesson}" for lesson in state.lessons[-3:])
    work = [account(state), *told, why, "What went wrong, and what should be done instead?"]
    case = Message("user", with_task(state, "\n".join(work)))
    return History().add(Message("system", _BRIEF), case)
