"""An agent as another's tool.

Each call is a run of its own in the caller's journal, named after the call. Making the call again
therefore resumes that run, and repeats nothing.
"""

import math
from dataclasses import replace
from itertools import chain
from typing import Annotated

from pydantic import Field

from bethink.core.errors import BethinkError
from bethink.core.events import Decision
from bethink.core.tool import Context, Observation, Tool
from bethink.runner import Runner
from bethink.runtime import approvals
from bethink.runtime.fork import external_calls
from bethink.runtime.job import Job
from bethink.runtime.result import Result, spent
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun
from bethink.store import runs_inside, stem_of
from bethink.tools.define import tool

_Task = Annotated[str, Field(min_length=1)]


def as_tool(runner: Runner, name: str, description: str) -> Tool:
    async def delegate(task: _Task, context: Context) -> Observation:
        """Hand a task over.

        Args:
            task: All that it needs to know, since it sees nothing of this conversation.
        """
        run = current()
        done = (*run.started.already_done, *run.done_elsewhere)
        if run.done_elsewhere:  # another item or trial may have put the same thing in other words
            done += external_calls(chain(*(await runs_inside(run.journal, [run.id])).values()))
        inner = replace(runner, journal=run.journal, name=name, parent=run.id, already_done=done)
        try:
            run_id = f"{stem_of(run.id)}/{name}-{context.key[:8]}"
            result = await _attend(inner, run_id, Job(task, world=context.world))
        except BethinkError as error:
            raise StopRun("failed", f"{name}: {error}") from error
        # What a resume can mend stops the caller too, or it would hand the task over afresh.
        if result.status == "budget" and run.budget.ran_out:
            raise StopRun("budget", result.reason)
        if result.status == "failed" and result.reason.startswith(f"{runner.voice.model.name}: "):
            raise StopRun("failed", f"{name}: {result.reason}")
        return _report(result)

    acts = runner.toolsets or any(one._is_deferred for one in runner.kit.tools)
    return tool(
        delegate,
        name=name,
        description=description,
        effect="external" if acts else "read",
        idempotent=True,
        timeout=math.inf,  # its own calls have time-outs
    )


async def _attend(runner: Runner, run_id: str, job: Job) -> Result:
    """Its questions are put to the person who attends to the outermost run."""
    run = current()
    # A crash leaves what it had spent in its own run only.
    usage, steps = spent(await run.journal.read(run_id))
    billed = spent([entry for entry in run.log.entries if entry.path.startswith(f"{run.path}/")])
    run.budget.spend(usage - billed[0], max(steps - billed[1], 0))
    result = await runner.start(run_id, job)
    while result.question:
        decided = sum(isinstance(event, Decision) for event in result.trace)
        with run.within(f"{run.path}/asks{decided}") as scope:
            decision = await approvals.decide(scope, result.question)
        result = await runner.resume(run_id, decision)
    return result


def _report(result: Result) -> Observation:
    lines = [result.answer or ""]
    if result.status != "done":
        effort = [f"Its best effort: {result.answer}"] if result.answer else []
        lines = [f"Error: it ended as {result.status}: {result.reason}", *effort]
    if result.ungrounded:  # or the caller would take its inventions for findings
        lines.append(f"(Unverified: {'; '.join(map(str, result.ungrounded[:10]))}.)")
    return Observation("\n".join(lines), result.sources, error=result.status != "done")
