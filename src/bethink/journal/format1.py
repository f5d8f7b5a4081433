"""Deriving from a format-1 store what format 2 keeps in columns.

A format-1 store is read through this until its first write, which stores the results. So looking
at a store changes nothing for the processes of an older version that are still using it.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bethink.core.events import Ended, Entry, Event, Started
from bethink.core.journal import Summary, is_external_call, summarize, tags_of
from bethink.core.memory import UNKNOWN_WORLD, Remembered, learnt_in, world_key
from bethink.journal import codec
from bethink.journal.outcomes import failed_tools_after, outcome_from
from bethink.journal.tables import Tables

_ENDS = """
SELECT number, id, head.at, head.data, CASE tail.kind WHEN 'Ended' THEN tail.data END
FROM (SELECT number, id FROM runs WHERE number > ? ORDER BY number LIMIT 1000) batch
LEFT JOIN entries head ON head.run = number AND head.kind = 'Started'
    AND head.seq = (SELECT min(seq) FROM entries WHERE run = number)
LEFT JOIN entries tail ON tail.run = number
    AND tail.seq = (SELECT max(seq) FROM entries WHERE run = number)
ORDER BY number
"""
_CALLS_OF_RUNS_WITH_ERRORS = """
SELECT id, data FROM entries JOIN runs ON number = run WHERE kind = 'Observed'
AND run IN (SELECT run FROM entries WHERE kind = 'Observed' AND data LIKE ?) ORDER BY run, seq
"""


def summaries(tables: Tables) -> list[Summary]:
    """The oldest first."""
    return summarize(ends(tables))


def ends(tables: Tables) -> Iterator[tuple[str, Entry, Event | None]]:
    """Each run's id, its first entry, and the event that ended it if it has ended."""
    last_number = 0
    while batch := tables.rows(_ENDS, last_number):
        last_number = batch[-1][0]
        for _, id, at, head, tail in batch:
            if start := _decoded("Started", head):
                yield id, Entry(start, at), _decoded("Ended", tail)


def failed_tools(tables: Tables) -> dict[str, str]:
    """By run id."""
    found: dict[str, str] = {}
    for id, data in tables.rows(_CALLS_OF_RUNS_WITH_ERRORS, '%"error":true%'):
        if event := _decoded("Observed", data):
            found[id] = failed_tools_after([Entry(event, 0)], found.get(id, ""))
    return found


def with_worlds(tables: Tables, entries: list[Remembered]) -> list[Remembered]:
    """Each takes its world from the run that it came from. One added by hand has none."""
    wanted = {entry.run for entry in entries if entry.run}
    runs: dict[str, tuple[Started, Event | None]] = {}
    uses_worlds = False
    for id, first, last in ends(tables) if wanted else ():
        assert isinstance(first.event, Started)
        uses_worlds |= world_key(first.event.world) != world_key({})
        if id in wanted:
            runs[id] = first.event, last

    def world_of(entry: Remembered) -> str:
        match runs.get(entry.run):
            case Started() as start, Ended(world=left):
                return learnt_in([start.world, left])
            case Started(after=None, world=given), _:
                return world_key(given)
        return UNKNOWN_WORLD if uses_worlds else world_key({})  # its run has been deleted

    return [replace(entry, world=world_of(entry)) if entry.run else entry for entry in entries]


def index_runs(tables: Tables) -> None:
    """Fills the columns and tables that format 2 adds."""
    found, failed = list(ends(tables)), failed_tools(tables)
    outcomes = (outcome_from(id, first, last, failed.get(id, "")) for id, first, last in found)
    tables.many(
        "UPDATE runs SET model = ?, cause = ?, failed_tools = ? WHERE id = ?",
        ((one.model, one.cause, one.failed_tools, one.id) for one in outcomes),
    )
    runs = summarize(found)
    tables.many(
        "UPDATE runs SET started = ?, parent = ?, conversation = ?, status = ?, outcome = ? "
        "WHERE id = ?",
        ((r.started, r.parent, r.conversation, r.status, _outcome(r), r.id) for r in runs),
    )
    tables.many(
        "INSERT INTO run_tags SELECT ?, number FROM runs WHERE id = ?",
        ((tag, run.id) for run in runs for tag in tags_of(run.metadata)),
    )
    intents = tables.rows(
        "SELECT run, seq, data FROM entries WHERE kind = 'Called' AND data LIKE ? "
        "ORDER BY at, run, seq",
        '%"external"%',
    )
    tables.many(
        "INSERT INTO calls (run, seq, conversation, key) "
        "SELECT number, ?, conversation, ? FROM runs WHERE number = ?",
        (
            (seq, event.call.key, run)
            for run, seq, data in intents
            if (event := _decoded("Called", data)) and is_external_call(event)
        ),
    )


def _outcome(run: Summary) -> str:
    return json.dumps({"status": run.status, "answer": run.answer, "reason": run.reason})


def _decoded(kind: str, data: str | None) -> Event | None:
    with suppress(ValueError):  # a damaged run must not keep the others from being read
        return codec.decode(kind, data) if data else None
    return None
