"""Putting each case to a model once, with the case's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bethink.agent import Agent
from bethink.core.errors import SetupError
from bethink.core.state import State, Step
from bethink.core.tool import Context, Tool
from bethink.evals.benchmarks.bfcl.cases import Case
from bethink.evals.benchmarks.bfcl.grading import is_right
from bethink.evals.grading import Suite
from bethink.evals.tailoring import tailored, with_kit
from bethink.runner import Runner
from bethink.runtime.result import Result
from bethink.runtime.scope import BoundModel
from bethink.strategies import turn_of
from bethink.tools.define import gather_tools, tool


def suite(agent: Agent, cases: Sequence[Case]) -> Suite:
    """The agent lends its model, protocol, prompt, limits and store, but no tool and no judge."""
    if agent._runner.strategy not in ("react", "act"):
        raise SetupError("bfcl grades the calls in one reply: the strategy must be react or act")
    return Suite(
        "bfcl", cases, {"accuracy": _is_correct}, {"well_formed": _is_well_formed}, _agent_for
    )


def _is_correct(result: Result, case: Any) -> bool:
    """A reply that cannot be read is among the calls, and so never passes for an abstention."""
    return result.status == "done" and is_right(result.steps[0].calls, case)


def _is_well_formed(result: Result, case: Any) -> bool:
    """Or else an agent would have sent the reply back."""
    return not any(seen.error for step in result.steps for seen in step.observations)


class _OneReply(Runner):
    """Ends a run at its first reply. A step limit would not do: it spends a call on wrapping up."""

    def _strategy(self, speakers: list[BoundModel]) -> Step:
        return turn_of(self.strategy, replace(self.kit, guarding=_answering_with_the_calls))


def _answering_with_the_calls(turn: Step, _: object) -> Step:
    async def step(state: State) -> State:
        state = await turn(state)
        calls = (receipt.call for receipt in state.latest)
        written = (f"(malformed: {call.problem})" if call.problem else str(call) for call in calls)
        return replace(state, answer=state.answer or "\n".join(written))

    return step


def _agent_for(lender: Agent, case: Case) -> Agent:
    agent = with_kit(lender, tools=gather_tools(map(_stand_in, case.functions)))
    guards = replace(lender._runner.guards, grounding="off")
    return tailored(agent, _OneReply, toolsets=(), guards=guards)


def _stand_in(function: dict[str, object]) -> Tool:
    """It checks the arguments only once called, since BFCL accepts some that its schemas refuse."""

    def record(args: dict[str, object], context: Context) -> str:
        checking.bind(args, context)
        return "Recorded."

    # Were it not bounded, the model would be offered a tool for paging as well.
    checking = tool(record, schema=function, effect="read", bounded=True)
    return replace(checking, bind=lambda *given: (list(given), {}))
