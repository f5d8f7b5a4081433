"""Doing as a judge says, after each step."""

from dataclasses import replace

from bethink.core.events import Guarded, Question
from bethink.core.state import Judge, State, Step, Verdict
from bethink.runtime import approvals
from bethink.runtime.scope import RunScope, current
from bethink.runtime.stop import StopRun, preserve_state

_OURS = ("loop", "reward")  # whose stop ends a trial or a branch, and not the whole run


def judged(turn: Step, name: str, judge: Judge, rejections: int, *, answers_only: bool) -> Step:
    async def step(state: State) -> State:
        state = await turn(state)
        if state.held or (answers_only and state.answer is None):
            return state
        with preserve_state(state):
            [verdict] = await judge([state])
            return await _obey(state, name, verdict, rejections)

    return step


async def _obey(state: State, name: str, verdict: Verdict, rejections: int) -> State:
    feedback = verdict.feedback
    if verdict.decision != "continue":
        feedback = feedback or "That step was not good enough. Try another way."
    if feedback:
        await current().emit_notice(name, feedback)
    sent_back = state.retries.get(name, 0) + 1 if verdict.decision == "retry" else 0
    if sent_back != state.retries.get(name, 0):
        state = replace(state, retries={**state.retries, name: sent_back})
    match verdict.decision:
        case "stop":
            raise StopRun("stuck", feedback, may_wrap_up=True, by_judge=name not in _OURS)
        case "retry":
            if sent_back % (rejections + 1) == 0:
                await _give_up(state, name, f"the {name} refused try {sent_back}: {feedback}")
            return replace(state.note(feedback), answer=None, rejected=state.answer)
        case "escalate":
            feedback = await _ask_a_person(feedback)
    return state.note(feedback) if feedback and state.answer is None else state


async def _give_up(state: State, name: str, reason: str) -> None:
    """Fails the run. A resume passes here, and has as many tries again."""
    if current().holding:  # another branch, or another plan, may do better
        raise StopRun("stuck", reason)

    async def perform(run: RunScope) -> Guarded:
        if not run.log.recall(f"{run.path}!"):
            raise StopRun("failed", reason, by_judge=True)
        return Guarded(name, "resumed, with as many tries again")

    with current().within(f"{current().path}/{name}{state.steps}") as scope:
        await scope.once(state.history.digest, perform, lambda _: reason)


async def _ask_a_person(concern: str) -> str:
    with current().within(current().next_path()) as scope:
        decision = await approvals.decide(scope, Question("escalation", concern))
    if decision.kind == "deny":
        raise StopRun("failed", f"a person stopped the run. {decision.text}".strip())
    return decision.text and f"A person has looked at this and says: {decision.text}"
