"""All the texts that an answer may rest on, and which of them hold a statement."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from bethink.core.events import Claim
from bethink.core.provenance import Content
from bethink.core.state import Receipt
from bethink.core.tool import Observation
from bethink.judges.grounding.evidence import Evidence
from bethink.judges.grounding.statements import Statement
from bethink.judges.outcomes import is_miss

_RECENT = 30  # earlier texts in which any restatement is looked for
_MAX_OLDER = 20  # that are read for one statement, among those that have its longest word
_CODE_AFTER = re.compile(r"(?:[/,] ?[A-Z][\w ]+)? \(([A-Z]{2,4})\)")
_CODE_BEFORE = re.compile(r"\b([A-Z]{2,4}) \((?:[A-Z][\w ]+[/,] ?)?$")
_PLACE_BEFORE = re.compile(r"\b(?:in|from|to|via|through|at) (?:the )?(?:[A-Z][\w ]+(?:, |/))?$")

# Each earlier text is indexed once, and not at every turn.
_indexed: WeakKeyDictionary[Content, Evidence] = WeakKeyDictionary()


class Sources:
    def __init__(self, receipts: Sequence[Receipt], earlier: Sequence[Content]) -> None:
        self.observed = [_observed(receipt) for receipt in receipts]
        self._older = earlier[:-_RECENT]
        kept = [one for one in self._older[:2] if one.origin == "instructions"]
        self._recent = [*kept, *earlier[-_RECENT:]]

    def newest_first(self) -> Iterator[Evidence]:
        yield from reversed(self.observed)
        yield from map(_given, reversed(self._recent))

    def steps_for(self, said: Statement) -> tuple[int, ...]:
        steps = [one.step for one in self.observed if one.holds(said)]
        is_given = any(_given(one).holds(said) for one in reversed(self._recent))
        if is_given or (not steps and any(one.holds(said) for one in self._older_for(said))):
            steps.insert(0, 0)
        if not steps and said.claim.kind == "name":
            return self._steps_for_other_words(said)
        return tuple(dict.fromkeys(steps))

    def _older_for(self, said: Statement) -> Iterator[Evidence]:
        """Those with the very text come first."""
        word = max(said.words, key=len, default="")
        likely = [one for one in reversed(self._older) if word in one.letters]
        likely.sort(key=lambda one: said.claim.text not in one.text)
        return map(_given, likely[:_MAX_OLDER])

    def _steps_for_other_words(self, said: Statement) -> tuple[int, ...]:
        """Capitals do not always make a name, and a name may stand for a code."""
        words = said.claim.text.split()
        # In "Call Dana Holt", the first word has its capital for another reason.
        if len(words) > 2 and (steps := self._steps_for_phrase(" ".join(words[1:]))):
            return steps
        sources = list(self.newest_first())
        common = [next((one for one in sources if one.has_common_word(w)), None) for w in words]
        if all(common):
            return tuple(sorted({one.step for one in common if one}))
        if code := _CODE_AFTER.match(said.after) or _CODE_BEFORE.search(said.before):
            return self._steps_for_phrase(code[1])
        if _PLACE_BEFORE.search(said.before):
            return tuple(islice((one.step for one in sources if one.has_place_code), 1))
        return ()

    def _steps_for_phrase(self, text: str) -> tuple[int, ...]:
        return self.steps_for(Statement(Claim("phrase", text)))


def _observed(receipt: Receipt) -> Evidence:
    seen, asked = receipt.observation, " ; ".join(map(str, receipt.call.args.values()))
    text = seen._report.verified(seen.text) if seen._report else seen.text
    return Evidence(receipt.step, text, asked, is_miss(seen))


def _given(content: Content) -> Evidence:
    if (evidence := _indexed.get(content)) is None:
        evidence = Evidence(0, content.text)
        if content.call:
            seen = Observation(content.text, error=content.error, _report=content.report)
            evidence = _observed(Receipt(content.call, seen, "read", 0))
        _indexed[content] = evidence
    return evidence
