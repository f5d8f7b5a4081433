"""Parsing a reply in one pass from left to right."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bethink.core.errors import ReplyError
from bethink.core.messages import Call, Message, RawCall, as_text
from bethink.core.text import with_returns
from bethink.core.tool import Tool
from bethink.models.replies import markdown, reasoning, syntax
from bethink.models.replies.arguments import find_tool, unknown_tool
from bethink.models.replies.calls import FINISH, MAX_CALLS, CallReader, call_with
from bethink.models.replies.values import CutOffError, read_value, read_whole

MAX_LENGTH = 2_000_000
_MAX_GUESSES = 64  # a wrong guess may have read to the end, so their number is bounded

_NO_ACTION = re.compile(r"[ \t*`\[(]*+(?:none|n/a|null|no action)\b[^\n]*+", re.I)
_ANOTHER_CALL = re.compile(r"[\w.]{1,80}[(\[]|\{|\[\s*+\{")
_CALL_FOLLOWS = re.compile(r"<|\{|\[|[\w.:-]{1,80}(?:[(\[{<]|\s*+[<{`]|\s*+\Z)|\Z")
_JSON_CALL = re.compile(
    r"""[\[\s]*+\{\s*+["']?(?:name|tool|action|function|type|thought|arguments|parameters)""", re.I
)
_PLAIN_WORDS = re.compile(r"[ ]*+\w++[ ][^\n(\[{]*+(?:\n|\Z)")
_QUOTE_OR_BULLET = re.compile(r"[\s*]*(?:>|(?:[-*+•]|\(?\d+[.)])\s|step \d)", re.I)
_TOOL_NAME = re.compile(r"""(?:name|tool|action|function)["']?\s*+:\s*+["']([\w.-]{1,80})["']""")


@dataclass(frozen=True)
class Reading:
    """What a reply asks for: calls or an answer, never both."""

    calls: tuple[Call, ...] = ()
    answer: str | None = None
    thought: str = ""
    end: int | None = field(default=None, repr=False)
    """Where the model began to invent an observation, if it did."""


def read_text(text: str, tools: Sequence[Tool], *, prose: bool = False) -> Reading:
    """Read a reply, or raise ReplyError.

    With `prose`, the model was not asked for labels, so a label after prose is only text.
    """
    if len(text) > MAX_LENGTH:
        raise ReplyError(f"The reply is longer than {MAX_LENGTH:,} characters.")
    # A space for the byte-order mark keeps every position as it was.
    text = re.sub("^\ufeff", " ", text).rstrip()
    ending = syntax.TRAILING_STOP.search(text, max(len(text) - 40, 0))
    body = text[: ending.start()] if ending else text
    reading = _read_body(body.replace("\r\n", "\n"), tools, prose)
    return reading if reading.end is None else replace(reading, end=with_returns(body, reading.end))


def _read_body(text: str, tools: Sequence[Tool], prose: bool) -> Reading:
    """Underscores are unescaped only if a name or label needs it: a value may mean its `\\_`."""

    def read(text: str) -> Reading:
        return _Scanner(markdown.headings_as_labels(text, tools), tools=tools, prose=prose).read()

    if (unescaped := markdown.unescape(text)) == text:
        return read(text)
    repaired = read(unescaped)
    with suppress(ReplyError):
        reading = read(text)
        is_same_answer = markdown.unescape(reading.answer or "") == (repaired.answer or "")
        if is_same_answer and len(reading.calls) == len(repaired.calls):
            return reading
    return replace(repaired, end=repaired.end and markdown.escaped_position(text, repaired.end))


def read_message(reply: Message, tools: Sequence[Tool], *, prose: bool) -> Reading:
    """Read a reply of either protocol. What cannot be run comes back as a call with a problem."""
    if reply.calls:
        calls = tuple(_native_call(raw, tools, cut=reply.cut) for raw in reply.calls)
        return Reading(calls, thought=reply.text.strip())
    try:
        is_blank = reply.cut and not reply.text.strip()  # it was still reasoning
        reading = Reading() if is_blank else read_text(reply.text, tools, prose=prose)
        if reply.cut and reading.end is None:
            raise ReplyError("The reply was cut off before its end. Write a shorter one.")
    except ReplyError as error:
        return Reading((Call("", {}, problem=str(error)),))
    return reading


def _native_call(raw: RawCall, tools: Sequence[Tool], *, cut: bool) -> Call:
    try:
        if cut:
            raise CutOffError
        tool = find_tool(raw.name, tools)
        if tool is None:
            raise unknown_tool(raw.name, tools)
        given = read_whole(raw.arguments) if raw.arguments.strip() else {}
        if isinstance(given, dict) and any("\\_" in name for name in (raw.name, *given)):
            given = read_whole(markdown.unescape(raw.arguments))
        return replace(call_with(tool, given), id=raw.id)
    except ReplyError as error:
        return Call(raw.name or "?", {}, raw.id, str(error))


@dataclass
class _Scanner(CallReader):
    prose: bool = False
    found: list[Call] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    visible: int = 0
    """Where the text starts that is not reasoning."""
    first_call: int | None = None
    labelled: bool = False
    guesses: int = 0

    def read(self) -> Reading:
        self._skip_unopened_reasoning()
        while mark := syntax.MARK.search(self.text, self.at):
            self.at = mark.end()
            match mark.lastgroup:
                case "answer" if self.found or self._is_structure(mark):
                    return self._reading(mark.start(), _answer(self.text[self.at :], mark[0]))
                case "observation" if self.found:
                    return replace(self._reading(mark.start()), end=mark.start())
                case "observation" if self.labelled or not self._prose_before(mark):
                    raise ReplyError("You wrote an observation yourself. Only a tool gives one.")
                case "observation":
                    self.prose = True  # so nothing after it is a call, or an answer of its own
                    break
                case "thought":
                    self.labelled = self.labelled or not self._prose_before(mark)
                case "reasoning" if not reasoning.is_mentioned(mark):
                    self._skip_reasoning(mark)
                case "action" | "inline" | "tag" | "bare":
                    self._read_calls(mark)
        return self._reading(len(self.text))

    def _prose_before(self, mark: re.Match[str]) -> bool:
        opening = self.text[self.visible : min(mark.start(), self.visible + 200)]
        return bool(syntax.CONTROL_TOKEN.sub("", opening).strip(" \t\n`"))

    def _is_structure(self, mark: re.Match[str]) -> bool:
        return self.labelled or not (self.prose and self._prose_before(mark))

    def _skip_unopened_reasoning(self) -> None:
        """Some servers open the reasoning in the prompt, so that only its end is in the reply."""
        if end := reasoning.find_end(self.text, None):
            self.reasoning.append(self.text[: end.start()])
            self.at = self.visible = end.end()

    def _skip_reasoning(self, mark: re.Match[str]) -> None:
        if len(self.reasoning) == MAX_CALLS:  # each search may read to the end of the reply
            raise ReplyError(f"One reply may hold at most {MAX_CALLS} blocks of reasoning.")
        end = reasoning.find_end(self.text, mark)
        if end is None and not self.found:
            raise ReplyError("The reasoning never ended, so nothing in it was run.")
        self.reasoning.append(self.text[self.at : end.start() if end else None])
        self.at = end.end() if end else len(self.text)
        if not self.found:
            self.visible = self.at

    def _read_calls(self, mark: re.Match[str]) -> None:
        if mark.lastgroup == "bare":
            calls = self._unlabelled_calls(mark)
        elif not self._starts_call(mark):
            return
        elif self._is_quoted(mark):
            self.at = len(self.text)
            return
        else:
            calls = self.calls()
        while calls:
            self.first_call = mark.start() if self.first_call is None else self.first_call
            self.found += calls
            if len(self.found) > MAX_CALLS:
                raise ReplyError(f"One reply may hold at most {MAX_CALLS} calls.")
            calls = self._adjacent_calls()

    def _is_quoted(self, mark: re.Match[str]) -> bool:
        """Whether it is in a quotation, a list or code, in prose that continues after it."""
        if (
            mark.lastgroup != "action"
            or self.found
            or self.labelled
            or not self._prose_before(mark)
        ):
            return False
        in_code = self.text.count("```", self.visible, mark.start()) % 2
        last_line = self.text.rpartition("\n")[2]
        continues = last_line[:1].isalpha() and not syntax.LABEL.match(last_line)
        return bool(continues and (in_code or _QUOTE_OR_BULLET.match(mark[0])))

    def _starts_call(self, mark: re.Match[str]) -> bool:
        if mark.lastgroup == "tag":
            self.take(syntax.FILLER)
            # A tag that wraps further tags, or that prose merely mentions, is skipped.
            inner = self.peek(syntax.MARK)
            return bool(self.peek(_CALL_FOLLOWS) or mark[0] == "<") and not (inner and inner["tag"])
        if self.take(_NO_ACTION):
            self.labelled = True
            return False
        is_prose = self.peek(_PLAIN_WORDS) and not self.labelled and self._prose_before(mark)
        self.take(syntax.FILLER)
        return bool(self.named_tool()) or not (is_prose or mark.lastgroup == "inline")

    def _adjacent_calls(self) -> list[Call]:
        """Calls that directly follow another need no label of their own."""
        end = self.at
        self.take(syntax.FILLER)
        same_line = "\n" not in self.text[end : self.at]
        if self.peek(_ANOTHER_CALL) and (self.named_tool() or self.peek(_JSON_CALL)):
            return self.calls()
        if same_line and self.peek(_ANOTHER_CALL) and self.text[self.at].isalpha():
            return self.calls()
        self.at = end
        return []

    def _unlabelled_calls(self, mark: re.Match[str]) -> list[Call]:
        """A call with no label or tag is one only where it opens or closes the reply."""
        start, opens = self.at, self.labelled or not self._prose_before(mark)
        self.guesses += 1
        calls = self._guess(opens=opens) if self.guesses <= _MAX_GUESSES else []
        end = self.at
        self.take(syntax.FILLER)
        alone = self.at == len(self.text) or "\n" in self.text[end : self.at]
        closes = self.at == len(self.text) or self.peek(syntax.LABEL) or self.peek(_ANOTHER_CALL)
        if calls and (closes or (opens and alone)):
            self.at = end
            return calls
        self.at = max(end, start + 1)
        return []

    def _guess(self, *, opens: bool) -> list[Call]:
        if self.text.startswith("{", self.at) or self.peek(_JSON_CALL):
            start = self.at
            try:
                value = read_value(self)
            except ReplyError as error:
                self.at = start
                is_cut = isinstance(error, CutOffError)
                if (self.peek(_JSON_CALL) and (opens or is_cut)) or self._is_last_call():
                    raise
                return []
            return self.calls_in(value, explicit=False)
        start = self.at
        self.take_one_of("[")
        is_call = self.named_tool() and self.peek(_ANOTHER_CALL)
        self.at = start
        in_code = not opens and self.text.count("```", self.visible, start) % 2
        if is_call and in_code and "```" not in self.text[start:]:
            raise CutOffError
        return self.calls() if is_call and not in_code else []

    def _is_last_call(self) -> bool:
        """Whether the broken JSON that starts here names a tool, and no prose follows its fence."""
        block, _, rest = self.text[self.at :].partition("\n```")
        name = _TOOL_NAME.search(block)
        return bool(name and find_tool(name[1], self.tools)) and not rest.strip()

    def _reading(self, end: int, answer: str | None = None) -> Reading:
        text = self.text[self.visible : end if self.first_call is None else self.first_call]
        if not self.found and answer is None:
            if self.labelled or (self.reasoning and not _strip_marks(text)):
                raise ReplyError("The reply holds a thought, but no action and no answer.")
            answer, text = syntax.CONTROL_TOKEN.sub("", text).strip(), ""
        thought = "\n".join(filter(None, map(_strip_marks, [*self.reasoning, text])))
        if calls := tuple(call for call in self.found if call.tool != FINISH.name):
            return Reading(calls, thought=thought)
        if self.found:
            answer = as_text(self.found[0].args["answer"])
        if not answer or not answer.strip():
            raise ReplyError("The reply is empty.")
        return Reading(answer=answer.strip(), thought=thought)


def _answer(text: str, label: str) -> str:
    text = re.sub(r"</(?:final_)?answer>\Z", "", text.strip(), flags=re.I)
    if label.count("**") == 1:  # the bold runs to the end of the answer
        text = text.removesuffix("**")
    return text.removesuffix("\n```") if text.count("```") % 2 else text


def _strip_marks(thought: str) -> str:
    without_labels = syntax.LABEL.sub("", syntax.CONTROL_TOKEN.sub("", thought))
    return re.sub(r"```\w*|<\|channel\|>\w*", "", without_labels).strip()
