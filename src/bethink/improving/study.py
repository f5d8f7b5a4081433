"""The stages of an improvement. Each is an eval or a run with a fixed id, so all of it resumes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from bethink.agent import Agent
from bethink.core.journal import memories_of
from bethink.core.memory import Remembered, world_key
from bethink.core.messages import digest
from bethink.core.model import Model
from bethink.evals import Case, Comparison, Evaluation, Graded, Suite, compare
from bethink.improving.attempts import Attempt, example_of, is_earned, stands_alone, with_feedback
from bethink.improving.notes import Reflector
from bethink.improving.outcome import MIN_FIXED, Improvement, Proposal
from bethink.improving.splitting import FOLDS, Split
from bethink.journal.relevance import identity
from bethink.runtime.blocking import wait_for
from bethink.runtime.budget import Budget
from bethink.runtime.scope import spending_from
from bethink.store import Store


class _OutOfBudgetError(Exception):
    pass


@dataclass
class Study:
    id: str
    agent: Agent
    suite: Suite
    split: Split
    reflector: Model
    budget: Budget
    evaluate: Callable[..., Evaluation]
    repeat: int
    on_graded: Callable[[str, int, Graded], None]

    def __post_init__(self) -> None:
        self._store = Store(self.agent.config.store)
        self._memories = memories_of(self._store.journal)
        self._memory = self._store.memory(self.agent.config.memory or "")
        self._base = [one for one in self._memory.entries() if not self._is_own(one)]
        self._proposals: list[Proposal] = []
        self._kept: list[Remembered] = []
        self._source: dict[str, int] = {}
        """By the id of an example's run, the fold of its case."""

    def run(self, rounds: int) -> Improvement:
        try:
            with spending_from(self.budget):
                reason = self._learn(rounds)
                held_out = self._test() if self._kept else None
        except _OutOfBudgetError:
            return replace(self._outcome([], None, "it reached its limit"), is_complete=False)
        return self._outcome(self._save() if held_out else [], held_out, reason)

    def _save(self) -> list[Remembered]:
        """What it added when it ran before is left alone, since a person may have corrected it."""
        saved = {one.run for one in self._memory.entries()}
        new = [one for one in self._kept if one.run not in saved]
        ids = wait_for(self._memories.add(self._memory.name, new))
        return [one for one in self._memory.entries() if one.id in ids or self._is_own(one)]

    def _outcome(self, added: list[Remembered], test: Comparison | None, why: str) -> Improvement:
        usage = self.budget.usage
        return Improvement(
            self.id, self._memory.name, self._proposals, added, test, usage, True, why
        )

    def _learn(self, rounds: int) -> str:
        """Returns why nothing was kept, if nothing was."""
        best = self._measure("before", self.split.training, [])
        if (failures := len(_failing(best))) < MIN_FIXED:
            return (
                f"{failures} of {len(self.split.training)} training cases failed, and telling a "
                f"gain from luck takes {MIN_FIXED}, so add cases that the agent gets wrong"
            )
        first = self._attempts(best)
        examples, retries = self._examples(first)
        best = self._try("examples", examples, best, drawn_from=None)
        for third in range(rounds):
            attempts = self._attempts(best)
            drawn = [one for one in attempts if self.split.third_of(one.case.id) == third]
            if all(one.row.passed for one in drawn) or not self._can_gain(best, third):
                continue
            reflector = Reflector(self.reflector, self.agent, attempts, retries)
            known = [one.text for one in (*self._base, *self._kept) if one.kind == "note"]
            notes = reflector.notes(self.id, drawn, known)
            self._check_budget()
            best = self._try(f"notes-{third + 1}", notes, best, drawn_from=third)
        if not self._proposals:
            return "the runs gave no example or note that could be tried"
        return "" if self._kept else "nothing helped by more than luck might"

    def _examples(self, first: Sequence[Attempt]) -> tuple[list[Remembered], dict[str, Attempt]]:
        """From the runs that passed, and from the failures once they are given the answer key."""
        folds = defaultdict[str, set[int]](set)
        for case in self.split.training:
            folds[world_key(case.world)].add(self.split.fold_of[case.id])
        # An example stays in its world, so it can be tried only if another fold has that world.
        usable = [
            one
            for one in first
            if stands_alone(one.case) and folds[one.world] - {self.split.fold_of[one.case.id]}
        ]
        needs_calls = any(step.calls for one in first for step in one.result.steps)
        retries = {}
        if failed := [with_feedback(one, needs_calls) for one in usable if not one.row.passed]:
            again = self._attempts(self._measure("retry", failed, []))
            retries = {
                one.case.id: one for one in again if one.row.passed and is_earned(one, needs_calls)
            }
        passed = [*(one for one in usable if one.row.passed), *retries.values()]
        passed = [one for one in passed if not (needs_calls and one.result.ungrounded)]  # guesses
        self._source = {one.result.id: self.split.fold_of[one.case.id] for one in passed}
        # The thoughts of a retry rest on the answer key.
        found = (example_of(one, with_thoughts=one.case.id not in retries) for one in passed)
        return list(filter(None, found)), retries

    def _try(
        self, name: str, entries: Sequence[Remembered], best: Evaluation, drawn_from: int | None
    ) -> Evaluation:
        """Keeps the entries if they beat the best so far, and returns the best."""
        known = {(identity(one), one.world) for one in (*self._base, *self._kept)}
        distinct = {(identity(one), one.world): one for one in entries}
        if not (new := [one for key, one in distinct.items() if key not in known]):
            return best
        tried = self._measure(name, self.split.training, [*self._kept, *new])
        unseen = [row for row in tried.items if self.split.third_of(row.case) != drawn_from]
        change = compare(best, replace(tried, items=unseen))
        count = len({row.case for row in unseen})
        self._proposals.append(Proposal(name, new, count, len(change.fixed), len(change.broken)))
        if not self._proposals[-1].kept:
            return best
        self._kept += new
        return tried

    def _can_gain(self, best: Evaluation, third: int) -> bool:
        return sum(self.split.third_of(case) != third for case in _failing(best)) >= MIN_FIXED

    def _test(self) -> Comparison:
        before = self._measure("test-before", self.split.test, [])
        return compare(before, self._measure("test-after", self.split.test, self._kept))

    def _measure(
        self, stage: str, cases: Sequence[Case], entries: Sequence[Remembered]
    ) -> Evaluation:
        """With these entries added to the memory. No case is shown an example from its own fold."""
        is_test, repeat = stage.startswith("test"), 1 if stage == "retry" else self.repeat
        folds = [None] if is_test or not entries else range(FOLDS)
        contents = {
            fold: [one for one in entries if fold is None or self._source.get(one.run) != fold]
            for fold in folds
        }
        # If a resume draws other entries, the runs that had the old ones must not count for them.
        version = [[one.run, one.text] for one in entries]
        id = f"{self.id}/{stage}" + (f"-{digest(version)[:6]}" if entries else "")
        with self._copies(contents) as names:

            def agent_for(agent: Agent, case: Case) -> Agent:
                fold = None if None in names else self.split.fold_of[case.id]
                return self.suite.agent_for(agent, case).replace(memory=names[fold])

            suite = replace(self.suite, cases=cases, agent_for=agent_for)
            on_graded = partial(self.on_graded, stage, len(cases) * repeat)
            evaluation = self.evaluate(self.agent, suite, id=id, on_graded=on_graded, repeat=repeat)
        self._check_budget()
        return evaluation

    @contextmanager
    def _copies(
        self, contents: Mapping[int | None, Sequence[Remembered]]
    ) -> Iterator[dict[int | None, str | None]]:
        """Temporary memories, so that runs which use the real one never see an untested entry."""
        names = {fold: f"{self.id}/trial-{fold or 0}" for fold in contents}
        try:
            for fold, entries in contents.items():
                self._store.memory(names[fold]).clear()
                wait_for(self._memories.add(names[fold], [*self._base, *entries]))
            yield {fold: names[fold] if self._base or contents[fold] else None for fold in names}
        finally:
            for name in names.values():
                self._store.memory(name).clear()

    def _attempts(self, evaluation: Evaluation) -> list[Attempt]:
        """One for each case: a run that failed, if it has one. An outage teaches nothing."""
        cases = {case.id: case for case in self.split.training}
        rows = {
            row.case: row
            for row in sorted(evaluation.items, key=lambda row: not row.passed)
            if row.status not in ("error", "failed") or row.answer
        }
        return [Attempt.read(self._store, cases[id], rows[id]) for id in cases if id in rows]

    def _check_budget(self) -> None:
        if self.budget.ran_out:
            raise _OutOfBudgetError

    def _is_own(self, entry: Remembered) -> bool:
        """It was added when this improvement ran before."""
        return entry.run.startswith(f"{self.id}/")


def _failing(evaluation: Evaluation) -> set[str]:
    return {row.case for row in evaluation.items if not row.passed}
