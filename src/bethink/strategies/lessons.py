"""Putting into words why some work failed."""

from bethink.context import RunContext
from bethink.core.errors import ContextOverflowError
from bethink.core.events import Learned
from bethink.core.messages import History, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import State
from bethink.core.text import ends, shorten
from bethink.judges.summary import summarize, with_task

_PROMPT = (
    "A try at a task has failed. In two or three sentences, say what went wrong and what to do "
    "differently. Be specific, and write so that it also helps with a similar task."
)
_OPENING = "Next time,"  # or a small model only says again that it failed
_MAX_LENGTH = 800  # characters


async def reflect(
    state: State, feedback: str, ctx: RunContext, model: str | Model | None
) -> list[str]:
    """The lesson, if the model writes one."""
    why = f"Why it failed: {ends(feedback, 2 * state.model_info.room)}"
    told = (f"It had been told: {lesson}" for lesson in state.lessons[-3:])
    work = [summarize(state), *told, why, "What went wrong, and what should be done instead?"]
    case = Message("user", with_task(state, "\n".join(work)))
    history = History().add(Message("system", _PROMPT), case)
    request = Request(history, text_format=TextFormat(brief=True, opening=_OPENING))
    request = ctx.adapter(state).guide_reflection(state, request, f"{why}\n\n{_PROMPT}")
    try:
        lesson = shorten((await ctx.complete(request, model=model)).text, _MAX_LENGTH)
    except ContextOverflowError:
        await ctx.notify("reflection", "the work does not fit the reflector's window")
        return []
    if lesson:
        await ctx.emit(Learned(lesson))
    return [lesson] if lesson else []
