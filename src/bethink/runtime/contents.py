"""What a conversation's model was given. It is read from the journal, so outlasts compaction."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from bethink.core import provenance
from bethink.core.events import (
    Called,
    Decision,
    Entry,
    Observed,
    Question,
    Recalled,
    Restarted,
    Started,
)
from bethink.core.messages import Call, Message
from bethink.core.provenance import Content, Found, Origin
from bethink.core.tool import Tool
from bethink.runtime.log import Log, imported_calls

_MAX_RECORDED = 50  # values of one call, beside its destinations
_MAX_TEXTS, _MAX_CHARACTERS = 400, 4_000_000  # beyond either, the older half is condensed
_MAX_KEYS = 5000  # that are kept of condensed texts, for each origin
_MAX_WRITES = 100  # that are kept of them, with the start of each result
_KEY_MARK = re.compile(r"[\d@]|\w\.\w")
_ATTACHED = re.compile(r"\n\nAttached file [^\n]+:\n")  # as `attach` writes it
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`,;<>()[]{}\\", " "))


def given_in(started: Started) -> Iterator[Content]:
    """The history that a run was given, and its task. A specialist's task is a model's words."""
    results = list(imported_calls(started))
    for message in started.history:
        if message.role == "system":
            yield Content("instructions", message.text)
        elif message.role == "user":
            yield from _said(_ATTACHED.split(message.text, 1)[0], message)
        elif message.role == "assistant" and not results:
            yield Content("nowhere", "", reply=message.text)
    yield from (Content("tool", r.observation.text, r.call, r.observation.error) for r in results)
    if started.parent and started.conversation:
        yield Content("nowhere", started.task)
    else:
        yield from _said(started.task, started.message or Message("user", started.task))


def _said(typed: str, message: Message) -> Iterator[Content]:
    yield Content("user", typed)
    attached = [message.text.removeprefix(typed), *(file.text for file in message.files)]
    yield from (Content("outside", text) for text in attached if text)


def _notes(recalled: Recalled) -> Iterator[Content]:
    """What `improve` has tested, or a person wrote, supports an answer but vouches for no call."""
    for one in recalled.entries:
        if one.kind == "note" or (one.kind == "lesson" and not one.run):
            yield Content("nowhere", one.text)


class _Reader:
    """Reads a run's entries, in order."""

    def __init__(self) -> None:
        self.in_doubt: dict[str, Call] = {}
        self._writes: set[str] = set()
        self._asked: dict[str, Call] = {}
        self._approved: dict[str, Call] = {}

    def read(self, entry: Entry) -> Iterator[Content]:
        """Only a call's outcome and a recall give any."""
        scope = entry.path.rpartition("/")[0]
        match entry.event:
            case Called(effect="external", nested=False, call=call):
                self._writes.add(scope)
                self.in_doubt[scope] = call
            case Question("approval", call=Call() as call):
                self._asked[scope] = call
            case Decision("approve", args=edits) if asked := self._asked.get(scope):
                self._approved[scope] = replace(asked, args=asked.args | (edits or {}))
            case Recalled() as recalled:
                yield from _notes(recalled)
            case Observed() as observed:
                self.in_doubt.pop(entry.path, None)
                if approved := self._approved.get(entry.path):  # so nobody is asked twice
                    passed = provenance.values(approved.args)
                    places = (one for pair in passed for one in provenance.destinations(*pair))
                    yield Content("user", "\n".join(places))
                yield from _result(observed, entry.path in self._writes)


def _result(observed: Observed, is_write: bool) -> Iterator[Content]:
    call, seen = observed.call, observed.observation
    if not (report := seen._report):
        yield Content(observed.origin, seen.text, call, seen.error, is_write)
        return
    if report.trusted:
        yield Content("tool", "\n".join(report.trusted), call, report=report)
    if report.has_outside:
        yield Content("outside", seen.text, call, seen.error, report.has_acted, report)
    else:
        text = report.verified(seen.text)
        yield Content("tool", text, call, seen.error, report.has_acted, report)


def contents_in(entries: Iterable[Entry]) -> list[Content]:
    reader = _Reader()
    contents = [content for entry in entries for content in reader.read(entry)]
    unknown = "it was started, and may still have taken effect"
    return contents + [
        Content("nowhere", unknown, call, error=True, is_write=True)
        for call in reader.in_doubt.values()
    ]


