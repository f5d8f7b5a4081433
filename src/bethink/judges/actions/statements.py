"""Finding where an answer, in English, says that something has been done."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bethink.core import words
from bethink.judges.actions import vocabulary
from bethink.judges.grounding.statements import LONGEST, without_json

_NOT_ITS_OWN = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|[\"“][^\"”\n]{20,600}[\"”]"
    r"|\b(?:draft|template|sample)\b[^\n.]{0,80}:[ *]*\n.*|^[ *]*Subject:.*",
    re.S | re.M,
)
_ADVERBS = r"(?:(?:\w+ly|now|just|also|already|all|both|gone ahead and|went ahead and) )*"
_VERB = (
    r"(?P<verb>[a-z-]{2,}ed|sent|paid|bought|sold|made|set|reset|written|wrote|put|shut|ran"
    r"|frozen?|withdrawn|withdrew|(?:re)?built|given|gave)\b"
)
_MANAGED = re.compile(r"\b(I|we)(?:'ve| have)? (?:managed|(?:was|were|been) able) to (\w+?)e?\b")
_ACTIVE = re.compile(rf"\b(?:I|we)(?:'ve| have)? {_ADVERBS}{_VERB}", re.I)
_FURTHER = re.compile(
    rf"(?:,|\band|\bthen) (?:have )?{_ADVERBS}{_VERB}(?= (?:the|an?|your?|it|them)\b)"
)
_PASSIVE = re.compile(
    rf"(?:\b(?:has|have)|'s|'ve) {_ADVERBS}been {_ADVERBS}(?:approved and )?{_VERB}"
    rf"|\b(?:was|were|is|are) (?=now|successfully|\w+ successfully){_ADVERBS}"
    + _VERB.replace("verb", "state")
    + r"|\b(?:was successful|succeeded|is (?:now )?(?:complete|done|(?P<way>on its way))"
    r"|went through|has gone through)\b",
    re.I,
)
_SIMPLE_PAST = re.compile(
    rf"^(?:(?:your|the|order|an?(?=.* was )) (?:[\w#$.]+ ){{1,5}}?(?:was|were|is)|you(?:'re| are))"
    rf" {_VERB}",
    re.I,
)
_TERSE = re.compile(
    rf"^(?:successfully )?{_VERB}(?= (?:the|your?|order)\b| [$€£#\d]|[.!]|$)"
    rf"|^(?:[\w#]+ ){{1,2}}{_VERB.replace('verb', 'state')}(?: successfully)?[.!]?$",
    re.I,
)
_CLAUSE_END = re.compile(
    r"[;:—–]\s|\s-\s|,? \b(?:but|so|however|though|although)\b|, and\b|(?<=^done),", re.I
)
_HEDGE = re.compile(
    r"\b(?:not|no|never|none|nothing|neither|if|once|when|whether|until|unless|after|before|since"
    r"|because|would|could|should|might|may|must|will|cannot|unable|says?|said|shows?|states?"
    r"|according|mentioned|thought|told|that|which|any|failed)\b|n't\b|'ll\b",
    re.I,
)
# "Since it came broken, I have refunded it" states it, and "If so, I have..." does not.
_NO_HEDGE = re.compile(
    r"^(?:since|because|as|after|no problem|no worries)\b[^,]*,"
    r"|^(?:I can confirm|please note|[\w' ]*(?:happy|glad|pleased) to [\w ]*?) that\b"
    r"|\b(?:that|which)(?= you \w+ed (?:has|have) been)",
    re.I,
)
_BY_ANOTHER = re.compile(r" by (?:the|your) ")
_GOODS = re.compile(r"\b(?:order|parcel|package|shipment|item|delivery)s?\b", re.I)
_MONEY = re.compile(r"\b(?:money|funds)\b|[$€£]\d")
_ASIDE = re.compile(r" \([^()]*\)")
_RETRACTION = re.compile(r"\b(?:but|however)\b.*\b(?:failed|denied|declined|rejected|error)", re.I)


@dataclass(frozen=True)
class Statement:
    sentence: str
    verb: str
    about: str
    """What it was done to."""
    clause: str
    is_first_person: bool

    @cached_property
    def stem(self) -> str:
        return next(iter(vocabulary.stems(self.verb)), "")

    @cached_property
    def nouns(self) -> list[str]:
        return vocabulary.stems(self.about)

    @cached_property
    def kind(self) -> str:
        """In "a refund has been sent", it is the noun that says what was done."""
        named = next(filter(vocabulary.is_listed, map(vocabulary.kind_of, self.nouns)), "")
        if named and vocabulary.is_general(self.stem):
            return named
        is_back = self.stem == "return" or re.search(r"\bback\b", self.clause)
        if self.stem in ("send", "give", "return") and (
            named == "refund" or (is_back and _MONEY.search(self.about))
        ):
            return "refund"
        if (
            self.stem == "send"
            and not (named or self.is_first_person)
            and _GOODS.search(self.about)
        ):
            return "ship"
        return vocabulary.kind_of(self.stem)

    @property
    def is_real(self) -> bool:
        return vocabulary.is_real(self.kind)


@lru_cache(maxsize=32)  # an answer is checked at its step, and again when the run ends
def statements(answer: str) -> tuple[Statement, ...]:
    return tuple(_in_answer(answer))


def _in_answer(answer: str) -> Iterator[Statement]:
    text = _NOT_ITS_OWN.sub("\n", without_json(answer)[:LONGEST])
    for sentence in words.sentences(text):
        plain = re.sub(r"[*`]|^\W+", "", sentence.replace("’", "'"))[:600]
        plain = _MANAGED.sub(r"\1 \2ed", _ASIDE.sub(_ids_in, plain))
        if not plain.endswith("?") and not _RETRACTION.search(plain):
            for clause in _CLAUSE_END.split(plain):
                yield from _in_clause(sentence, clause.strip())


def _ids_in(aside: re.Match[str]) -> str:
    """The words of an aside, such as "(blue, no arms)", neither hedge nor end a clause."""
    return aside[0].replace(":", "") if re.search(r"\d{4}", aside[0]) else ""


def _in_clause(sentence: str, clause: str) -> Iterator[Statement]:
    def is_plain(match: re.Match[str], start: int = 0) -> bool:
        before = _NO_HEDGE.sub("", clause[start : match.end()].replace("May ", ""))
        return not _HEDGE.search(before.replace(" you mentioned ", " ")) and not re.match(
            r" no(?:thing|ne)?\b", clause[match.end() :]
        )

    if active := _ACTIVE.search(clause):
        found = [active, *_FURTHER.finditer(clause, active.end())]
        ends = [*(one.start() for one in found[1:]), len(clause)]
        for one, end in zip(found, ends, strict=True):
            if is_plain(one):
                yield Statement(
                    sentence, one["verb"].lower(), clause[one.end() : end], clause, True
                )
    start = 0
    for one in _PASSIVE.finditer(clause):
        has_subject = not (one["way"] and clause[start : one.start()].strip() in ("", "and"))
        if has_subject and is_plain(one) and not _BY_ANOTHER.match(clause, one.end()):
            verb = one["verb"] or one["state"] or ("sent" if one["way"] else "completed")
            yield Statement(sentence, verb.lower(), clause[start : one.start()], clause, False)
        start = one.end()
    if not (active or start) and (short := _SIMPLE_PAST.match(clause) or _TERSE.match(clause)):
        verb = short["verb"] or short["state"]
        is_dated = re.search(
            r"\b(?:on|in|at|by|under|as|for|with|last|ago)\b", clause[short.end() :]
        )
        if is_plain(short) and not (short.re is _SIMPLE_PAST and is_dated):
            yield Statement(sentence, verb.lower(), clause.replace(verb, ""), clause, False)
