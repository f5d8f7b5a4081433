"""Taking an agent through a case: its turns, its decisions and its simulated user.

Every turn is a run with a fixed id, so playing a case again resumes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bethink.agent import Agent
from bethink.core.events import Decision, Question
from bethink.core.messages import Json
from bethink.evals import decisions
from bethink.evals.cases import Case
from bethink.evals.simulated_user import SimulatedUser
from bethink.evals.turns import turn_id
from bethink.runtime.result import Result, result_of

_MAX_DECISIONS = 200  # in a turn; an escalation can recur without using up a step


@dataclass(frozen=True)
class Played:
    turns: Sequence[Result]
    is_endless: bool = False
    """The simulated user had more to say after the case's `max_turns`."""
    state: dict[str, Json] = field(default_factory=dict)
    """The snapshot of its `deps` at the end."""

    @property
    def graded_turns(self) -> list[Result]:
        """With the snapshot in the last one's world, and its status that of the conversation."""
        *earlier, last = self.turns
        last = replace(last, world=last.world | self.state)
        if self.is_endless:
            reason = f"the user had not finished after {len(self.turns)} turns"
            last = replace(last, status="budget", reason=reason, cause="turn_limit")
        return [*earlier, last]


@dataclass
class Player:
    agent: Agent
    case: Case
    first_id: str
    deps: Any
    user: SimulatedUser | None

    def __post_init__(self) -> None:
        self._turns: list[Result] = []
        self._rules = list(decisions.parse_rules(self.case.decisions))

    async def play(self) -> Played:
        """It stops at the first turn that is not done."""
        case, turns = self.case, self._turns
        await self._turn(case.task, world=case.world, files=case.files, history=case.history)
        for message in case.turns:
            if turns[-1].status == "done":
                await self._turn(message)
        has_finished = False
        while self.user and not has_finished and turns[-1].status == "done":
            message, has_finished = await self.user.reply(turns)
            if not message:
                break
            if len(turns) >= case.max_turns:
                return Played(turns, is_endless=not has_finished)
            await self._turn(message)
        return Played(turns)

    async def _turn(self, task: str, **inputs: Any) -> None:
        agent, id = self.agent, turn_id(self.first_id, len(self._turns) + 1)
        entries = await agent.config.store.read(id)
        for question, _ in decisions.decided(entries):
            decisions.take(self._rules, question)
        result = result_of(id, entries) if entries else None
        # A run that used up its tries is not resumed: that would give it more than the others.
        if not (result and result.task == task and result.status == "failed" and result.answer):
            after = self._turns[-1].id if self._turns else None
            result = await agent.arun(task, id=id, after=after, deps=self.deps, **inputs)
        for _ in range(_MAX_DECISIONS):
            if result.status != "waiting" or not (asked := result.question):
                break
            if not (decision := await self._decide(asked, result)):
                break
            result = await agent.aresume(id, decision, about=asked.id, deps=self.deps)
        self._turns.append(result)

    async def _decide(self, question: Question, result: Result) -> Decision | None:
        """The simulated user may answer a question, but no model approves a call."""
        decision = decisions.take(self._rules, question)
        if decision or not self.user or question.kind != "question":
            return decision
        message, _ = await self.user.reply([*self._turns, result])
        return Decision.answer(message) if message else Decision.deny("The user has left.")