def bounded(contents: tuple[Content, ...]) -> tuple[Content, ...]:
    """Keeps only the keys of old texts, so that a search costs no more late in a conversation."""
    size = sum([len(one.text) for one in contents])
    if len(contents) <= _MAX_TEXTS and (size <= _MAX_CHARACTERS or len(contents) < 20):
        return contents
    old, recent = contents[: len(contents) // 2], contents[len(contents) // 2 :]
    keys: dict[Origin, dict[str, None]] = {"user": {}, "tool": {}, "outside": {}}
    written: set[str] = set()
    for one in old:
        passed = set(_keys(one.arguments.text))
        written |= passed if one.is_write else set()
        found = [key for key in _keys(one.text) if key not in passed]
        if one.origin == "tool":
            found = [key for key in found if key not in written and not one.error]
        keys.get(one.origin, {}).update(dict.fromkeys(found))
    return (
        *[one for one in old if one.origin == "instructions"][-2:],
        *(Content(origin, " ".join(list(of)[-_MAX_KEYS:])) for origin, of in keys.items() if of),
        *(replace(c, text=c.text[:300]) for c in [c for c in old if c.is_write][-_MAX_WRITES:]),
        *recent,
    )


def _keys(text: str) -> Iterator[str]:
    """Its ids, amounts and addresses."""
    words = dict.fromkeys(text.replace("\\n", " ").translate(_SEPARATORS).split())
    return (word.rstrip(".:!?")[:200] for word in filter(_KEY_MARK.search, words))


@dataclass
class Contents:
    """Those of one run, and of the turns before it. The run's own are read only when asked for."""

    log: Log
    earlier: tuple[Content, ...]
    """Up to and including the task."""
    caller: "Contents | None" = None
    is_recorded: bool = True
    _outside_tools: frozenset[str] = frozenset()
    _reader: _Reader = field(default_factory=_Reader)
    _count: int = 0
    _known: tuple[Content, ...] = ()
    _ahead: list[tuple[str, Content]] = field(default_factory=list)
    """By path, the results that a resume has yet to reach."""

    def begin(self, instructions: str, tools: Sequence[Tool]) -> None:
        self.earlier = (_instructions(instructions), *self.earlier)
        callers = [tool for tool in tools if any(inner.outside for inner in tool.calls)]
        every = callers + [one for outer in tools for one in (outer, *outer.calls) if one.outside]
        self._outside_tools = frozenset(n for one in every for n in (one.name, one.wire_name))

    def add_notes(self, recalled: Recalled) -> None:
        self.earlier = (*self.earlier[:-1], *_notes(recalled), self.earlier[-1])

    def so_far(self) -> tuple[Content, ...]:
        for entry in self.log.entries[self._count :]:
            if isinstance(entry.event, Restarted):
                self._ahead = [("", content) for _, content in self._ahead]
            self._ahead += ((entry.path, content) for content in self._reader.read(entry))
        self._count = len(self.log.entries)
        new, ahead = [] if self._known else [*self.earlier], self._ahead
        self._ahead = []
        for path, content in ahead:
            if not path or self.log.was_reached(path):
                new.append(content)
            else:
                self._ahead.append((path, content))
        if new:
            marked = map(self._marked, new) if self._outside_tools else new
            self._known = bounded((*self._known, *marked))
        return (*self.caller.so_far(), *self._known) if self.caller else self._known

    def _marked(self, content: Content) -> Content:
        """A history that the user gave does not say which of its results are outside content."""
        is_outside = content.call and content.call.tool in self._outside_tools
        return (
            replace(content, origin="outside")
            if is_outside and content.origin == "tool"
            else content
        )

    def origins(self, call: Call, *, only_destinations: bool = False) -> dict[str, Found]:
        """By the path of each value in the arguments."""
        most, found = 0 if only_destinations else _MAX_RECORDED, dict[str, Found]()
        known: tuple[Content, ...] = ()
        for name, value in provenance.values(call.args):
            if len(found) < most or provenance.destinations(name, value):
                one = provenance.trace(name, value, known := known or self.so_far())
                found[name] = provenance.least_trusted([one, found.get(name, one)])
        return found


@lru_cache(maxsize=64)
def _instructions(text: str) -> Content:
    """One object for every run that has them, so that they are indexed once."""
    return Content("instructions", text)


def describe(origins: dict[str, Found]) -> str:
    """For the person who approves a call."""
    names: dict[Found, list[str]] = {}
    for name, found in origins.items():
        # The model chose the name, and must not be able to add a line with it.
        names.setdefault(found, []).append(name if re.fullmatch(r"[\w.@-]+", name) else repr(name))
    return "\n".join(f"From {found}: {', '.join(listed)}" for found, listed in names.items())
