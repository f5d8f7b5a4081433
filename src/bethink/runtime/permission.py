"""Deciding whether a call may be made: it may be invalid, be a repeat, or need approval."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain

from bethink.core.events import Observed, Question
from bethink.core.messages import Call
from bethink.core.state import State
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime import approvals, attempts, repeats, sessions
from bethink.runtime.execution import invoke
from bethink.runtime.scope import RunScope

log = logging.getLogger("bethink")


async def call_if_permitted(
    run: RunScope, state: State, call: Call, tools: Mapping[str, Tool], refusal: str
) -> Observed:
    """`refusal`, if there is one, tells the model why the call is not to be made."""
    tool, asked = tools.get(call.tool), _questions(run)
    if asked and asked[-1].call:  # a decision is about the call that the person saw
        call = replace(asked[-1].call, id=call.id)
    if settled := await attempts.settle(run, state, call, tool):
        return settled
    if problem := call.problem or (_outdated(call, tool) if asked or not tool else ""):
        await run.emit_notice("reply", problem)
        return _skipped(call, f"Error: {problem}")
    assert tool
    if refusal:
        return _skipped(call, refusal)

    identity = tool._identity(call) if tool._is_deferred else ""
    async with repeats.lock_for(run, identity) if repeats.applies_to(tool) else nullcontext():
        events = chain(run.conversation.session_calls, (e.event for e in run.log.entries))
        lost = sessions.lost(tool, tools, events) if tool._is_deferred else []
        if asked:  # a question stands, even if the tool has since lost its mark
            return await _call_once_approved(run, state, call, tool, asked, lost)
        if lost:
            advice = "Set it up again if this call depends on it, then repeat the call."
            told = _skipped(call, f"This call was not made: {sessions.warning(lost)}. {advice}")
            return replace(told, lost_sessions=sessions.ids(lost))
        match await repeats.check(run, state, call, tool, identity):
            case Observed() as notice:
                await run.emit_notice("repeat", f"{call} had been made, and was not made again")
                return notice
            case True:
                why = "was made before, and needs approval to be made again"
            case _ if await _needs_approval(run, state, call, tool):
                why = "needs approval"
            case _:
                return await attempts.attempt(run, state, call, tool)
        question = Question("approval", f"{call} {why}", call)
        return await _call_once_approved(run, state, call, tool, [question], lost)


def _skipped(call: Call, why: str) -> Observed:
    return Observed(call, Observation(why, error=True), outcome="skipped")


def _outdated(call: Call, tool: Tool | None) -> str:
    """The reader has checked a new call. One that has waited may no longer fit the tools."""
    if tool is None:
        return f"The call was not made, because there is no longer a tool named {call.tool}."
    try:
        tool.bind(call.args, Context())
    except ValueError as error:
        return (
            f"The call was not made, because {call.tool} no longer takes those arguments: {error}"
        )
    return ""


def _questions(run: RunScope) -> list[Question]:
    """Those that have been asked about the call in this scope."""
    asked: list[Question] = []
    while entry := run.log.recall(approvals.question_path(run.path, len(asked) + 1)):
        assert isinstance(entry.event, Question)
        asked.append(entry.event)
    return asked


async def _needs_approval(run: RunScope, state: State, call: Call, tool: Tool) -> bool:
    if not callable(tool.approval):
        return tool.approval
    try:
        context = attempts.context_for(run, state)
        return bool(await invoke(tool.approval, tool, call, context, run.tool_timeout))
    except Exception:
        log.exception("the approval function of %s raised, so a person must decide", tool.name)
        return True


async def _call_once_approved(
    run: RunScope, state: State, call: Call, tool: Tool, asked: list[Question], lost: list[Observed]
) -> Observed:
    decision = await approvals.decide(run, asked[-1], len(asked))
    if decision.kind == "deny":
        text = f"A person denied this call, so it was not made. {decision.text}"
        return _skipped(call, text.strip())
    edited = replace(call, args={**call.args, **(decision.args or {})})
    if not set(sessions.ids(lost)) <= set(asked[-1].lost_sessions):
        text = f"{edited} needs approval again: {sessions.warning(lost)}"
        again = Question("approval", text, edited, lost_sessions=sessions.ids(lost))
        return await _call_once_approved(run, state, edited, tool, [*asked, again], lost)
    observed = await attempts.attempt(run, state, edited, tool)
    remarks = [
        f"(A person changed the call to {edited}.)" if edited != asked[0].call else "",
        f"(The person who approved it says: {decision.text})" if decision.text else "",
        f"(Before this call, {sessions.warning(lost)}.)" if lost else "",
    ]
    text = "\n".join(filter(None, [*remarks, observed.observation.text]))
    observation = replace(observed.observation, text=text)
    return replace(observed, observation=observation, lost_sessions=sessions.ids(lost))
