"""The viewer's queries over all the runs of a store."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from pydantic_core import from_json

from bethink.core.errors import StoreError
from bethink.core.events import Ended, Entry, Event, Started
from bethink.core.journal import ANSWER_LENGTH, EVAL_PREFIX, Journal, Summary
from bethink.journal import format1
from bethink.journal.outcomes import Outcome, failed_tools_after, outcome_from
from bethink.journal.sql import SqlJournal, marks, summaries_of
from bethink.journal.tables import Tables

_TOP_LEVEL = "FROM runs WHERE conversation IS NOT NULL AND parent IS NULL"
_OUTCOMES = f"""
SELECT id, started, model, follows, status, cause, failed_tools {_TOP_LEVEL} ORDER BY number DESC
"""
# The outcome column has only the start of a long answer, but it is much smaller than the entry.
_TEXTS = f"""
SELECT id, (SELECT data FROM entries WHERE run = number ORDER BY seq LIMIT 1),
    CASE WHEN length(outcome) < {ANSWER_LENGTH} THEN outcome
    ELSE (SELECT data FROM entries WHERE run = number ORDER BY seq DESC LIMIT 1) END
{_TOP_LEVEL}
"""
_EVAL_IDS = """
SELECT id FROM runs WHERE id LIKE ? AND EXISTS (SELECT 1 FROM entries WHERE run = number)
ORDER BY number DESC
"""
_VERSIONS = """
SELECT id, (SELECT seq || '-' || at FROM entries WHERE run = number ORDER BY seq DESC LIMIT 1)
FROM runs WHERE id IN ({})
"""


class Overview:
    """For any journal, by reading its runs. A specialist's run is not listed or searched."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def outcomes(self) -> list[Outcome]:
        """The newest first."""
        return [
            outcome_from(id, entries[0], entries[-1].event, failed_tools_after(entries))
            for id, entries in reversed(await self._runs())
        ]

    async def search(self, text: str) -> set[str]:
        """The runs that have every word in their id, task, answer or reason, in any case."""
        ends = ((id, entries[0], entries[-1].event) for id, entries in await self._runs())
        return set(_matching(_texts(ends), text))

    async def summaries(self, ids: Collection[str]) -> list[Summary]:
        wanted = set(ids)
        return [run for run in await self._journal.runs() if run.id in wanted]

    async def eval_ids(self) -> list[str]:
        """The newest first."""
        return [id for id, _ in await self._journal.evals()]

    async def versions(self, ids: Collection[str]) -> dict[str, str]:
        """For each id that exists, a text that changes whenever an entry is added."""
        found = {id: await self._journal.read(id) for id in ids}
        return {id: f"{len(entries)}-{entries[-1].at}" for id, entries in found.items() if entries}

    async def running(self, ids: Collection[str]) -> set[str] | None:
        """Those that a living process is writing to. None if the store cannot tell."""
        return None

    async def _runs(self) -> list[tuple[str, list[Entry]]]:
        runs = []
        for id in await self._journal.ids():
            with suppress(StoreError):  # a damaged run must not hide the others
                entries = await self._journal.read(id)
                if entries and isinstance(start := entries[0].event, Started) and not start.parent:
                    runs.append((id, entries))
        return runs


class SqlOverview(Overview):
    _journal: SqlJournal

    async def outcomes(self) -> list[Outcome]:
        return await self._journal.backend.read(_outcomes)

    async def search(self, text: str) -> set[str]:
        return set(await self._journal.backend.read(partial(_search, text)))

    async def summaries(self, ids: Collection[str]) -> list[Summary]:
        if await self._journal.is_format_1():
            return await super().summaries(ids)
        numbers = f"SELECT number FROM runs WHERE id IN ({marks(ids)})"
        return await self._journal.backend.read(partial(summaries_of, numbers, list(ids)))

    async def eval_ids(self) -> list[str]:
        return [id for (id,) in await self._journal.rows(_EVAL_IDS, f"{EVAL_PREFIX}%")]

    async def versions(self, ids: Collection[str]) -> dict[str, str]:
        rows = await self._journal.rows(_VERSIONS.format(marks(ids)), *ids)
        return {id: version for id, version in rows if version}

    async def running(self, ids: Collection[str]) -> set[str] | None:
        return await self._journal.running(ids)


def overview_of(journal: Journal) -> Overview:
    return SqlOverview(journal) if isinstance(journal, SqlJournal) else Overview(journal)


def _outcomes(tables: Tables) -> list[Outcome]:
    if tables.format() > 1:
        return list(map(Outcome._make, tables.rows(_OUTCOMES)))
    failed, ends = format1.failed_tools(tables), list(_top_level_ends(tables))
    return [outcome_from(id, first, last, failed.get(id, "")) for id, first, last in ends[::-1]]


def _search(text: str, tables: Tables) -> list[str]:
    texts = _stored_texts(tables) if tables.format() > 1 else _texts(_top_level_ends(tables))
    return _matching(texts, text)


def _matching(texts: Iterable[Sequence[str]], text: str) -> list[str]:
    """Each item is an id and the run's texts. SQLite could fold the case of ASCII only."""
    found = [(parts[0], " ".join(parts).casefold()) for parts in texts]
    for word in set(text.casefold().split()):
        found = [pair for pair in found if word in pair[1]]
    return [id for id, _ in found]


def _stored_texts(tables: Tables) -> Iterator[Sequence[str]]:
    for id, head, tail in tables.rows(_TEXTS):
        try:
            task, end = from_json(head)["task"], from_json(tail)
        except (ValueError, KeyError, TypeError):  # a damaged run must not hide the others
            continue
        yield id, task, end.get("answer") or "", end.get("reason", "")


def _texts(ends: Iterable[tuple[str, Entry, Event | None]]) -> Iterator[Sequence[str]]:
    for id, first, last in ends:
        assert isinstance(first.event, Started)
        ending = (last.answer or "", last.reason) if isinstance(last, Ended) else ()
        yield id, first.event.task, *ending


def _top_level_ends(tables: Tables) -> Iterator[tuple[str, Entry, Event | None]]:
    return (run for run in format1.ends(tables) if not getattr(run[1].event, "parent", None))
