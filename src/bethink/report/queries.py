"""Reading runs and conversations for the pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bethink import SetupError
from bethink.core.events import Entry, Node, Started
from bethink.core.journal import Journal, RunFilter, Summary
from bethink.core.messages import digest
from bethink.evals import Diagnosis, Graded, diagnosis
from bethink.journal.outcomes import Outcome
from bethink.journal.overview import overview_of
from bethink.report import formatting, stored_evals
from bethink.runtime.log import started_of
from bethink.runtime.result import Result, by_step, result_of
from bethink.store import recorded

_LONG_RUN, _MAX_CACHED = 500, 4  # entries; runs
_CAUSE_LABELS = {
    "approval": "needs approval",
    "question": "asked the user",
    "plan_review": "needs a plan review",
}


@dataclass(frozen=True)
class Record:
    """A run's entries, and what follows from them alone."""

    id: str
    entries: list[Entry]

    @cached_property
    def result(self) -> Result:
        return result_of(self.id, self.entries)

    @cached_property
    def steps(self) -> list[list[Entry]]:
        """What came before the first step, then each step."""
        return by_step(self.entries)

    @cached_property
    def tree(self) -> tuple[Node, ...]:
        return self.result.tree

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return diagnosis.diagnose_ungraded(self.result)

    def number_of(self, entry: Entry) -> int:
        return self._places[id(entry)][0]

    def step_of(self, entry: Entry) -> int:
        return self._places[id(entry)][1]

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        steps = {id(entry): n for n, step in enumerate(self.steps) for entry in step}
        return {id(entry): (n, steps[id(entry)]) for n, entry in enumerate(self.entries)}


@dataclass(frozen=True)
class RunDetails:
    record: Record
    row: Graded | None = None
    is_running: bool | None = None
    """None if that is not known."""
    specialists: Sequence[Summary] = ()
    by_call: dict[str, Summary] = field(default_factory=dict)
    """The specialists, by the paths of the calls that started them."""
    follow_ups: Sequence[Summary] = ()

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def entries(self) -> list[Entry]:
        return self.record.entries

    @property
    def result(self) -> Result:
        return self.record.result

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.row.diagnosis if self.row else self.record.diagnosis

    @property
    def started(self) -> Started:
        return started_of(self.entries)

    @property
    def status(self) -> str:
        return _status(self.result.status, self.is_running)


class RunRow(NamedTuple):
    run: Outcome
    outcome: str
    """Its status, or "wrong" if it is done and did not pass its eval."""
    cause: str = ""
    """A label to group failures by."""
    diagnosis: Diagnosis | None = None
    is_graded: bool = False


# By id, each with its version. A long run is read a few steps or one node at a time.
_long_runs: dict[str, tuple[dict[str, str], Record]] = {}


async def load_record(journal: Journal, id: str) -> Record:
    version = await overview_of(journal).versions([id])
    if (cached := _long_runs.get(id)) and cached[0] == version:
        return cached[1]
    record = Record(id, await recorded(journal, id))
    if len(record.entries) > _LONG_RUN:
        _long_runs[id] = version, record
        for oldest in list(_long_runs)[:-_MAX_CACHED]:
            _long_runs.pop(oldest, None)
    return record


async def load_ungraded(journal: Journal, id: str) -> RunDetails:
    is_running = await is_being_written(journal, id)  # first, or a run that just ended looks dead
    return RunDetails(await load_record(journal, id), None, is_running)


async def load_run(journal: Journal, id: str) -> RunDetails:
    details = await load_ungraded(journal, id)
    row = await stored_evals.grade_of(journal, id)
    # A run may have been resumed to another status since it was graded.
    return replace(details, row=row) if row and row.status == details.result.status else details


async def with_relatives(journal: Journal, run: RunDetails) -> RunDetails:
    specialists = (await journal.runs(where=RunFilter(parent=run.id)))[::-1]
    callers, called = [(run.id, run.entries[0].at)], list(specialists)
    if source := run.started.forked_from:  # the steps that it copied called the source's
        callers += [(one.id, one.started) for one in await overview_of(journal).summaries([source])]
        called += await journal.runs(where=RunFilter(parent=source))
    by_key = {one.id.rpartition("-")[2]: one for one in called}
    paths = {entry.path.rpartition("/try")[0] for entry in run.entries} if called else ()
    by_call = {
        path: by_key[key]
        for path in paths
        for caller in callers
        if (key := digest(*caller, path)[:8]) in by_key
    }
    follow_ups = (await journal.runs(where=RunFilter(after=run.id)))[::-1]
    return replace(run, specialists=specialists, by_call=by_call, follow_ups=follow_ups)


async def is_being_written(journal: Journal, id: str) -> bool | None:
    running = await overview_of(journal).running([id])
    return None if running is None else id in running


async def version_of(journal: Journal, id: str) -> str:
    """It changes when an entry is added, and when the writer starts or stops."""
    return digest(await is_being_written(journal, id), await overview_of(journal).versions([id]))


async def list_runs(journal: Journal) -> list[RunRow]:
    """The newest first. A specialist's run is part of its caller's, and is not listed."""
    overview = overview_of(journal)
    runs = await overview.outcomes()
    running = await overview.running([run.id for run in runs if run.status == "unfinished"])
    graded = await stored_evals.grades(journal)

    def listed(run: Outcome) -> RunRow:
        if (row := graded.get(run.id)) and row.status == run.status:
            outcome = "wrong" if run.status == "done" and not row.passed else run.status
            cause = "" if row.passed else _cause(run, outcome) or "wrong answer"
            label = formatting.cause(row.diagnosis) if row.diagnosis else cause
            return RunRow(run, outcome, label, row.diagnosis, is_graded=True)
        status = _status(run.status, None if running is None else run.id in running)
        return RunRow(run, status, _cause(run, status))

    return [listed(run) for run in runs]


def _status(status: str, is_running: bool | None) -> str:
    if status != "unfinished" or is_running is None:
        return status
    return "running" if is_running else "interrupted"


def _cause(run: Outcome, status: str) -> str:
    """A tool that broke explains a run that gave up or apologised, better than its limit does."""
    if run.failed_tools and status in ("done", "stuck", "budget"):
        return f"tool fault in {run.failed_tools.splitlines()[0]}"
    if status == "interrupted":
        return status
    return run.cause and _CAUSE_LABELS.get(run.cause, formatting.humanize(run.cause))


async def conversation_through(journal: Journal, id: str) -> tuple[list[Summary], list[Summary]]:
    """The turns that lead to this run and those that follow it, and the forks and branches."""
    runs = await journal.runs(where=RunFilter(conversation=await journal.conversation_of(id)))
    by_id = {run.id: run for run in runs}
    if id not in by_id:
        raise SetupError(f"there is no run {id!r} in {journal}")
    following = dict[str | None, Summary]()
    for turn in reversed(runs):  # of several that follow one turn, the newest that is not a fork
        is_rival = turn.after and turn.after in following
        if not (is_rival and started_of(await journal.read(turn.id)).forked_from):
            following[turn.after] = turn
    earlier, later = dict[str, Summary](), dict[str, Summary]()
    run = by_id.get(id)
    while run and run.id not in earlier:
        earlier[run.id], run = run, by_id.get(run.after or "")
    run = following.get(id)
    while run and run.id not in later and run.id not in earlier:
        later[run.id], run = run, following.get(run.id)
    turns = {**dict(reversed(earlier.items())), **later}
    return list(turns.values()), [r for r in runs[::-1] if r.id not in turns and not r.parent]
