"""Putting each case to a model once, with the case's own tools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bethink import Agent, Context, Result, SetupError, State, Tool, tool
from bethink.benchmarks.bfcl.cases import Case
from bethink.benchmarks.bfcl.grading import is_right
from bethink.core.state import Step
from bethink.evals import Suite
from bethink.evals.tailoring import tailored, with_kit
from bethink.runner import Runner
from bethink.runtime.scope import BoundModel
from bethink.strategies import turn_of
from bethink.tools.define import gather_tools


def suite(agent: Agent, cases: Sequence[Case]) -> Suite:
    """Uses the agent's model, protocol, prompt, limits and store, but not its tools or judges."""
    if agent._runner.strategy not in ("react", "act"):
        raise SetupError("bfcl grades the calls in one reply: the strategy must be react or act")
    return Suite(
        "bfcl", cases, {"accuracy": _is_correct}, {"well_formed": _is_well_formed}, _agent_for
    )


def _is_correct(result: Result, case: Any) -> bool:
    """A reply that cannot be read is among the calls, and so never passes for an abstention."""
    return result.status == "done" and is_right(result.steps[0].calls, case)


def _is_well_formed(result: Result, case: Any) -> bool:
    """An ordinary agent would have rejected a reply that is not."""
    return not any(seen.error for step in result.steps for seen in step.observations)


class _OneReply(Runner):
    """Ends a run at its first reply. A step limit would not do: it spends a call on wrapping up."""

    def _strategy(self, speakers: list[BoundModel]) -> Step:
        return turn_of(self.strategy, replace(self.kit, guarding=_answer_with_calls))


def _answer_with_calls(turn: Step, _: object) -> Step:
    async def step(state: State) -> State:
        state = await turn(state)
        calls = (receipt.call for receipt in state.latest)
        written = (f"(malformed: {call.problem})" if call.problem else str(call) for call in calls)
        return replace(state, answer=state.answer or "\n".join(written))

    return step


def _agent_for(base: Agent, case: Case) -> Agent:
    agent = with_kit(base, tools=gather_tools(map(_stub_tool, case.functions)))
    guards = replace(base._runner.guards, grounding="off")
    return tailored(agent, _OneReply, toolsets=(), guards=guards)


def _stub_tool(function: dict[str, object]) -> Tool:
    """It checks the arguments only once called, since BFCL accepts some that its schemas refuse."""

    def record(args: dict[str, object], context: Context) -> str:
        checking.bind(args, context)
        return "Recorded."

    # Were it not bounded, the model would be offered a tool for paging as well.
    checking = tool(record, schema=function, effect="read", bounded=True)
    return replace(checking, bind=lambda *given: (list(given), {}))
