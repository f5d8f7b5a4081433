"""Tying an answer to the observations that support it.

This is a search for words, not for meaning: it finds what was made up, not what was misread.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from bethink.context import RunContext
from bethink.core.events import Claim
from bethink.core.provenance import Content
from bethink.core.state import State, Verdict
from bethink.judges.grounding.derivation import derived
from bethink.judges.grounding.evidence import Evidence
from bethink.judges.grounding.sources import Sources
from bethink.judges.grounding.statements import (
    LONGEST,
    Statement,
    folded,
    names,
    statements,
    without_json,
)
from bethink.judges.outcomes import is_miss

__all__ = ["claims", "complaint", "grounded", "is_miss"]

_MAX_CLAIMS = 200
_OPENING = 300  # characters, within which a page names its subject


def claims(state: State, earlier: Sequence[Content] = ()) -> tuple[Claim, ...]:
    """What the answer states, each with the steps that support it. Step 0 stands for `earlier`."""
    answer = without_json(state.answer or "")
    stated = statements(answer)[:_MAX_CLAIMS]
    sources = Sources(state.receipts, earlier or [Content("user", state.task)])
    steps = {one: sources.steps_for(one) for one in stated}
    steps |= derived(steps, sources, state.history)
    found = [replace(one.claim, steps=steps[one]) for one in stated]
    if not found and 3 < len(answer) < 100:
        phrase = Claim("phrase", answer)
        found = [replace(phrase, steps=at)] if (at := sources.steps_for(Statement(phrase))) else []
    return (*found, *_namesakes(state.task, sources.observed, found))


async def grounded(states: Sequence[State], ctx: RunContext) -> list[Verdict]:
    advice = "Look it up, or answer with only what the observations show."
    faults = (complaint(claims(state, ctx.earlier_content)) for state in states)
    return [
        Verdict("retry", f"In that answer, {one}. {advice}", score=0) if one else Verdict()
        for one in faults
    ]


def complaint(found: Sequence[Claim]) -> str:
    return "; ".join([str(claim) for claim in found if not claim.steps][:10])


def _namesakes(task: str, observed: list[Evidence], found: list[Claim]) -> Iterator[Claim]:
    """Someone was asked about and never found, and the answer rests on a page about another."""
    supports = {step for claim in found for step in claim.steps} - {0}
    for name in dict.fromkeys(names(task[:LONGEST])):
        wanted = Claim("name", name)
        if len(name.split()) < 2 or any(one.has(wanted) for one in observed):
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
