"""Guiding a small model through an episode, by narrowing the valid actions that it chooses from.

It can say what a task takes, and then walks past the thing that it came for. So where its thought
is a list of steps, with semicolons between them, it is held to those. Nothing here knows any game.
"""

from collections import Counter
from collections.abc import Sequence

from bethink.core import words
from bethink.core.episode import TOOL
from bethink.core.messages import Call
from bethink.core.model import ReplyConstraint, Request
from bethink.core.state import State
from bethink.models import notation

_TURNS = 2  # that one kind of action gets, before the other kinds have had theirs

Terms = list[str]


def next_action(state: State, valid: Sequence[str], request: Request) -> ReplyConstraint:
    taken = [str(r.call.args.get("action")) for r in state.receipts if r.call.tool == TOOL]
    held_to = _by_plan(state.thought, taken, valid) if ";" in state.thought else []
    calls = (Call(TOOL, {"action": action}) for action in held_to or valid)
    written = tuple(notation.write_call(call, request.tools) for call in calls)
    if held_to:
        return ReplyConstraint(False, calls=written, answer=False)
    tools = tuple(tool for tool in request.tools if tool.name != TOOL or not valid)
    thought = (
        request.thoughts if taken or state.model_info.fine_tuned else request.thoughts is not False
    )
    shown = (example.moves[0].thought for example in request.examples if example.moves)
    plans = not taken and any(";" in one for one in shown)  # or it may stop after the first step
    return ReplyConstraint(thought, tools, written, answer=False, plan=plans)


def _by_plan(thought: str, taken: Sequence[str], valid: Sequence[str]) -> list[str]:
    """Those that do its next step, or else that lead to it, or else that look somewhere new."""
    plan = [terms for part in thought.split(";") if (terms := words.terms(part))]
    done, since = 0, list[str]()
    for action in taken:
        is_progress = done < len(plan) and _does(action, plan[done])
        done, since = (done + 1, []) if is_progress else (done, [*since, action])
    if done == len(plan):
        return []
    step, verbs = plan[done], {step[0] for step in plan}
    doing = [action for action in valid if _does(action, step)]
    if step in plan[:done]:  # a second time, it is not to undo the first
        doing = [a for a in doing if all(_things(a) != _things(other) for other in taken)]
    fresh = [a for a in valid if a not in since and not verbs.intersection(words.terms(a)[:1])]
    leading = [action for action in fresh if set(_things(action)) & set(step[1:])]
    return doing or leading or _least_tried(fresh, since)


def _does(action: str, step: Terms) -> bool:
    return set(step) <= set(words.terms(action))


def _things(action: str) -> Terms:
    return words.terms(action)[1:]


def _least_tried(actions: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Or it would open every drawer before it looked at the table."""

    def kind(action: str) -> str:
        return " ".join(term for term in words.terms(action) if not term.isdecimal())

    tries = Counter(map(kind, taken))
    rounds = {action: tries[kind(action)] // _TURNS for action in actions}
    return [action for action in actions if rounds[action] == min(rounds.values())]
