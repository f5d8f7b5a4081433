"""A guard that asks a judge after each step, and does as it says."""

from dataclasses import dataclass, field, replace

from bethink.context import Guard, NextStep, RunContext
from bethink.core.events import Cause, Question
from bethink.core.state import Slot, State, Verdict
from bethink.core.stop import StopRun, preserve_state
from bethink.judges import Judge

USERS = ("output", "critic", "check", "reward", "false_success")
"""The names of those that judge the user's task, and not a strategy's preparations for it."""

REJECTIONS: Slot[dict[str, int]] = Slot("rejections", {})
"""By guard, how many times in a row it has sent the work back."""


@dataclass(frozen=True, eq=False)
class JudgeGuard(Guard):
    name: str = field()  # without the default that Guard has
    judge: Judge
    max_rejections: int
    every_step: bool = False
    """Otherwise it sees only answers."""
    cause: Cause = "judge_stopped"
    """Of its "stop". Any other than this one ends only a trial or a branch."""

    async def around_step(self, state: State, ctx: RunContext, call_next: NextStep) -> State:
        state = await call_next(state)
        if state.held or (state.answer is None and not self.every_step):
            return state
        with preserve_state(state):
            [verdict] = await self.judge([state], ctx)
            return await self._obey(state, verdict, ctx)

    async def _obey(self, state: State, verdict: Verdict, ctx: RunContext) -> State:
        feedback, counts = verdict.feedback, state.get(REJECTIONS)
        if verdict.decision != "continue":
            feedback = feedback or "That step was not good enough. Try another way."
        if feedback:
            await ctx.notify(self.name, feedback)
        count = counts.get(self.name, 0) + 1 if verdict.decision == "retry" else 0
        if count != counts.get(self.name, 0):
            state = state.set(REJECTIONS, counts | {self.name: count})
        match verdict.decision:
            case "stop":
                by_judge = self.cause == "judge_stopped"
                raise StopRun("stuck", feedback, cause=self.cause, wrap_up=True, by_judge=by_judge)
            case "retry":
                if count % (self.max_rejections + 1) == 0:
                    reason = f"the {self.name} refused try {count}: {feedback}"
                    if ctx.speculative:  # another branch, or another plan, may do better
                        raise StopRun("stuck", reason, cause="rejected")
                    stop = StopRun("failed", reason, cause="rejected", by_judge=True)
                    await ctx.interrupt(self.name, state, stop)
                return replace(state.note(feedback), answer=None, rejected=state.answer)
            case "escalate":
                decision = await ctx.ask(Question("escalation", feedback))
                if decision.is_refusal:
                    reason = f"a person stopped the run. {decision.text}".strip()
                    raise StopRun("failed", reason, cause="denied")
                feedback = (
                    decision.text and f"A person has looked at this and says: {decision.text}"
                )
        return state.note(feedback) if feedback and state.answer is None else state
