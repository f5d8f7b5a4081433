"""A stored eval: its rows, and the statistics over them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import comb
from statistics import fmean

from bethink.core.errors import SetupError
from bethink.core.grades import Evaluating, Fault, Graded
from bethink.core.journal import Journal
from bethink.core.model import Usage
from bethink.evals.intervals import Estimate, mean, share
from bethink.store import eval_record


@dataclass(frozen=True)
class Evaluation:
    """Every interval is over cases, since the repeats of one are not independent."""

    id: str
    about: Evaluating
    items: Sequence[Graded] = field(repr=False)
    """A row for each run, in the order of the cases."""

    @property
    def is_complete(self) -> bool:
        """False while it runs, and if it was stopped or reached its budget."""
        return len(self.items) == self.about.cases * self.about.repeat

    @property
    def pass_rate(self) -> Estimate:
        """A case that could not be run or graded has failed."""
        return _estimate(self.items, lambda row: row.passed)

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """By grader, over the runs that it graded."""

        def by(name: str) -> Estimate:
            rows = (row for row in self.items if name in row.grades)
            return _estimate(rows, lambda row: row.grades[name].score)

        return {name: by(name) for name in dict.fromkeys(n for r in self.items for n in r.grades)}

    def pass_at(self, k: int) -> Estimate:
        """pass@k: the chance that at least one of k runs of a case passes."""
        return self._pass_k(k, lambda runs, passes: 1 - comb(runs - passes, k) / comb(runs, k))

    def pass_all(self, k: int) -> Estimate:
        """pass^k: the chance that all k do."""
        return self._pass_k(k, lambda runs, passes: comb(passes, k) / comb(runs, k))

    @property
    def by_trial(self) -> list[Estimate]:
        """The pass rate had each run been stopped after one trial, two, and so on."""

        def after(count: int) -> Estimate:
            return _estimate(self.items, lambda row: (row.by_trial[:count] or [row.passed])[-1])

        most = max((len(row.by_trial) for row in self.items), default=0)
        return [after(count) for count in range(1, most + 1)]

    @property
    def by_group(self) -> dict[str, Estimate]:
        groups = _grouped((row for row in self.items if row.group), lambda row: row.group)
        return {name: _estimate(rows, lambda row: row.passed) for name, rows in groups.items()}

    @property
    def failures(self) -> dict[Fault, int]:
        """By kind, the commonest first."""
        kinds = Counter(row.diagnosis.kind for row in self.items if row.diagnosis)
        return dict(kinds.most_common())

    @cached_property
    def usage(self) -> Usage:
        return sum((row.usage for row in self.items), Usage())

    @property
    def seconds(self) -> Estimate:
        """The time per run spent in the model and the tools."""
        return mean([row.seconds for row in self.items] or [0])

    @cached_property
    def _by_case(self) -> dict[str, list[Graded]]:
        return _grouped(self.items, lambda row: row.case)

    def _pass_k(self, k: int, chance: Callable[[int, int], float]) -> Estimate:
        if not 1 <= k <= self.about.repeat:
            raise SetupError(f"k is from 1 to the eval's repeat, which is {self.about.repeat}")
        enough = (rows for rows in self._by_case.values() if len(rows) >= k)
        return _interval([chance(len(rows), sum(row.passed for row in rows)) for rows in enough])


def _grouped(rows: Iterable[Graded], key: Callable[[Graded], str]) -> dict[str, list[Graded]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def _estimate(rows: Iterable[Graded], value: Callable[[Graded], float]) -> Estimate:
    cases = _grouped(rows, lambda row: row.case).values()
    return _interval([fmean(map(value, runs)) for runs in cases])


def _interval(scores: list[float]) -> Estimate:
    """Identical scores have no variance yet prove little, so they get Wilson's interval."""
    if not scores:
        return Estimate(0, 0, 1)
    is_share = {*scores} <= {0, 1} or len({*scores}) == 1
    return share(sum(scores), len(scores)) if is_share else mean(scores, high=1)


async def headers(journal: Journal) -> list[tuple[str, Evaluating]]:
    """The newest first."""
    return [(id.removeprefix(eval_record("")), header) for id, header in await journal.evals()]


async def read(journal: Journal, name: str) -> Evaluation:
    header, rows = None, list[Graded]()
    for entry in await journal.read(eval_record(name)):
        if isinstance(entry.event, Evaluating):
            header, rows = entry.event, []
        elif isinstance(entry.event, Graded):
            rows.append(entry.event)
    if header is None:
        raise SetupError(f"there is no eval {name!r} in {journal}")
    return Evaluation(name, header, sorted(rows, key=lambda row: row.place))
