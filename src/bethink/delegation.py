"""An agent as another's tool.

Each call is a run of its own in the caller's journal, named after the call. Making the call again
therefore resumes that run, and repeats nothing.
"""

import math
from dataclasses import replace

from bethink.core.events import Decision
from bethink.core.tool import Context, Observation, Tool
from bethink.driver import Driver
from bethink.runtime import people
from bethink.runtime.halt import Halt
from bethink.runtime.result import Result
from bethink.runtime.run import current
from bethink.store import stem_of
from bethink.tools.define import tool


def as_tool(driver: Driver, name: str, description: str) -> Tool:
    async def delegate(task: str, context: Context) -> Observation:
        """Hand a task over.

        Args:
            task: All that it needs to know, since it sees nothing of this conversation.
        """
        run = current()
        inner = replace(driver, journal=run.journal, name=name, parent=run.id)
        run_id = f"{stem_of(run.id)}/{name}-{context.key[:8]}"
        result = await inner.start(run_id, task, None)
        while result.question:  # it is put to the person who attends to the outermost run
            decided = sum(isinstance(event, Decision) for event in result.trace)
            with run.within(f"{run.path}/asks{decided}") as scope:
                decision = await people.decide(scope, result.question)
            result = await inner.resume(run_id, decision)
        if result.status == "budget" and run.budget.ran_out:
            raise Halt("budget", result.reason)
        return _report(result)

    acts = driver.toolsets or any(one.effect == "external" for one in driver.kit.tools)
    return tool(
        delegate,
        name=name,
        description=description,
        effect="external" if acts else "read",
        idempotent=True,
        timeout=math.inf,  # its own calls have time-outs
    )


def _report(result: Result) -> Observation:
    lines = [result.answer or ""]
    if result.status != "done":
        effort = [f"Its best effort: {result.answer}"] if result.answer else []
        lines = [f"Error: it ended as {result.status}: {result.reason}", *effort]
    if result.ungrounded:  # or the caller would take its inventions for findings
        lines.append(f"(Unverified: {'; '.join(map(str, result.ungrounded[:10]))}.)")
    return Observation("\n".join(lines), result.sources, error=result.status != "done")
