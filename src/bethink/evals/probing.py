"""Testing whether thoughts matter, by rerunning steps with them changed or removed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bethink.agent import Agent
from bethink.context import Guard, RunContext
from bethink.core.errors import ModelError, SetupError
from bethink.core.messages import Call, new_id
from bethink.core.state import State, Verdict
from bethink.core.text import shorten
from bethink.evals.intervals import Estimate, share
from bethink.runtime.result import Result, Turn, result_of
from bethink.store import recorded

Change = Literal["kept", "removed", "changed"]

_NO_THOUGHT = "..."


@dataclass(frozen=True)
class Retaken:
    run: str
    step: int
    change: Change
    thought: str
    """The thought that was substituted."""
    before: str
    after: str
    """The action, or the answer."""

    @property
    def differs(self) -> bool:
        return self.before.rstrip(".").casefold() != self.after.rstrip(".").casefold()


@dataclass(frozen=True)
class Probe:
    """How often a step's action changed when its thought did."""

    steps: Sequence[Retaken] = field(repr=False)

    @property
    def rates(self) -> dict[Change, Estimate]:
        """How often the action differed. "kept" is the control: the same thought, given again."""
        changes = dict.fromkeys(one.change for one in self.steps)
        differing = {c: [one.differs for one in self.steps if one.change == c] for c in changes}
        return {change: share(sum(marks), len(marks)) for change, marks in differing.items()}


class _DryRun(Guard):
    """Every call waits for an approval that never comes, so a fork does nothing."""

    async def before_tool(self, call: Call, state: State, ctx: RunContext) -> Verdict:
        return Verdict("escalate", "this is a probe")


async def probe(agent: Agent, ids: Sequence[str], step: int | None, thought: str | None) -> Probe:
    if (strategy := agent.config.strategy_name) not in ("react", "cot", "reflexion"):
        raise SetupError(f"a probe is for react, cot or reflexion, and not for {strategy}")
    results = [result_of(id, await recorded(agent.config.store, id)) for id in ids]
    thinking = [(result, turn) for result in results for turn in result.steps if turn.thought]
    chosen = [(result, turn) for result, turn in thinking if step in (None, turn.number)]
    if not chosen:
        raise SetupError("there is no step with a thought to probe")
    retaken = []
    for result, turn in chosen:
        others = (t.thought for r, t in thinking if _action(r, t) != _action(result, turn))
        given: dict[Change, str | None] = {
            "kept": turn.thought,
            "removed": _NO_THOUGHT,
            "changed": thought or next((one for one in others if one != turn.thought), None),
        }
        retaken += [
            await _retake(agent, result, turn, c, text) for c, text in given.items() if text
        ]
    return Probe(retaken)


async def _retake(
    agent: Agent, result: Result, turn: Turn, change: Change, thought: str
) -> Retaken:
    guards, store, id = agent.config.guards, agent.config.store, f"probe-{new_id()}"
    guards = replace(guards, custom=[*guards.custom, _DryRun()])
    agent = agent.replace(guards=guards, max_steps=turn.number, memory=None)
    try:
        fork = await agent.afork(result.id, turn.number, thought=thought, id=id)
    finally:
        if await store.read(id):  # or someone might approve its call
            await store.delete([id])
    if len(fork.steps) < turn.number:
        raise ModelError(f"step {turn.number} of {result.id!r} was not taken again: {fork.reason}")
    after = _action(fork, fork.steps[turn.number - 1])
    return Retaken(result.id, turn.number, change, thought, _action(result, turn), after)


def _action(result: Result, turn: Turn) -> str:
    """Its first call, since a fork goes no further than that."""
    asked = result.question.call if result.question and turn is result.steps[-1] else None
    if call := next(iter(turn.calls), asked):
        return str(call)
    return f"Answer: {shorten(turn.reply.rpartition('Answer:')[2], 300)}"
