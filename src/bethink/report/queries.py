"""Store queries for the pages."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from bethink import StoreError
from bethink.core.events import Observed
from bethink.core.journal import Journal, Summary
from bethink.core.messages import Json
from bethink.evals import Diagnosis, Evaluation, Graded, diagnosis, evaluation, steps
from bethink.runtime.result import Result, result_of
from bethink.store import recorded

_MAX_DIAGNOSED = 200  # of the newest runs in a list
_TIME_LIMIT = 0.3  # seconds for reading them
_MAX_SIMILAR = 8  # other evals on a plot


@dataclass(frozen=True)
class RunDetails:
    result: Result
    row: Graded | None
    version: int
    around: int = 0
    """The step to expand, in a run that is too long to show in full."""

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return self.row.diagnosis if self.row else diagnosis.diagnose_ungraded(self.result)


@dataclass(frozen=True)
class RunRow:
    run: Summary
    outcome: str
    """Its status, or "wrong" if it is done and did not pass its eval."""
    diagnosis: Diagnosis | None = None
    is_graded: bool = False


async def load_run(journal: Journal, id: str) -> RunDetails:
    entries, rows = await recorded(journal, id), await _graded_rows(journal, [id])
    result, row = result_of(id, entries), rows.get(id)
    return RunDetails(
        result, row if row and _grade_is_current(row, result.status) else None, len(entries)
    )


async def list_runs(journal: Journal) -> list[RunRow]:
    """The newest first. A specialist's run is part of its caller's, and is not listed."""
    runs = [run for run in await journal.runs() if not run.parent]
    rows = await _graded_rows(journal, [run.id for run in runs])

    def line(run: Summary) -> RunRow:
        if not (row := rows.get(run.id)) or not _grade_is_current(row, run.status):
            return RunRow(run, run.status)
        is_wrong = run.status == "done" and not row.passed
        return RunRow(run, "wrong" if is_wrong else run.status, row.diagnosis, is_graded=True)

    return [line(run) for run in runs]


async def with_diagnoses(journal: Journal, listed: list[RunRow]) -> list[RunRow]:
    """Diagnoses as many recent runs as the time limit allows, failures first."""
    deadline, found = time.monotonic() + _TIME_LIMIT, {}
    unknown = [line for line in listed if not line.is_graded]
    failed = [line for line in unknown if line.outcome != "done"]
    done = [line for line in unknown[:_MAX_DIAGNOSED] if line.outcome == "done"]
    for line in failed[:_MAX_DIAGNOSED] + done:
        with suppress(StoreError):  # its own page says what is damaged
            if time.monotonic() < deadline and (entries := await journal.read(line.run.id)):
                seen = (e.event.observation for e in entries if isinstance(e.event, Observed))
                if line.outcome != "done" or any(one.error for one in seen):
                    found[line.run.id] = diagnosis.diagnose_ungraded(
                        result_of(line.run.id, entries)
                    )
    return [replace(one, diagnosis=d) if (d := found.get(one.run.id)) else one for one in listed]


async def similar_evals(journal: Journal, of: Evaluation) -> list[Evaluation]:
    """The newest other evals of the same cases."""
    same = (of.about.source, of.about.cases)
    headers = await evaluation.headers(journal)
    names = [name for name, a in headers if name != of.id and (a.source, a.cases) == same]
    others = [await evaluation.read(journal, name) for name in names[:_MAX_SIMILAR]]
    return [other for other in others if other.items]


def as_case(result: Result, expected: Json = None) -> dict[str, Json]:
    """Without `expected`, a successful run's answer and calls become the expectation."""
    case: dict[str, Json] = {"task": result.task}
    if expected is not None:
        return case | {"expected": expected}
    if result.status != "done":
        return case
    worked = (r for r in steps.receipts(steps.trials(result)[-1]) if not r.observation.error)
    calls = list(dict.fromkeys(receipt.call.tool for receipt in worked))
    return case | {"expected": result.answer} | ({"calls": calls} if calls else {})


def _grade_is_current(row: Graded, status: str) -> bool:
    """False if the run was resumed to a different status after it was graded."""
    return row.status == status


async def _graded_rows(journal: Journal, ids: Collection[str]) -> dict[str, Graded]:
    stems = {id[:at] for id in ids for at, letter in enumerate(id) if letter == "/"}
    headers = await evaluation.headers(journal) if stems else []
    names = [name for name, _ in headers if name in stems]
    return {row.run: row for name in names for row in (await evaluation.read(journal, name)).items}
