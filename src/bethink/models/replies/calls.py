"""Parsing one call: a name, then arguments in any of the common notations."""

import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from bethink.core.errors import ReplyError
from bethink.core.messages import Call, Json
from bethink.core.tool import Tool
from bethink.models.replies import syntax
from bethink.models.replies.arguments import (
    checked_call,
    find_tool,
    literal_value,
    normalize_name,
    takes_text,
    unknown_tool,
)
from bethink.models.replies.values import (
    Cursor,
    CutOffError,
    Identifier,
    put,
    read_arguments,
    read_value,
    read_whole,
)

MAX_CALLS = 64

FINISH = Tool(
    name="",
    description="Represents the answer when a model writes it as a call.",
    parameters={"properties": {"answer": {"type": "string"}}},
    effect="read",
    function=str,
    bind=lambda args, context: ([], args),
)
_FINISH_NAMES = {"finish", "finalanswer", "answer"}
_NAME_KEYS = ("name", "tool", "toolname", "action", "function", "functionname", "recipientname")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input", "actioninput", "toolinput")
_WRAPPER_KEYS = (
    "function",
    "toolcall",
    "toolcalls",
    "functioncall",
    "tooluse",
    "action",
    "actions",
)

_NAME = re.compile(
    r"""(?:call:|(?P<printed>print\()
          |<?(?:function=|function[ ]name=|(?:[|｜]?\w{1,12}[|｜:])?invoke[ ]name=))?
        [*`"']{0,3}(?P<bracket>[\[(<{【［][ *`"']{0,3})?
        (?P<name>final[ ]answer|\w(?:[\w.-]{0,80}\w)?)
        (?(bracket)[ *`"']{0,3}[\])>}】］])[*`"']{0,3}(?::\d{1,4}(?=<))?>?""",
    re.IGNORECASE | re.VERBOSE,
)
_STRUCTURE = re.compile(r"\{|\[\s*+\{")
_LIST_OF_CALLS = re.compile(r"\[\s*+(?=[\w.]{1,80}\()")
_OPENING = re.compile(r"[ ]?([\[［【(（])")
_CLOSING = dict(zip("[［【(（", "]］】)）", strict=True))
_PARENTHETICAL = re.compile(r"[ ]\([^()\n\"'=]{1,200}\)")
_PARAMETER = re.compile(
    r"""\s*+(?:<[^<>\s]{0,12}parameter(?:=|[ ]name=)["']?([\w.-]{1,80})[^<>]{0,80}>
              |<arg_key>([^<]{1,80})</arg_key>\s*+<arg_value>)""",
    re.VERBOSE,
)
_PARAMETER_END = re.compile(r"</(?:[^<>\s]{0,12}parameter|arg_value)>")
_CLOSING_TAG = re.compile(r"\s*+</[^<>\s]{1,40}>")
_TEXT_FOLLOWS = re.compile(r"[ ]?[:：][ \t]*+|[ ](?=[\"'“])")
_LINE_END = re.compile(r"[ \t.*]*+(?:\n|\Z)")
_NO_ARGUMENTS = re.compile(
    r"|n/?a|none|null|\(?no(?:ne| input| arguments?)?\)?|-|\"\"|''|\(\)|\[\]", re.I
)
_FENCED = re.compile(r"```(?:[\w+-]*+\n)?(.*?)\n?```", re.S)
_TRAILING_REMARK = re.compile(r"([^\n]++)\n\n(?:I |I'll |Let me |Let's |Once |Waiting |\()[^\n]*+")
_VARIABLE = re.compile(
    r"""(?:[a-z_][\w.]*+|[A-Z][A-Z\d]*+_\w++)(?:\[[^\]]*+\])*+ | f["'].*["']
      | \$\{?[a-z_]\w*+\}? | <\w++> | [a-z]++_\w++\(\)""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_NAMED = re.compile(r"\s*+(\w++)\s*+[=:]")


@dataclass
class CallReader(Cursor):
    tools: Sequence[Tool] = ()

    def calls(self) -> list[Call]:
        """Read the call that starts here, or the list of them."""
        self.take(syntax.FILLER)
        if self.peek(_STRUCTURE) and not self.named_tool():
            found = self.calls_in(read_value(self), explicit=True)
            if not found:
                raise ReplyError("The call does not say which tool to use.")
            return found
        if not self.take(_LIST_OF_CALLS):
            return [self._call()]
        found = []
        while not self.take_one_of("]") and len(found) <= MAX_CALLS:
            found.append(self._call())
            self.take_one_of(",")
        return found

    def calls_in(self, value: Json, *, explicit: bool) -> list[Call]:
        """The calls that a JSON value describes. Unless `explicit`, it may be only data."""
        if isinstance(value, list):
            return [call for item in value for call in self.calls_in(item, explicit=explicit)]
        if not isinstance(value, dict):
            return []
        members = {normalize_name(key): item for key, item in value.items()}
        name_key = next((key for key in _NAME_KEYS if isinstance(members.get(key), str)), None)
        if name_key is None:
            if "finalanswer" in members:
                return [call_with(FINISH, members["finalanswer"])]
            return self.calls_in([members.get(key) for key in _WRAPPER_KEYS], explicit=explicit)
        name = members[name_key]
        given = [members[key] for key in _ARGUMENT_KEYS if key in members]
        tool = self._tool(name)
        if not (explicit or given or tool) or (not explicit and "description" in members):
            return []
        if tool is None:
            raise unknown_tool(name, self.tools)
        siblings = {
            k: v
            for k, v in value.items()
            if normalize_name(k) not in (name_key, "thought", "type", "id")
        }
        return [call_with(tool, given[0] if given else siblings)]

    def named_tool(self) -> Tool | None:
        """The tool whose name is at the cursor, if any."""
        found = self.peek(_NAME)
        return found and self._tool(found["name"])

    def free_text(self) -> str:
        """Everything up to the next label."""
        label = syntax.LABEL.search(self.text, self.at + 1)
        if self.text[self.at - 1 : self.at] == "\n":
            label = self.peek(syntax.LABEL) or label
        start, self.at = self.at, label.start() if label else len(self.text)
        return self.text[start : self.at].strip()

    def _tool(self, name: str) -> Tool | None:
        return find_tool(name, self.tools) or (
            FINISH if normalize_name(name) in _FINISH_NAMES else None
        )

    def _call(self) -> Call:
        found = self.take(_NAME)
        if found is None:
            raise self.unexpected("the name of a tool")
        tool = self._tool(found["name"])
        if tool is None:
            raise unknown_tool(found["name"], self.tools)
        call = self._arguments(tool, tagged=found[0].endswith(">") and not found["bracket"])
        if found["printed"]:
            self.take_one_of(")")
        return call

    def _arguments(self, tool: Tool, *, tagged: bool) -> Call:
        after_name = self.at
        self.take(_PARENTHETICAL)
        if self.take(syntax.INPUT_LABEL):
            return self._input(tool)
        self.at = after_name
        if not self.text.startswith("[ARGS]", self.at) and (opening := self.take(_OPENING)):
            return self._enclosed(tool, opening[1])
        if self.take(_TEXT_FOLLOWS):
            return self._input(tool)
        if self.peek(_PARAMETER):
            return self._tagged(tool)
        self.take(syntax.FILLER)
        if self.peek(_STRUCTURE):
            return call_with(tool, read_value(self))
        if (
            self.at == len(self.text)
            and self.text.count("```") % 2
            and "```" in self.text[after_name:]
        ):
            raise CutOffError  # the arguments were to be in that fence
        self.at = after_name
        if self.peek(_CLOSING_TAG) or (self.peek(_LINE_END) and not tagged):
            return call_with(tool, {})
        raise self.unexpected(f"the arguments of {tool.name or 'the answer'}")

    def _input(self, tool: Tool) -> Call:
        """Arguments with no bracket around them."""
        start = self.at
        self.take(syntax.FILLER)
        self.take_one_of("`")
        if self.text.startswith("{", self.at) and tool is not FINISH:
            return call_with(tool, read_value(self))
        self.at = start
        text = self.free_text()
        if tool is FINISH:
            return call_with(tool, _unquote(text))
        if text.count("```") % 2 and not text.startswith("```"):  # closes a fence around it all
            text = text.removesuffix("```").strip()
        remark = _TRAILING_REMARK.fullmatch(text)
        return _call_with_text(tool, remark[1] if remark else text, closed=False)

    def _enclosed(self, tool: Tool, opening: str) -> Call:
        start, closing = self.at, _CLOSING[opening]
        is_text = takes_text(tool) and not _names_parameter(tool, self.text, start)
        if not is_text or self.text[start : start + 20].lstrip()[:1] in "\"'“{":
            try:
                positional, named = read_arguments(self, closing)
            except ReplyError:
                # Text in square brackets may merely start with a quotation.
                if not is_text or opening in "(（" or self.text[start : start + 1] == "{":
                    raise
            else:
                if len(positional) == 1 and not named:
                    return call_with(tool, positional[0], literal=True)
                return _call(tool, positional, named)
        depth = 1
        for bracket in re.compile(f"[{re.escape(opening + closing)}]").finditer(self.text, start):
            depth += 1 if bracket[0] == opening else -1
            if depth == 0:
                self.at = bracket.end()
                text = self.text[start : bracket.start()].strip()
                if opening == "(" and _VARIABLE.fullmatch(text):
                    text = Identifier(text)
                return _call(tool, [text] if text else [], {})
        raise CutOffError

    def _tagged(self, tool: Tool) -> Call:
        named: dict[str, Json] = {}
        while parameter := self.take(_PARAMETER):
            end = _PARAMETER_END.search(self.text, self.at)
            if end is None:
                raise CutOffError
            value = self.text[self.at : end.start()].removeprefix("\n").removesuffix("\n")
            put(named, parameter[1] or parameter[2], value)
            self.at = end.end()
        if not self.peek(_CLOSING_TAG):  # it may have been cut off before another parameter
            raise self.unexpected("a closing tag")
        return _call(tool, [], named)


def call_with(tool: Tool, given: Json, *, literal: bool = False) -> Call:
    """A call from one value: all the arguments, the main one, or either as JSON in a string."""
    if type(given) is str and not literal and tool is not FINISH:
        if given.lstrip().startswith("{"):
            return call_with(tool, read_whole(given))
        return _call_with_text(tool, given, closed=True)
    if isinstance(given, dict):
        return _call(tool, [], given)
    return _call(tool, [] if given is None else [given], {})


def _call(tool: Tool, positional: list[Json], named: dict[str, Json]) -> Call:
    if tool is not FINISH:
        return checked_call(tool, positional, named)
    positional, named = literal_value([positional, named], {}, {})
    values = [*positional, *named.values()]
    return Call(
        FINISH.name, {"answer": values[0] if len(values) == 1 else named or positional or ""}
    )


def _call_with_text(tool: Tool, text: str, *, closed: bool) -> Call:
    """`closed` text is known to be complete, and is used unchanged."""
    if not text or (_NO_ARGUMENTS.fullmatch(text) and not takes_text(tool)):
        return _call(tool, [], {})
    if _names_parameter(tool, text, 0) or not takes_text(tool):
        cursor = Cursor(re.sub(r"\n(?=[ \t]*+\w++[ \t]*+[=:])", ",", _unquote(text)))
        with suppress(ReplyError) if closed and takes_text(tool) else nullcontext():
            positional, named = read_arguments(cursor, "")
            if cursor.at < len(cursor.text):
                raise cursor.unexpected("arguments as a JSON object")
            # Nothing here is code, so a plain word is text, as it is in YAML.
            return _call(tool, _words_as_text(positional), _words_as_text(named))
    return _call(tool, [text if closed else _unquote(text)], {})


def _words_as_text(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _words_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_words_as_text, value))
    is_word = isinstance(value, Identifier) and re.fullmatch(r"[A-Za-z\d.]+", value)
    return str(value) if is_word else value


def _names_parameter(tool: Tool, text: str, at: int) -> bool:
    named = _NAMED.match(text, at)
    return named is not None and (named[1] in tool.properties or text[at - 1 : at] == "(")


def _unquote(text: str) -> str:
    """Remove a fence or a pair of quotes that encloses the whole text."""
    if text.startswith("```"):
        if fenced := _FENCED.match(text):
            return fenced[1]
        raise CutOffError
    for opening, closing in ('""', "''", "``", "“”"):
        if text.startswith(opening):
            inside = re.sub(r"\\.", "", text[1:])
            if closing not in inside and opening != "'":
                raise CutOffError
            if inside.find(closing) == len(inside) - 1:
                return read_whole(text) if opening == '"' else text[1:-1]
    return text
