"""Going on with a run whose journal no longer fits the shape of the code.

A resume takes recorded replies as they are, even if the instructions or the tools have changed.
But a new guard or strategy may ask for other things in another order. Then the calls that were
under way are finished where they stand, and the strategy starts again from all that was observed.
"""

from collections.abc import Sequence

from bethink.context import RunContext
from bethink.core.events import (
    MODEL_FAILURES,
    Decision,
    Entry,
    Observed,
    Question,
    Replied,
    Restarted,
)
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.runtime import approvals, tool_calls
from bethink.runtime.log import Log
from bethink.runtime.permission import validated
from bethink.runtime.scope import RunScope

_PAUSES = ("budget", "waiting", "in_doubt")


def last_restart(entries: Sequence[Entry]) -> int | None:
    """The index of its entry."""
    places = range(len(entries) - 1, 0, -1)
    return next((n for n in places if isinstance(entries[n].event, Restarted)), None)


def has_missed_work(log: Log, recorded: Sequence[Entry], stop: StopRun | None) -> bool:
    """Whether the code has come to its end without passing through all that had happened."""
    recorded = recorded[last_restart(recorded) or 0 :]
    still_open = approvals.open_questions(
        e for e in log.entries if not isinstance(e.event, Decision)
    )
    asked = approvals.open_questions(recorded).keys() & still_open.keys()
    questions = [path for path in asked if not {path, f"{path}="} & log.recalled]
    if stop and (stop.status in _PAUSES or stop.cause in (*MODEL_FAILURES, "callback_error")):
        shown = next(iter(approvals.open_questions([*log.entries, *log.preface])), None)
        return stop.status != "budget" and stop.status in _PAUSES and shown in questions
    work = (e for e in recorded if isinstance(e.event, Observed) or _is_step(e))
    return bool(questions) or any(not log.was_reached(entry.path) for entry in work)


def _is_step(entry: Entry) -> bool:
    return isinstance(entry.event, Replied) and entry.event.step


async def restart(scope: RunScope, ctx: RunContext, state: State) -> None:
    """Raises StopRun if a person has yet to decide something, and is then called again."""
    entries = scope.log.entries[last_restart(scope.log.entries) or 0 :]
    for path, question in approvals.open_questions([*entries, *scope.log.preface]).items():
        if question.kind == "plan":
            await scope.log.write(Decision("lapse", "The code has changed."), f"{path}=")
    for entry in entries:
        if isinstance(entry.event, Question) and entry.event.kind == "escalation":
            asked = scope.at(entry.path.rpartition("/")[0])
            if (await approvals.decide(asked, entry.event)).is_refusal:
                raise StopRun("failed", "a person stopped the run", cause="denied")
    tools = {tool.name: tool for tool in ctx.tools}
    for pending in approvals.unfinished_calls(entries):
        if scope.log.recall(pending.path):  # the call that made it has just finished it
            continue
        lane, _, number = pending.path.rpartition("/")
        call, inside = validated(pending.call, ctx.tools), scope.at(lane, taken=int(number) - 1)
        ruling = await ctx.replace(_scope=inside)._reviewer()(call, 0, state)
        await tool_calls.observe(inside, state, call, tools, ruling)
    numbers = (
        entry.path.split("/")[1].partition(":")[0] for entry in scope.log.entries if entry.path
    )
    free = max((int(number) for number in numbers if number.isdigit()), default=0) + 1
    await scope.log.write(Restarted(), f"/{free}")
