"""The evals of a store, each read again only when it has changed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from bethink import StoreError
from bethink.core.journal import Journal
from bethink.core.messages import as_text
from bethink.evals import Evaluation, Graded, evaluation
from bethink.journal.overview import overview_of
from bethink.store import eval_record

_MAX_SIMILAR = 8  # other evals on a plot


@dataclass(frozen=True)
class _StoredEval:
    version: str
    evaluation: Evaluation

    @cached_property
    def by_run(self) -> dict[str, Graded]:
        return {row.run: row for row in self.evaluation.items}

    @cached_property
    def cases(self) -> set[tuple[str, str, str]]:
        return {(row.case, row.digest, as_text(row.expected)) for row in self.evaluation.items}


# By name. The list of runs needs every eval's grades, and most evals never change again.
_cache: dict[str, _StoredEval] = {}


async def names(journal: Journal) -> list[str]:
    """The newest first."""
    return [id.removeprefix(eval_record("")) for id in await overview_of(journal).eval_ids()]


async def load(journal: Journal, name: str) -> Evaluation:
    """Raises if it is missing or damaged."""
    found = await load_readable(journal, [name])
    return found[0] if found else await evaluation.read(journal, name)


async def load_readable(journal: Journal, wanted: Collection[str]) -> list[Evaluation]:
    return [stored.evaluation for stored in await _stored(journal, wanted)]


async def grades(journal: Journal) -> dict[str, Graded]:
    """By run id."""
    graded = dict[str, Graded]()
    for stored in await _stored(journal, await names(journal)):
        graded |= stored.by_run
    return graded


async def grade_of(journal: Journal, run_id: str) -> Graded | None:
    """The id of an eval's run begins with the eval's name and a slash."""
    stems = {run_id[:at] for at, letter in enumerate(run_id) if letter == "/"}
    found = await _stored(journal, stems)
    return next((one.by_run[run_id] for one in found if run_id in one.by_run), None)


async def similar(journal: Journal, of: Evaluation) -> list[Evaluation]:
    """The newest other evals that have the same cases, with the same tasks and expectations."""
    others = {one.evaluation.id: one for one in await _stored(journal, await names(journal))}
    if not (of.items and (own := others.pop(of.id, None))):
        return []
    same_size = (one for one in others.values() if one.evaluation.about.cases == of.about.cases)
    return [one.evaluation for one in same_size if one.cases == own.cases][:_MAX_SIMILAR]


async def _stored(journal: Journal, wanted: Collection[str]) -> list[_StoredEval]:
    versions, found = await overview_of(journal).versions([*map(eval_record, wanted)]), []
    for name in wanted:
        if version := versions.get(eval_record(name)):
            with suppress(StoreError):  # its own page says what is damaged
                if (stored := _cache.get(name)) is None or stored.version != version:
                    stored = _StoredEval(version, await evaluation.read(journal, name))
                found.append(stored)
                _cache[name] = stored
    return found
