"""Guiding a small model, which stops after one hop and repeats itself if left alone.

It decodes under a grammar, so it is guided by narrowing what its next reply may be. Nothing here
knows any tool: what to try next comes from the `leads` that a tool puts in its observation.
"""

from dataclasses import replace

from bethink.adapters.small.episodes import next_action
from bethink.core import words
from bethink.core.messages import Call
from bethink.core.model import ReplyConstraint, Request
from bethink.core.state import State
from bethink.core.tool import Tool
from bethink.models import notation

_MOST_LEADS = 2  # for one task; each page more costs seconds, and distracts


def constrain(state: State, request: Request, attempt: int) -> tuple[State, Request]:
    """Siblings in a search each take another lead, and those left over choose for themselves."""
    if state.history.last and state.history.last.text == notation.GO_ON:
        state, guided = _constrain(state, replace(request, thoughts=False), attempt)
        return state, replace(guided, thoughts=request.thoughts)
    return _constrain(state, request, attempt)


def _constrain(state: State, request: Request, attempt: int) -> tuple[State, Request]:
    if state.episode:
        return state, replace(
            request, constraint=next_action(state, state.episode.actions, request)
        )
    if attempt < len(leads := _leads(state, request.tools)):
        written = notation.write_call(leads[attempt], request.tools)
        constraint = ReplyConstraint(bool(request.thoughts), calls=(written,), answer=False)
        return state, replace(request, constraint=constraint)
    needs_prompting = not state.model_info.fine_tuned
    plans = needs_prompting and request.thoughts is None and not state.receipts
    tools = tuple(tool for tool in request.tools if not _is_repeated(tool, state))
    if needs_prompting and state.latest:
        state = state.hint(notation.reminder(state.task))
    constraint = ReplyConstraint(plans or request.thoughts, tools)
    return state, replace(request, history=state.history, constraint=constraint)


def _leads(state: State, tools: tuple[Tool, ...]) -> list[Call]:
    """An observation can only lead to a call that changes nothing outside the run."""
    harmless = {tool.name for tool in tools if tool.effect != "external"}
    made = {receipt.call.key for receipt in state.receipts}
    offered = {call.key for receipt in state.receipts for call in receipt.observation.leads}
    leads = [call for receipt in state.latest for call in receipt.observation.leads]
    if len(made & offered) >= _MOST_LEADS:
        leads = []
    leads += _free_reads(state.task, tools) if state.latest else []
    return [call for call in leads if call.tool in harmless and call.key not in made]


def _free_reads(task: str, tools: tuple[Tool, ...]) -> list[Call]:
    """Calls that need no argument and bear on the task. It would sooner guess the date than ask."""
    asked = set(words.terms(task[:2000]))
    free = (tool for tool in tools if tool.effect == "read" and not tool.properties)
    return [Call(t.name, {}) for t in free if asked.intersection(words.terms(t.description))]


def _is_repeated(tool: Tool, state: State) -> bool:
    """Once it has made the same call twice, it would go on making it for ever."""
    keys = [receipt.call.key for receipt in state.receipts if receipt.call.tool == tool.name]
    return not tool.polling and len(set(keys)) < len(keys)
