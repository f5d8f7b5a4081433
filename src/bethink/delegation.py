"""An agent as another's tool.

Each call is a run of its own in the caller's journal, named after the call. Making the call again
therefore resumes that run, and repeats nothing.
"""

import math
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from bethink.core import provenance
from bethink.core.errors import BethinkError
from bethink.core.events import MODEL_FAILURES, Decision, Entry, Event, Nested
from bethink.core.provenance import Content, Report
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.tool import Context, Observation, Tool
from bethink.judges import grounding
from bethink.judges.outcomes import has_failed
from bethink.runner import Runner
from bethink.runtime import approvals
from bethink.runtime.contents import contents_in
from bethink.runtime.job import Job
from bethink.runtime.log import calls_in
from bethink.runtime.result import Result, spent
from bethink.runtime.scope import current
from bethink.store import stem_of
from bethink.tools.define import tool

_Task = Annotated[str, Field(min_length=1)]


def as_tool(runner: Runner, name: str, description: str) -> Tool:
    async def delegate(task: _Task, context: Context) -> Observation:
        """Hand a task over.

        Args:
            task: All that it needs to know, since it sees nothing of this conversation.
        """
        run = current()
        run_id = f"{stem_of(run.id)}/{name}-{context.key[:8]}"

        def listen(event: Event) -> None:
            if runner.listener:
                runner.listener(event)
            if run.stream:
                run.stream(Nested(run_id, name, event))

        inner = replace(runner, journal=run.journal, caller=run, name=name, deps=run.deps)
        inner = replace(inner, listener=listen, stream=run.stream)
        try:
            result = await _run_specialist(inner, run_id, Job(task, world=context.world))
        except BethinkError as error:
            raise StopRun("failed", f"{name}: {error}", cause="specialist_error") from error
        # What a resume can mend stops the caller too, or it would hand the task over afresh.
        if result.status == "budget" and run.budget.ran_out:
            raise StopRun("budget", result.reason, cause=result.cause)
        if result.cause in MODEL_FAILURES:
            raise StopRun("failed", f"{name}: {result.reason}", cause=result.cause)
        return _report(result, await run.journal.read(run_id), runner.config.instructions)

    acts = any(not isinstance(one, Tool) or one._is_deferred for one in runner.config.tools)
    made = tool(
        delegate,
        name=name,
        description=description,
        effect="external" if acts else "read",
        idempotent=True,
        once=False,  # its own calls are checked for repeats, and have timeouts
        timeout=math.inf,
    )
    return replace(made, _is_nested=True)


async def _run_specialist(runner: Runner, run_id: str, job: Job) -> Result:
    """Its questions for a person pause the caller, which passes the decisions back."""
    run = current()
    # A crash leaves what it had spent in its own run only.
    usage, steps = spent(await run.journal.read(run_id))
    billed = spent([entry for entry in run.log.entries if entry.path.startswith(f"{run.path}/")])
    run.budget.spend(usage - billed[0], max(steps - billed[1], 0))
    result = await runner.start(run_id, job)
    while result.question and result.status != "failed":
        decided = sum(isinstance(event, Decision) for event in result.trace)
        decision = await approvals.decide(run.at(f"{run.path}/asks{decided}"), result.question)
        if decision.kind == "lapse":
            decision = Decision.deny(decision.text)
        result = await runner.resume(run_id, decision, about=result.question.id)
    return result


def _report(result: Result, entries: list[Entry], instructions: object) -> Observation:
    lines, calls = [result.answer or ""], calls_in(entries)
    if result.status != "done":
        effort = [f"Its best effort: {result.answer}"] if result.answer else []
        lines = [f"Error: it ended as {result.status}: {result.reason}", *effort]
        made = [r.brief(300) for r in calls if r.took_effect]
        lines += ["It had made these calls:", *made] if made else []
    if result.ungrounded:  # or the caller would take its inventions for findings
        lines.append(f"(Unverified: {'; '.join(map(str, result.ungrounded[:10]))}.)")
    given = [Content("instructions", instructions)] if isinstance(instructions, str) else []
    report = _basis(result.answer or "", [*given, *contents_in(entries)])
    text, error = "\n".join(lines), result.status != "done"
    return Observation(text, result.sources, error=error, files=result.files, _report=report)


def _basis(answer: str, contents: list[Content]) -> Report:
    """Its task is left out: the caller's model wrote that, so it is no evidence for the caller."""
    claims = grounding.claims(State("", answer=answer), contents)
    has_outside = any(one.origin == "outside" for one in contents)
    stated = [*provenance.addresses(answer), *(claim.text for claim in claims)] * has_outside
    origins = {one: provenance.trace("", one, contents).origin for one in stated}
    return Report(
        tuple(claim.text for claim in claims if not claim.steps and claim.kind != "namesake"),
        any(
            one.is_write and not has_failed(Observation(one.text, error=one.error))
            for one in contents
        ),
        has_outside,
        tuple(one for one, origin in origins.items() if origin not in ("outside", "nowhere")),
    )
