"""From a store to a file of examples."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bethink.core import files
from bethink.core.errors import SetupError
from bethink.core.events import Started
from bethink.core.journal import Journal
from bethink.core.messages import Json, digest
from bethink.runtime.blocking import wait_for
from bethink.runtime.conversation import entries_before
from bethink.runtime.result import result_of
from bethink.train import chat, choosing, examples
from bethink.train.choosing import Candidate, Standard
from bethink.train.conversations import Conversation, Exchange, Record, Toolbox, trimmed
from bethink.train.examples import Attempt
from bethink.train.secrets import Redactor

Kind = Literal["chat", "pairs", "judge"]

_NEEDS = {
    "chat": " A run needs a reply that did not fail, and was not sent back.",
    "pairs": " Pairs come of a run that passed, beside another trial, branch or run that differed.",
    "judge": " A judge's examples come of searches that a Value judged.",
}


@dataclass(frozen=True)
class Exported:
    examples: int
    runs: int
    """Those that were good enough."""
    left_out: dict[str, int]
    """The other runs, by the reason."""
    duplicates: int
    redactions: int


@dataclass
class Export:
    journal: Journal
    kind: Kind
    dialect: chat.Dialect
    standard: Standard
    trim: bool
    redactor: Redactor
    _box: Toolbox = field(default_factory=Toolbox)
    _faults: Counter[str] = field(default_factory=Counter)

    def write(self, path: Path, ids: Sequence[str]) -> Exported:
        lines: dict[str, str] = {}
        found = 0
        for candidates in wait_for(choosing.by_task(self.journal, ids)):
            attempts = list(filter(None, map(self._attempt, candidates)))
            for key, example, prevails in self._examples(attempts):
                found += 1
                if prevails or key not in lines:
                    lines[key] = json.dumps(example, ensure_ascii=False)
        runs = self._faults.pop("", 0)
        if not lines:
            left_out = "".join(f"; {why}: {count}" for why, count in self._faults.most_common())
            raise SetupError(
                f"there is nothing to export. Runs that were good enough: {runs}{left_out}."
                + _NEEDS[self.kind] * bool(runs)
            )
        files.write_whole(path, (f"{line}\n".encode() for line in lines.values()))
        left = dict(self._faults.most_common())
        return Exported(len(lines), runs, left, found - len(lines), self.redactor.count)

    def _attempt(self, candidate: Candidate) -> Attempt | None:
        run, row = candidate
        entries = wait_for(self.journal.read(run.id))
        if not entries or (result := result_of(run.id, entries)).status == "unfinished":
            self._faults["had not ended"] += 1
            return None
        started = entries[0].event
        assert isinstance(started, Started)
        record = Record(entries, wait_for(entries_before(self.journal, started)), self._box)
        if any(message.images for message in record.history):
            self._faults["held images"] += 1
            return None
        fault = self.standard.fault(result, row)
        self._faults[fault] += 1
        return Attempt(result, record, not fault)

    def _examples(self, attempts: Sequence[Attempt]) -> Iterator[tuple[str, Json, bool]]:
        """Each with a key that its duplicates share, and whether it prevails over them."""
        hide = self.redactor.conversation
        if self.kind == "pairs":
            for chosen, rejected in examples.preferences(attempts):
                both = hide(replace(chosen, parts=(*chosen.parts, rejected)))
                example = chat.pair(replace(both, parts=both.parts[:-1]), both.last, self.dialect)
                yield digest(example), example, False
        elif self.kind == "judge":  # a state that has once led to a solution is a good one
            for one, is_good in (pair for attempt in attempts for pair in examples.labels(attempt)):
                example = chat.example(hide(one), self.dialect)
                yield digest(example["messages"][:-1]), example, is_good
        else:
            for record in (attempt.record for attempt in attempts if attempt.passed):
                one = trimmed(record.final(), record.idle_calls()) if self.trim else record.final()
                if (one := hide(one.through_last_lesson())).parts:
                    yield _but_for_thoughts(one), chat.example(one, self.dialect), False


def _but_for_thoughts(conversation: Conversation) -> str:
    parts = (replace(p, thought="") if isinstance(p, Exchange) else p for p in conversation.parts)
    return digest(chat.example(replace(conversation, parts=tuple(parts)), "trl"))
