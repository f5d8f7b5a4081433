"""Deciding whether a call may be made: it may be invalid, be a repeat, or need approval."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain

from bethink.core.errors import SetupError
from bethink.core.events import Observed, Question
from bethink.core.messages import Call, Json, encodable
from bethink.core.state import State, Verdict
from bethink.core.stop import StopRun
from bethink.core.tool import Context, Observation, Tool
from bethink.runtime import abandoned, approvals, attempts, contents, repeats, sessions
from bethink.runtime.execution import describe_error, invoke
from bethink.runtime.scope import RunScope

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class Ruling:
    """What the guards, and the calls before it, have made of a call."""

    call: Call
    """They may have changed its arguments."""
    refusal: str = ""
    """Tells the model why it is not to be made."""
    concern: str = ""
    """Tells a person why it needs approval."""

    def amended(self, said: Verdict | Call | None, guard: str, tools: Iterable[Tool]) -> "Ruling":
        """With what a guard's `before_tool` has returned."""
        match said:
            case None | Verdict(decision="continue"):
                return self
            case Verdict(decision="escalate"):
                return replace(self, concern=said.feedback or f"the guard {guard} asks for it")
            case Verdict(decision="retry"):
                return replace(self, refusal=f"This call was refused. {said.feedback}".strip())
            case Verdict():
                raise StopRun("stuck", said.feedback, cause="judge_stopped", by_judge=True)
            case Call(tool=self.call.tool):
                return replace(self, call=validated(replace(said, id=self.call.id), tools))
        raise SetupError(
            f"before_tool of {guard} must return None, a Verdict or a call of the same tool"
        )


def validated(call: Call, tools: Iterable[Tool]) -> Call:
    """With its `problem` set, if it fits none of the tools."""
    tool = next((tool for tool in tools if tool.name == call.tool), None)
    if tool is None:
        return replace(call, problem=f"There is no tool named {call.tool}.")
    try:
        tool.bind(call.args, Context())
    except ValueError as error:
        problem = f"{call.tool} does not take those arguments: {error}"
        return replace(call, problem=problem)
    return call


async def call_if_permitted(
    run: RunScope, state: State, ruling: Ruling, tools: Mapping[str, Tool]
) -> Observed:
    call = ruling.call
    tool, asked = tools.get(call.tool), _questions(run)
    if asked and asked[-1].call:  # a decision is about the call that the person saw
        if asked[-1].call.tool != call.tool:
            raise run.divergence(f"{call} is now called where the journal has {asked[-1].call}")
        call = validated(replace(asked[-1].call, id=call.id), tools.values())
    if settled := await attempts.settle(run, state, call, tool):
        return settled
    if call.problem:
        await run.emit_notice("reply", call.problem)
        was_begun = run.log.recall(f"{run.path}/try1")
        done = (
            await abandoned.report(run, attempts.context_for(run, state).key) if was_begun else []
        )
        return _skipped(call, "\n".join([f"Error: {call.problem}", *done]))
    assert tool
    if ruling.refusal:
        return _skipped(call, ruling.refusal)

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
            case str(earlier):
                why = f"{earlier}, and needs approval to be made again"
            case _ if ruling.concern:
                why = f"needs approval: {ruling.concern}"
            case _ if await _needs_approval(run, state, call, tool):
                why = "needs approval"
            case _:
                return await attempts.attempt(run, state, call, tool)
        origins = contents.describe(run.contents.origins(call)) if run.contents.is_recorded else ""
        preview = await _preview(run, state, call, tool)
        heading = str(call).replace("\n", "\\n")  # or the name of an argument could add a line
        text = "\n".join(filter(None, [f"{heading} {why}", origins, preview]))
        question = Question("approval", text, call, defaults=_defaults(tool, call))
        return await _call_once_approved(run, state, call, tool, [question], lost)


def _skipped(call: Call, why: str) -> Observed:
    return Observed(call, Observation(why, error=True), outcome="skipped")


def _defaults(tool: Tool, call: Call) -> dict[str, Json]:
    return {name: value for name, value in tool._defaults.items() if name not in call.args}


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


async def _preview(run: RunScope, state: State, call: Call, tool: Tool) -> str:
    if tool.preview is None:
        return ""
    try:
        context = attempts.context_for(run, state)
        shown = await invoke(tool.preview, tool, call, context, run.tool_timeout)
    except Exception as error:
        return f"(There is no preview: {describe_error(error)})"
    return encodable(str(shown or ""))


async def _call_once_approved(
    run: RunScope, state: State, call: Call, tool: Tool, asked: list[Question], lost: list[Observed]
) -> Observed:
    decision = await approvals.decide(run, asked[-1], len(asked))
    if decision.is_refusal:
        how = "A person denied this call, so it" if decision.kind == "deny" else "This call"
        text = f"{how} was not made. {decision.text}"
        return _skipped(call, text.strip())
    # A default that has changed since the question is not what the person approved.
    now = _defaults(tool, call)
    pinned = {k: was for k, was in asked[0].defaults.items() if k in now and now[k] != was}
    edited = replace(call, args={**pinned, **call.args, **(decision.args or {})})
    if not set(sessions.ids(lost)) <= set(asked[-1].lost_sessions):
        text = f"{edited} needs approval again: {sessions.warning(lost)}"
        again = Question("approval", text, edited, lost_sessions=sessions.ids(lost))
        return await _call_once_approved(run, state, edited, tool, [*asked, again], lost)
    observed = await attempts.attempt(run, state, edited, tool)
    is_edited = decision.args or call != asked[0].call
    remarks = [
        f"(A person changed the call to {edited}.)" if is_edited else "",
        f"(The person who approved it says: {decision.text})" if decision.text else "",
        f"(Before this call, {sessions.warning(lost)}.)" if lost else "",
    ]
    text = "\n".join(filter(None, [*remarks, observed.observation.text]))
    observation = replace(observed.observation, text=text)
    return replace(observed, observation=observation, lost_sessions=sessions.ids(lost))
