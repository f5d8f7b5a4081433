"""Exporting a store's runs as a file of examples."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bethink import SetupError
from bethink.core import files
from bethink.core.events import Started
from bethink.core.journal import Journal
from bethink.core.messages import Json, digest
from bethink.runtime.blocking import wait_for
from bethink.runtime.conversation import entries_before
from bethink.runtime.result import result_of
from bethink.train import chat, examples, selection
from bethink.train.conversations import Conversation, Exchange, RunRecord, ToolCache, trimmed
from bethink.train.examples import Attempt
from bethink.train.secrets import Redactor
from bethink.train.selection import Candidate, Criteria

Kind = Literal["chat", "pairs", "judge"]

_HINTS = {
    "chat": " A run needs a reply that did not fail, and was not rejected.",
    "pairs": " Pairs need a run that passed, and another trial, branch or run that differed.",
    "judge": " Judge examples need searches that a Value judged.",
}


@dataclass(frozen=True)
class Exported:
    examples: int
    runs: int
    """The runs that were accepted."""
    left_out: dict[str, int]
    """The other runs, by the reason."""
    duplicates: int
    redactions: int


@dataclass
class Exporter:
    journal: Journal
    kind: Kind
    dialect: chat.Dialect
    criteria: Criteria
    trim: bool
    redactor: Redactor
    _tool_cache: ToolCache = field(default_factory=ToolCache)
    _rejections: Counter[str] = field(default_factory=Counter)

    def write(self, path: Path, ids: Sequence[str]) -> Exported:
        lines: dict[str, str] = {}
        found = 0
        for candidates in wait_for(selection.by_task(self.journal, ids)):
            attempts = list(filter(None, map(self._attempt, candidates)))
            for key, example, overrides in self._examples(attempts):
                found += 1
                if overrides or key not in lines:
                    lines[key] = json.dumps(example, ensure_ascii=False)
        runs = self._rejections.pop("", 0)
        if not lines:
            left_out = "".join(f"; {why}: {count}" for why, count in self._rejections.most_common())
            raise SetupError(
                f"there is nothing to export. Runs that were good enough: {runs}{left_out}."
                + _HINTS[self.kind] * bool(runs)
            )
        files.write_whole(path, (f"{line}\n".encode() for line in lines.values()))
        left = dict(self._rejections.most_common())
        return Exported(len(lines), runs, left, found - len(lines), self.redactor.count)

    def _attempt(self, candidate: Candidate) -> Attempt | None:
        run, row = candidate
        entries = wait_for(self.journal.read(run.id))
        if not entries or (result := result_of(run.id, entries)).status == "unfinished":
            self._rejections["had not ended"] += 1
            return None
        started = entries[0].event
        assert isinstance(started, Started)
        record = RunRecord(
            entries, wait_for(entries_before(self.journal, started)), self._tool_cache
        )
        if any(message.images for message in record.history):
            self._rejections["held images"] += 1
            return None
        rejection = self.criteria.rejection(result, row)
        self._rejections[rejection] += 1
        return Attempt(result, record, not rejection)

    def _examples(self, attempts: Sequence[Attempt]) -> Iterator[tuple[str, Json, bool]]:
        """Yields a key for deduplication, the example, and whether it replaces a duplicate."""
        redact = self.redactor.conversation
        if self.kind == "pairs":
            for chosen, rejected in examples.preferences(attempts):
                both = redact(replace(chosen, parts=(*chosen.parts, rejected)))
                example = chat.pair(replace(both, parts=both.parts[:-1]), both.last, self.dialect)
                yield digest(example), example, False
        elif self.kind == "judge":  # a state that has once led to a solution is a good one
            for one, is_good in (pair for attempt in attempts for pair in examples.labels(attempt)):
                example = chat.example(redact(one), self.dialect)
                yield digest(example["messages"][:-1]), example, is_good
        else:
            for record in (attempt.record for attempt in attempts if attempt.passed):
                one = (
                    trimmed(record.final(), record.calls_without_effect())
                    if self.trim
                    else record.final()
                )
                if (one := redact(one.up_to_last_target())).parts:
                    yield _key_without_thoughts(one), chat.example(one, self.dialect), False


def _key_without_thoughts(conversation: Conversation) -> str:
    parts = (replace(p, thought="") if isinstance(p, Exchange) else p for p in conversation.parts)
    return digest(chat.example(replace(conversation, parts=tuple(parts)), "trl"))
