"""Gathering from a store what a page shows."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from bethink.core.errors import StoreError
from bethink.core.events import Observed
from bethink.core.grades import Diagnosis, Graded
from bethink.core.journal import Journal, Summary
from bethink.core.messages import Json
from bethink.evals import diagnosis, evaluation, steps
from bethink.evals.evaluation import Evaluation
from bethink.runtime.result import Result, result_of
from bethink.store import recorded

_DIAGNOSED = 200  # of the newest runs in a list
_PATIENCE = 0.3  # seconds for reading them
_PEERS = 8  # other evals on a plot


@dataclass(frozen=True)
class Record:
    """A run, with all that is known about it."""

    result: Result
    row: Graded | None
    version: int
    around: int = 0
    """The step that the reader has asked for, in a run too long to show whole."""

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return self.row.diagnosis if self.row else diagnosis.ungraded(self.result)


@dataclass(frozen=True)
class Line:
    """A run in a list."""

    run: Summary
    outcome: str
    """Its status, or "wrong" if it is done and did not pass its eval."""
    diagnosis: Diagnosis | None = None
    is_graded: bool = False


async def run(journal: Journal, id: str) -> Record:
    entries, rows = await recorded(journal, id), await _rows(journal, [id])
    result, row = result_of(id, entries), rows.get(id)
    return Record(result, row if row and _stands(row, result.status) else None, len(entries))


async def lines(journal: Journal) -> list[Line]:
    """The newest first. A specialist's run is part of its caller's, and is not listed."""
    runs = [run for run in await journal.runs() if not run.parent]
    rows = await _rows(journal, [run.id for run in runs])

    def line(run: Summary) -> Line:
        if not (row := rows.get(run.id)) or not _stands(row, run.status):
            return Line(run, run.status)
        is_wrong = run.status == "done" and not row.passed
        return Line(run, "wrong" if is_wrong else run.status, row.diagnosis, is_graded=True)

    return [line(run) for run in runs]


async def diagnosed(journal: Journal, listed: list[Line]) -> list[Line]:
    """With a diagnosis for as many of the newest as there is time to read, the failures first."""
    deadline, found = time.monotonic() + _PATIENCE, {}
    unknown = [line for line in listed if not line.is_graded]
    failed = [line for line in unknown if line.outcome != "done"]
    for line in failed[:_DIAGNOSED] + [
        one for one in unknown[:_DIAGNOSED] if one.outcome == "done"
    ]:
        with suppress(StoreError):  # its own page says what is damaged
            if time.monotonic() < deadline and (entries := await journal.read(line.run.id)):
                seen = (e.event.observation for e in entries if isinstance(e.event, Observed))
                if line.outcome != "done" or any(one.error for one in seen):
                    found[line.run.id] = diagnosis.ungraded(result_of(line.run.id, entries))
    return [replace(one, diagnosis=d) if (d := found.get(one.run.id)) else one for one in listed]


async def peers(journal: Journal, of: Evaluation) -> list[Evaluation]:
    """The newest others on the same cases."""
    same = (of.about.source, of.about.cases)
    headers = await evaluation.headers(journal)
    names = [name for name, a in headers if name != of.id and (a.source, a.cases) == same]
    others = [await evaluation.read(journal, name) for name in names[:_PEERS]]
    return [other for other in others if other.items]


def as_case(result: Result, expected: Json = None) -> dict[str, Json]:
    """With no `expected`, a run that is done stands for how it should go."""
    case: dict[str, Json] = {"task": result.task}
    if expected is not None:
        return case | {"expected": expected}
    if result.status != "done":
        return case
    worked = (r for r in steps.receipts(steps.trials(result)[-1]) if not r.observation.error)
    calls = list(dict.fromkeys(receipt.call.tool for receipt in worked))
    return case | {"expected": result.answer} | ({"calls": calls} if calls else {})


def _stands(row: Graded, status: str) -> bool:
    """The run has not been resumed to another end since it was graded."""
    return row.status == status


async def _rows(journal: Journal, ids: Collection[str]) -> dict[str, Graded]:
    stems = {id[:at] for id in ids for at, letter in enumerate(id) if letter == "/"}
    names = (
        [name for name, _ in await evaluation.headers(journal) if name in stems] if stems else []
    )
    return {row.run: row for name in names for row in (await evaluation.read(journal, name)).items}
