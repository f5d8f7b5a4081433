"""Putting each case to a model once, with the case's own tools."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

from bethink.agent import Agent
from bethink.core.errors import SetupError
from bethink.core.messages import Call
from bethink.core.state import State, Step
from bethink.core.tool import Context, Tool
from bethink.driver import Driver
from bethink.evals.bfcl.cases import Case
from bethink.evals.bfcl.grading import is_right
from bethink.evals.intervals import Estimate, share
from bethink.evals.runner import run_each
from bethink.runtime.result import Result
from bethink.runtime.run import Speaker
from bethink.strategies import turn_of
from bethink.tools.define import gather_tools, tool


@dataclass(frozen=True)
class Outcome:
    case: Case
    result: Result

    @property
    def calls(self) -> tuple[Call, ...]:
        """A reply that cannot be read is among them, and so never passes for an abstention."""
        return self.result.steps[0].calls if self.result.steps else ()

    @property
    def correct(self) -> bool:
        return self.result.status == "done" and is_right(self.calls, self.case)

    @property
    def malformed(self) -> bool:
        """An agent would have sent the reply back."""
        return any(seen.error for step in self.result.steps for seen in step.observations)


def evaluate(agent: Agent, name: str, cases: Sequence[Case]) -> Iterator[Outcome]:
    """The agent lends its model, protocol, prompt, limits and store, but no tool and no judge."""
    if agent._driver.strategy not in ("react", "act"):
        raise SetupError("bfcl grades the calls in one reply: the strategy must be react or act")
    results = run_each(name, cases, lambda case: _agent_for(case, agent))
    return map(Outcome, cases, results)


def by_category(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.case.category, []).append(outcome)
    return groups


def accuracy(outcomes: Sequence[Outcome]) -> Estimate:
    return share(sum(outcome.correct for outcome in outcomes), len(outcomes))


class _OneReply(Driver):
    """Ends a run at its first reply. A step limit would not do: it spends a call on wrapping up."""

    def _strategy(self, speakers: list[Speaker]) -> Step:
        return turn_of(self.strategy, replace(self.kit, guarding=_answering_with_the_calls))


def _answering_with_the_calls(turn: Step, _: object) -> Step:
    async def step(state: State) -> State:
        state = await turn(state)
        calls = (receipt.call for receipt in state.latest)
        written = (f"(malformed: {call.problem})" if call.problem else str(call) for call in calls)
        return replace(state, answer=state.answer or "\n".join(written))

    return step


def _agent_for(case: Case, lender: Agent) -> Agent:
    """All of them share one model, and what has been learnt of its protocol."""
    try:
        tools = gather_tools(map(_stand_in, case.functions))
    except SetupError as error:
        raise SetupError(f"case {case.id}: {error}") from None
    agent, driver = copy(lender), lender._driver
    kit, guards = replace(driver.kit, tools=tools), replace(driver.guards, grounding="off")
    agent._driver = _OneReply(**vars(replace(driver, kit=kit, toolsets=(), guards=guards)))
    return agent


def _stand_in(function: dict[str, object]) -> Tool:
    """It checks the arguments only once called, since BFCL accepts some that its schemas refuse."""

    def record(args: dict[str, object], context: Context) -> str:
        checking.bind(args, context)
        return "Recorded."

    # Were it not bounded, the model would be offered a tool for paging as well.
    checking = tool(record, schema=function, effect="read", bounded=True)
    return replace(checking, bind=lambda *given: (list(given), {}))
