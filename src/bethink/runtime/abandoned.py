"""What a specialist or a program had done, when a deploy has removed it before it finished."""

from bethink.core.events import Decision, Entry
from bethink.core.journal import RunFilter
from bethink.runtime import approvals
from bethink.runtime.log import INNER, calls_in
from bethink.runtime.scope import RunScope


async def report(run: RunScope, key: str) -> list[str]:
    """`run` is the scope of the call, and `key` its idempotency key."""
    entries = [*run.log.entries, *run.log.preface]
    parts: list[list[Entry]] = [[e for e in entries if e.path.startswith(f"{run.path}{INNER}")]]
    children = await run.journal.runs(where=RunFilter(parent=run.id))
    ids = [child.id for child in children if child.id.endswith(key[:8])]
    for id in ids:  # it grows, to take in their specialists
        parts.append(await run.journal.read(id))
        ids += (child.id for child in await run.journal.runs(where=RunFilter(parent=id)))
    lines = [f"Made: {r.brief(300)}" for part in parts for r in calls_in(part) if r.took_effect]
    for pending in (one for part in parts for one in approvals.unfinished_calls(part)):
        if not pending.is_nested:
            fate = "Started, with an unknown outcome" if pending.is_in_doubt else "Not made"
            lines.append(f"{fate}: {pending.call}")
    decisions = (e.event for e in entries if e.path.startswith(f"{run.path}/"))
    return lines + [
        f"A person's decision: {one.kind.replace('_', ' ')}. {one.text}".strip()
        for one in decisions
        if isinstance(one, Decision) and one.kind not in ("approve", "deny")
    ]
