"""Tying an answer to the observations that support it.

This is a search for words, not for meaning: it finds what was made up, not what was misread.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import dropwhile

from bethink.core.events import Claim
from bethink.core.state import Receipt, State, Verdict
from bethink.core.tool import Observation
from bethink.judges.grounding.evidence import Evidence, folded
from bethink.judges.grounding.statements import LONGEST, names, statements, without_json

_MOST_CLAIMS = 200
_OPENING = 300  # characters, within which a page names its subject
_MISS = re.compile(
    r"(?:\bnot|n['’]t) f(?:ind|ound)|\b(?:no (?:more )?(?:result|match|such)"
    r"|(?<!see )nothing|result is empty)",
    re.I,
)


def claims(state: State) -> tuple[Claim, ...]:
    """What the answer states, each with the steps that support it."""
    answer = without_json(state.answer or "")
    observed = [_evidence(receipt) for receipt in state.receipts]
    evidence = [Evidence(0, _given(state)), *observed]

    def linked(claim: Claim) -> Claim:
        steps = tuple(dict.fromkeys(one.step for one in evidence if one.holds(claim)))
        if not steps and claim.kind == "name" and claim.text.count(" ") > 1:
            # In "Call Dana Holt", the first word has its capital for another reason.
            steps = linked(Claim("phrase", claim.text.partition(" ")[2])).steps
        return replace(claim, steps=steps)

    found = [linked(claim) for claim in statements(answer)[:_MOST_CLAIMS]]
    if not found and 3 < len(answer) < 100 and (phrase := linked(Claim("phrase", answer))).steps:
        found = [phrase]
    return (*found, *_namesakes(state.task, observed, found))


def grounded(state: State) -> Verdict:
    if faults := complaint(claims(state)):
        advice = "Look it up, or answer with only what the observations show."
        return Verdict("retry", f"In that answer, {faults}. {advice}", score=0)
    return Verdict()


def complaint(found: Sequence[Claim]) -> str:
    return "; ".join([str(claim) for claim in found if not claim.steps][:10])


def _evidence(receipt: Receipt) -> Evidence:
    seen, asked = receipt.observation, " ; ".join(map(str, receipt.call.args.values()))
    return Evidence(receipt.step, seen.text, asked, is_miss(seen))


def is_miss(observation: Observation) -> bool:
    """The call failed, or begins by saying that it found nothing."""
    return observation.error or bool(_MISS.search(observation.text, 0, 60))


def _given(state: State) -> str:
    """The task, the instructions and the conversation before, but nothing that the model said."""
    before = dropwhile(lambda message: message.role != "user", reversed(state.history))
    given = [message for message in before if message.role in ("system", "user", "tool")]
    texts = [one.text for one in given] + [file.text for one in given for file in one.files]
    return "\n".join([state.task, *texts])


def _namesakes(task: str, observed: list[Evidence], found: list[Claim]) -> Iterator[Claim]:
    """Someone was asked about and never found, and the answer rests on a page about another."""
    supports = {step for claim in found for step in claim.steps} - {0}
    for name in dict.fromkeys(names(task[:LONGEST])):
        wanted = Claim("name", name)
        if len(name.split()) < 2 or any(one.holds(wanted) for one in observed):
            continue
        for one in observed:
            rests_on_it = one.step in supports or not supports
            if rests_on_it and not one.is_miss and (other := _lookalike(name, one)):
                note = f"the task is about {name!r}, but step {one.step} found {other!r}"
                yield Claim("namesake", name, note=note)
                break


def _lookalike(name: str, evidence: Evidence) -> str | None:
    words = folded(name).split()
    if not any(f" {word} " in folded(evidence.asked) for word in words):
        return None
    for other in names(evidence.text[:_OPENING]):
        theirs = folded(other).split()
        is_kin = len(theirs) > 1 and theirs[-1] == words[-1]
        is_alike = is_kin or SequenceMatcher(None, folded(name), folded(other)).ratio() > 0.8
        if is_alike and not set(theirs) <= set(words):
            return other
    return None
