"""Checking what an answer says was done against the calls that were made.

A wrong objection costs a model call, so whatever is in doubt passes.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bethink.core import provenance
from bethink.core.events import Claim
from bethink.core.messages import Call
from bethink.core.provenance import Content
from bethink.core.state import State
from bethink.core.text import shorten
from bethink.core.tool import Observation, Tool
from bethink.judges.actions import vocabulary
from bethink.judges.actions.statements import Statement, statements
from bethink.judges.actions.vocabulary import kind_of, kinds_of_tool, stems
from bethink.judges.outcomes import has_failed

_RECENT_READS = 50
_UNDOING = {"cancel", "delete", "refund", "return"}
_VERSATILE = re.compile(r"run|exec|shell|bash|http|request|api|sql|click|\bact|call", re.I)
_REFUSAL = re.compile(r"\b(?:failed|denied|declined|rejected|refused|unavailable)\b", re.I)
_IN_VAIN = re.compile(r'false$|(?:[\w#]+ ){0,3}not found|no such|\{"\w+ed": ?false\}$', re.I)
_ABOUT_ALL = re.compile(r"\b(?:both|all (?:of|the|your|\d+))\b")
_ABOUT_TEXT = re.compile(r"\b(?:above|below|attention)\b")
_LABELLED_ID = re.compile(
    r"\b([a-z]+?)s?(?: with)?(?: (?:id|number|no\.))?s?:? "
    r"((?:#?[\w-]*\d[\w-]*\b(?:,? (?:and )?)?)+)",
    re.I,
)


@dataclass(frozen=True)
class _Attempt:
    call: Call
    result: Observation
    is_this_turn: bool
    tool: Tool | None

    @property
    def kinds(self) -> frozenset[str]:
        return kinds_of_tool(self.call.tool)

    @property
    def has_failed(self) -> bool:
        """The result "Claim rejected" is no failure of `reject_claim`."""
        asked = {*stems(self.call.tool), *(str(value) for value in self.call.args.values())}
        text = _REFUSAL.sub(
            lambda word: "" if asked & {word[0], *stems(word[0])} else word[0],
            self.result.text[:300],
        )
        is_in_vain = self.kinds and _IN_VAIN.match(text)
        return bool(is_in_vain) or has_failed(Observation(text, error=self.result.error))

    @property
    def is_write(self) -> bool:
        if report := self.result._report:
            return report.has_acted
        return _can_write(self.tool) if self.tool else bool(self.kinds)

    def mentions(self, value: str) -> bool:
        return bool(
            re.search(rf"(?<![^\W_]){re.escape(value)}\b", f"{self.call} {self.result.text}", re.I)
        )


def unsupported(
    state: State, tools: Sequence[Tool], earlier: Sequence[Content]
) -> tuple[Claim, ...]:
    """The sentences of the answer that claim an action which failed or was never tried."""
    if not (stated := statements(state.answer or "")):
        return ()
    every = [one for outer in tools for one in (outer, *outer.calls)]
    named = {name: one for one in every for name in (one.name, one.wire_name)}
    attempts = [
        _Attempt(
            call, Observation(c.text, error=c.error, _report=c.report), False, named.get(call.tool)
        )
        for number, c in enumerate(earlier, -len(earlier))
        if (call := c.call) and (number >= -_RECENT_READS or c.report or kinds_of_tool(call.tool))
    ]
    attempts += (
        _Attempt(r.call, r.observation, True, named.get(r.call.tool)) for r in state.receipts
    )
    found: dict[str, Claim] = {}
    for one in stated:
        if (why := _objection(one, every, attempts)) and not _was_told(one, earlier, attempts):
            said = shorten(one.sentence, 200)
            found.setdefault(said, Claim("action", said, note=f"it says {said!r}, but {why}"))
    return tuple(found.values())


def _was_told(said: Statement, earlier: Sequence[Content], attempts: list[_Attempt]) -> bool:
    """It repeats an answer from a history without calls. Objecting could have it done twice."""
    if any(one.is_write and one.has_failed for one in attempts):
        return False
    numbers = set(re.findall(r"\d+", said.clause))
    replies = (one.reply for one in earlier if one.reply)
    given = set(re.findall(r"\d+", " ".join(one.text for one in earlier[:-1])))
    return any(
        numbers <= given.union(re.findall(r"\d+", reply))
        and any(one.kind == said.kind for one in statements(reply))
        for reply in replies
    )


def _can_write(tool: Tool) -> bool:
    """One that is marked `read` and named `refund` is taken at its name."""
    kinds = () if tool.calls or tool._origin != "tool" else kinds_of_tool(tool.name)
    return any(tool.effect != "read" or vocabulary.is_real(kind) for kind in kinds)


def _objection(said: Statement, tools: list[Tool], attempts: list[_Attempt]) -> str | None:
    """Why the statement is false, if it is."""
    if vocabulary.is_read(said.stem):
        return None
    fitting = _tools_for(said, tools)
    closest = {name for name, overlap in fitting.items() if overlap == max(fitting.values())}
    writes = [one for one in attempts if one.is_write]
    own = [w for w in writes if w.call.tool in fitting or (not w.tool and said.kind in w.kinds)]
    made = [one for one in own if not one.has_failed]
    others = [one for one in writes if not (one.has_failed or one.call.tool in fitting)]
    if any(_is_versatile(one, said) and (one.is_this_turn or not own) for one in others):
        return None
    ids = list(_ids(said.about, own)) if made else []
    for value in (one for one in ids if not any(w.mentions(one) for w in (*made, *others))):
        if failed := [one for one in own if one.mentions(value)]:
            return _failure(failed[-1])
        if not _is_reported(said, attempts, value):
            return f"no call did that for {value}"
    if any(one.is_this_turn for one in made):
        left = [one for one in own if one.is_this_turn][-1]
        is_partial = left.has_failed and all(left.call != one.call for one in made)
        return _failure(left) if is_partial and _ABOUT_ALL.search(said.clause) else None
    if own and (last := own[-1]).has_failed and last.call.tool in closest:
        is_of_another = ids and not any(map(last.mentions, ids))
        is_of_the_past = "already" in said.clause and (made or _is_reported(said, attempts))
        was_done_before = ids and any(one.call.tool == last.call.tool for one in made)
        was_done_otherwise = not said.is_real and any(one.is_this_turn for one in others)
        is_excused = is_of_another or is_of_the_past or was_done_before or was_done_otherwise
        return None if is_excused else _failure(last)
    was_done_earlier = ids or any(one.call.tool in closest or not one.tool for one in made)
    if was_done_earlier or _is_reported(said, attempts):
        return None
    if not fitting:
        return None if others else _without_tool(said, writes)
    is_about_tool = said.is_real or max(fitting.values())
    is_false = is_about_tool and not _is_side_effect(said, fitting, others)
    return f"{' or '.join(sorted(closest)[:3])} was never called" if is_false else None


def _without_tool(said: Statement, failed: list[_Attempt]) -> str | None:
    """No tool is named for it and no write has worked, but it may be a fact about someone else."""
    is_about_user = re.search(r"\b(?:you|your|successfully)\b", said.clause, re.I)
    is_own = said.is_first_person and not _ABOUT_TEXT.search(said.clause)
    if said.is_real and is_about_user and (is_own or failed):
        return _failure(failed[-1]) if failed else "no call that could do that was made"
    return None


def _is_side_effect(said: Statement, fitting: Iterable[str], others: list[_Attempt]) -> bool:
    """Another call may have done it, as a cancellation refunds and a booking charges."""
    words = {said.stem, *(stem for stem in said.nouns if kind_of(stem) == said.kind)}
    if not said.is_real:
        is_likely = any(one.is_this_turn for one in others)
    else:
        has_own_tool = any(words & set(stems(name)) for name in fitting)
        is_likely = bool(others) and not (has_own_tool or said.is_first_person)
    return is_likely or any(words & set(stems(one.result.text[:5000])) for one in others[-20:])


def _tools_for(said: Statement, tools: list[Tool]) -> dict[str, int]:
    """Those that do such a thing, each with how many other words of its name the statement has."""
    fitting: dict[str, int] = {}
    is_vague = vocabulary.is_general(said.stem) and said.kind == kind_of(said.stem)
    for tool in (one for one in tools if _can_write(one) and not one._is_nested):
        name = stems(tool.name)
        kinds = kinds_of_tool(tool.name)
        # "Your order has been processed" says nothing of `cancel_order`.
        is_by_noun = is_vague and set(name[-1:]) & {*said.nouns} and not kinds & _UNDOING
        if said.kind in kinds or is_by_noun:
            is_its_name = name == [said.stem] and not vocabulary.is_listed(said.kind)
            overlap = len(set(name) & set(said.nouns)) + is_its_name
            fitting |= dict.fromkeys([tool.name, tool.wire_name], overlap)
    return fitting


def _is_versatile(attempt: _Attempt, said: Statement) -> bool:
    """A specialist, a browser or a shell can do anything."""
    if attempt.result._report:
        return True
    if any(map(vocabulary.is_listed, attempt.kinds)):
        return False
    return not said.is_real or bool(_VERSATILE.search(attempt.call.tool))


def _ids(text: str, attempts: list[_Attempt]) -> Iterator[str]:
    """Those whose label is the name of an argument, as in "order 17" and `order_id`."""
    passed = [pair for one in attempts for pair in provenance.values(one.call.args)]
    for label, listed in _LABELLED_ID.findall(text):
        alike = [v.lstrip("#") for name, v in passed if stems(name)[:1] == stems(label)]
        for value in re.findall(r"[\w-]*\d[\w-]*", listed):
            if any(len(v) == len(value) or (v.isdigit() and value.isdigit()) for v in alike):
                yield value


def _is_reported(said: Statement, attempts: list[_Attempt], value: str = "") -> bool:
    """It may only be passing on what a record says, such as that an order is cancelled."""
    if said.is_first_person and "already" not in said.clause:
        return False
    nouns = [stem for stem in said.nouns if vocabulary.is_listed(kind_of(stem))]
    word = (
        nouns[0] if nouns and vocabulary.is_general(said.stem) else said.verb.replace("lled", "led")
    )
    reads = [one for one in attempts if not (one.is_write or one.has_failed or one.result._report)]
    return any(
        word in one.result.text.lower().replace("lled", "led")
        and (not value or one.mentions(value))
        for one in reads[-_RECENT_READS:]
    )


def _failure(attempt: _Attempt) -> str:
    return f"{attempt.call.tool} did not report success ({shorten(attempt.result.text, 150)})"
