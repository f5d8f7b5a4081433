"""Putting each case to a model once, with the case's own tools."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from bethink import Agent, Context, Guard, Result, RunContext, SetupError, State, Tool, tool
from bethink.benchmarks.bfcl.cases import Case
from bethink.benchmarks.bfcl.grading import is_right
from bethink.evals import Suite


def suite(agent: Agent, cases: Sequence[Case]) -> Suite:
    """Uses the agent's model, protocol, prompt, limits and store, but not its tools or judges."""
    if agent.config.strategy_name not in ("react", "act"):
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


class _OneReply(Guard):
    """Ends a run at its first reply. A step limit would not do: it spends a call on wrapping up."""

    async def around_step(
        self, state: State, ctx: RunContext, call_next: Callable[[State], Awaitable[State]]
    ) -> State:
        state = await call_next(state)
        calls = (receipt.call for receipt in state.latest)
        written = (f"(malformed: {call.problem})" if call.problem else str(call) for call in calls)
        return replace(state, answer=state.answer or "\n".join(written))


def _agent_for(base: Agent, case: Case) -> Agent:
    guards = replace(base.config.guards, compact_at=None, grounding="off", custom=[_OneReply()])
    tools = map(_stub_tool, case.functions)
    return base.replace(tools=tools, guards=guards, check=None, critic=None, memory=None)


def _stub_tool(function: dict[str, object]) -> Tool:
    """It checks the arguments only once called, since BFCL accepts some that its schemas refuse."""

    def record(args: dict[str, object], context: Context) -> str:
        checking.bind(args, context)
        return "Recorded."

    # Were it not bounded, the model would be offered a tool for paging as well.
    checking = tool(lambda **_: None, schema=function, effect="read", bounded=True)
    return replace(checking, function=record, bind=lambda *given: (list(given), {}))
